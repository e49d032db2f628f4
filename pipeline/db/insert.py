"""The bulk write path. It is bit-exact, and needs no privilege or server setting beyond INSERT."""

from itertools import chain

import polars as pl
from sqlalchemy import Connection

from pipeline.db.database import is_sqlite, quote
from pipeline.db.literals import row_sources
from pipeline.errors import InputError

_RENDER_CELLS = 200_000
_SQLITE_VALUES = 900


def insert(connection: Connection, table: str, frame: pl.DataFrame, *, replace: bool = False) -> None:
    """Add `frame` to the columns of `table` that have its names, in the caller's transaction.

    NaN and infinity are stored as NULL. With `replace`, a row takes the place of one with the same key.
    """
    columns = ",".join(map(quote, frame.columns))
    head = f"{'REPLACE' if replace else 'INSERT'} INTO {quote(table)} ({columns})"
    send = _bind if is_sqlite(connection) else _render
    for rows in frame.iter_slices(max(1, _RENDER_CELLS // frame.width)):
        send(connection, head, [_storable(column.alias(str(i))) for i, column in enumerate(rows)])


def _storable(column: pl.Series) -> pl.Series:
    """The column as integers, finite doubles, text or bytes."""
    if column.dtype.is_float():
        column = column.cast(pl.Float64)
        finite = column.is_finite()
        return column if finite.all() else column.set(~finite, None)
    if column.dtype == pl.Boolean:
        return column.cast(pl.Int8)
    if column.dtype == pl.Datetime:
        return column.dt.to_string("%Y-%m-%d %H:%M:%S%.f")
    return column if column.dtype.is_integer() or column.dtype == pl.Binary else column.cast(pl.String)


def _render(connection: Connection, head: str, columns: list[pl.Series]) -> None:
    for rows in row_sources(columns):
        connection.exec_driver_sql(f"{head} {rows}")


def _bind(connection: Connection, head: str, columns: list[pl.Series]) -> None:
    """SQLite's parser may round a double by an ulp, so values are bound, many rows to a statement."""
    if any(column.dtype == pl.UInt64 and (column >= 2**63).any() for column in columns):
        raise InputError("SQLite holds no integer above 2^63 - 1. CAST such a column to text in a --query.")
    values = tuple(chain.from_iterable(zip(*(column.to_list() for column in columns), strict=True)))
    row = "(" + ",".join("?" * len(columns)) + ")"
    size = max(1, _SQLITE_VALUES // len(columns)) * len(columns)
    whole = len(values) - len(values) % size
    for chunks in ([values[i : i + size] for i in range(0, whole, size)], [values[whole:]]):
        if chunks and chunks[0]:
            connection.exec_driver_sql(
                f"{head} VALUES " + ",".join([row] * (len(chunks[0]) // len(columns))), chunks
            )
