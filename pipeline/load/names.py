"""Names of tables and columns that every supported database accepts."""

import re
from collections.abc import Iterable, Sequence

from pipeline.dataset.columns import Column, fold
from pipeline.db.catalog import MAX_NAME
from pipeline.errors import InputError, did_you_mean
from pipeline.load.grid import excerpt

# MySQL's identifiers stop at U+FFFF. The rest are invisible, so nobody could type the name.
_UNUSABLE = re.compile("[\0-\x1f\x7f-\x9f\u200b\ufeff\ud800-\udfff\U00010000-\U0010ffff]")
_DATE_WORDS = {"date", "datetime", "day", "timestamp", "datum", "fecha", "tarih", "ngày", "дата"}
_DATE_ENDINGS = ("날짜", "일자", "日期", "日付")


def check_table(name: str) -> None:
    if not 0 < len(name) <= MAX_NAME or name != name.strip() or _UNUSABLE.search(name):
        raise InputError(
            f"--table takes a name of 1 to {MAX_NAME} characters, "
            "with no outer spaces, emoji or control codes."
        )
    if reserved := re.match("pipeline_|sqlite_", name, re.IGNORECASE):
        raise InputError(f"names that begin with {reserved[0]} are reserved. Choose another --table.")


def column_names(headings: dict[int, str | None], notes: list[str]) -> list[str]:
    """A distinct name for the heading at each position, changed no more than it must be."""
    tidy = {position: " ".join((heading or "").split()) for position, heading in headings.items()}
    usable = [" ".join(_UNUSABLE.sub("", heading).split()) for heading in tidy.values()]
    names: list[str] = []
    for (position, heading), wish in zip(tidy.items(), usable, strict=True):
        name = (wish or f"column_{position + 1}")[:MAX_NAME].rstrip()
        if not wish or _folded(name) in map(_folded, names):
            name = unused(name, [*names, *usable])
        if name != heading and any(tidy.values()):
            was = f"is headed {excerpt(heading)}" if heading else "has no heading"
            notes.append(f'Column {position + 1} {was}, and is named "{name}".')
        names.append(name)
    return names


def unused(name: str, taken: Iterable[str]) -> str:
    folded, candidate, number = set(map(_folded, taken)), name, 1
    while _folded(candidate) in folded:
        number += 1
        candidate = f"{name[: MAX_NAME - len(str(number)) - 1]}_{number}"
    return candidate


def find(name: str, among: Iterable[str]) -> str | None:
    return next((other for other in among if _folded(other) == _folded(name)), None)


def resolve(flag: str, wanted: Sequence[str], names: Sequence[str]) -> list[str]:
    """The columns that a flag names, each alone or several with commas between."""
    found = []
    for entry in wanted:
        for name in [entry] if find(entry, names) else entry.split(","):
            if (column := find(name.strip(), names)) is None:
                raise InputError(f'{flag}: the file has no column "{name}".{did_you_mean(name, names)}')
            found.append(column)
    return list(dict.fromkeys(found))


def like_id(name: str) -> bool:
    return _named(name).named_like_id


def like_date(name: str) -> bool:
    return not _DATE_WORDS.isdisjoint(_named(name).words) or name.endswith(_DATE_ENDINGS)


def _named(name: str) -> Column:
    """Names are judged as `pipeline run` judges them."""
    return Column(name, "other", "text", "")


def _folded(name: str) -> str:
    # MySQL takes the Turkish İ for a capital i.
    return fold(name.replace("İ", "i"))
