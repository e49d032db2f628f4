"""The columns that identify a row, so that a prediction can be joined back to it."""

from collections.abc import Iterator, Sequence

import polars as pl

from pipeline.dataset.columns import Column
from pipeline.dataset.rows import Batch, Dataset
from pipeline.errors import InputError
from pipeline.prepare.profile import holds_dates
from pipeline.prepare.unique import repeated_value

Key = tuple[str, ...]

_LONGEST_ID = 255


def declared_key(given: Key, unique: Sequence[Key]) -> Key:
    """The key as far as it is known without reading rows. `unique` has the primary key first."""
    return given or (unique[0] if unique else ())


def find_key(rows: Dataset, given: Key, unique: Sequence[Key], by_and_time: Key, target: str) -> Key:
    if key := declared_key(given, unique):
        check_key(rows, key, enforced=any(set(index) <= set(key) for index in unique))
        return key
    for key in _candidates(rows, by_and_time, target):
        if not _null_in(rows, key) and not repeats(rows, key):
            return key
    return ()


def may_identify(column: Column) -> bool:
    """Whether a source without a declared key might find one in this column, or carry it in place of one."""
    return (column.named_like_id or column.kind in ("text", "date")) and column.kind != "other"


def carried_columns(rows: Dataset, key: Key, axes: Key, inputs: Key) -> Key:
    """What a prediction row holds of its source row. `axes` are the `--by` and `--time` columns."""
    others = () if key else rows.columns
    standing_in = (c.name for c in others if c.named_like_id or c.name in inputs or holds_dates(rows, c))
    return rows.columns.names([*key, *axes, *standing_in])


def check_key(rows: Dataset, key: Key, enforced: bool) -> None:
    """Values that only a collation equates are left for the database to find. SQLite's keys may hold NULL."""
    if name := _null_in(rows, key):
        raise InputError(
            f"the key column {name} holds NULL. Pass another --key, or leave such rows out with --where."
        )
    if not enforced and (value := repeated_value(rows, lambda batch: [batch.exact(name) for name in key])):
        raise not_unique(key, ", ".join(f'"{str(part)[:80]}"' for part in value))


def not_unique(key: Key, value: str) -> InputError:
    return InputError(f"the key {', '.join(key)} is not unique: {value} occurs twice. Pass another --key.")


def repeats(rows: Dataset, key: Sequence[str]) -> bool:
    """Whether any collation might take two of the values for equal."""
    return (
        repeated_value(rows, lambda batch: [_loosely(batch, batch.columns[name]) for name in key]) is not None
    )


def _candidates(rows: Dataset, by_and_time: Key, target: str) -> Iterator[Key]:
    if by_and_time:
        yield by_and_time
    columns = [column for column in rows.columns if column.name != target and column.kind != "other"]
    for column in sorted(columns, key=lambda column: not column.named_like_id):
        if column.kind == "text" and (rows.first().raw(column.name).str.len_bytes() > _LONGEST_ID).any():
            continue
        if column.named_like_id or (column.kind == "text" and not holds_dates(rows, column)):
            yield (column.name,)


def _null_in(rows: Dataset, key: Key) -> str | None:
    found = rows.map(lambda batch: [name for name in key if batch.raw(name).has_nulls()])
    return next((names[0] for names in list(found) if names), None)


def _loosely(batch: Batch, column: Column) -> pl.Series:
    values = batch.exact(column.name)
    if column.kind != "text":
        return values
    values = values.str.strip_chars_end(" ")
    if column.case_sensitive or not column.collation:
        return values
    if (values.str.len_bytes() != values.str.len_chars()).any():
        values = values.str.normalize("NFKD").str.replace_all(r"\p{M}", "")
    return values.str.to_lowercase()
