"""The target and the features, where the user names none."""

from collections.abc import Collection, Mapping

from pipeline.dataset.columns import Column, Columns, listed
from pipeline.dataset.rows import Dataset
from pipeline.errors import InputError
from pipeline.prepare.keys import repeats
from pipeline.prepare.profile import MAX_DEFAULT_LEVELS, Profile, holds_dates, profile

_TARGET_WORDS = ({"y", "target"}, {"sales", "revenue"}, {"amount", "total"}, {"price"})
# A name that ends in one of these says which thing a row is about, and not how much of anything.
_CODE_WORDS = {
    *("number", "num", "nr", "nbr", "code", "key", "pk", "fk", "sk", "ref", "sku", "ean", "upc", "barcode"),
    *("zip", "zipcode", "postcode", "phone", "year", "month", "week", "day", "date"),
}
_MOST_MISSING = 0.05
_COUNTER = "only counts the rows"


def choose_target(columns: Columns, taken: Collection[str]) -> str:
    numbers = [c for c in columns if c.is_numeric and c.name not in taken and not _names_a_code(c)]
    for words in _TARGET_WORDS:
        matches = [column.name for column in numbers if words & set(column.words)]
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise InputError(f"the target of {columns.owner} could be {listed(matches)}. Pass --target.")
    if not numbers:
        raise InputError(
            f"{columns.owner} has no numeric column left to predict. "
            "Name one with --target, or CAST one in a --query."
        )
    candidates = listed(column.name for column in numbers)
    raise InputError(
        f"no column of {columns.owner} is named like a target. Pass --target, one of {candidates}."
    )


def _names_a_code(column: Column) -> bool:
    words = column.words
    # `sales_per_week` is an amount, and `sales_week` is not.
    is_rate = len(words) > 2 and words[-2] in ("per", "a", "last", "this", "next", "to")
    return column.named_like_id or (bool(words) and words[-1] in _CODE_WORDS and not is_rate)


def choose_features(
    rows: Dataset, columns: Columns, roles: Mapping[str, str], *, with_text: bool, fills_missing: bool
) -> tuple[list[str], dict[str, str]]:
    """The features, and why each other of `columns` is none. `roles` holds those that already have one."""
    reasons = {c.name: roles.get(c.name) or _by_kind(rows, c, with_text) for c in columns}
    for name, found in profile(
        rows, (columns[name] for name, reason in reasons.items() if not reason)
    ).items():
        reasons[name] = _by_content(rows, columns[name], found, fills_missing)
    features = [name for name, reason in reasons.items() if not reason]
    features = features or [name for name, reason in reasons.items() if reason == _COUNTER][:1]
    excluded = {
        name: reason for name, reason in reasons.items() if name not in features and reason != "target"
    }
    if not features:
        why = listed(f"{name} ({reason})" for name, reason in excluded.items())
        raise InputError(
            f"{columns.owner} has no column that makes a feature by default. "
            + (f"Left out: {why}. " if why else "")
            + "Name some with --features or --formula."
        )
    return features, excluded


def _by_kind(rows: Dataset, column: Column, with_text: bool) -> str:
    if column.named_like_id:
        return "an id"
    if column.kind in ("binary", "other"):
        return "neither number nor text"
    if holds_dates(rows, column):
        return "a date"
    return "" if with_text or column.is_numeric else "text, which --every cannot average"


def _by_content(rows: Dataset, column: Column, found: Profile, fills_missing: bool) -> str:
    if column.is_numeric:
        most_missing = rows.height - 1 if fills_missing else _MOST_MISSING * rows.height
        if found.missing > most_missing:
            return f"missing in {found.missing / rows.height:.0%} of rows"
        counts = (
            column.kind == "integer" and found.low in (0, 1) and found.high - found.low + 1 == rows.height
        )
        return _COUNTER if counts and not found.missing and not repeats(rows, [column.name]) else ""
    if found.levels is None:
        return f"text with more than {MAX_DEFAULT_LEVELS} values"
    if len(found.levels) == 1:
        return "has only one value"
    return "text that never repeats" if len(found.levels) == rows.height else ""
