"""The bulk write path. It is bit-exact, and needs no privilege or server setting beyond INSERT."""

from collections.abc import Sequence

import polars as pl
from sqlalchemy import Connection

from pipeline.db.database import backend_of, quote

_RENDER_CELLS = 200_000


def insert(connection: Connection, table: str, frame: pl.DataFrame, *, replace: bool = False) -> None:
    """Add `frame` to the columns of `table` that have its names, in the caller's transaction.

    NaN and infinity are stored as NULL. With `replace`, a row takes the place of one with the same key.
    """
    columns = ",".join(map(quote, frame.columns))
    head = f"{'REPLACE' if replace else 'INSERT'} INTO {quote(table)} ({columns})"
    send = backend_of(connection).send_rows
    for rows in frame.iter_slices(max(1, _RENDER_CELLS // frame.width)):
        send(connection, head, [_storable(column.alias(str(i))) for i, column in enumerate(rows)])


def update_in_place(
    connection: Connection, table: str, frame: pl.DataFrame, *, key: Sequence[str], number: str
) -> bool:
    """Give `frame`'s values to the stored rows with its keys, if that can be done faster than by REPLACE.

    `frame` is in the order of the primary `key`, and its column `number` counts its rows. It works where an
    earlier write stored just these keys in that way. After False, some of the rows may have been written.
    """
    rows = pl.DataFrame([_storable(column) for column in frame])
    return backend_of(connection).update_in_place(connection, table, rows, key, number)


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
