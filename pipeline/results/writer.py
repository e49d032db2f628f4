"""Writes prediction rows from the spool to their table."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import polars as pl
from sqlalchemy import Connection

from pipeline.dataset.executor import Executor
from pipeline.dataset.spool import Part, starts
from pipeline.db.database import Database
from pipeline.db.failures import Duplicate
from pipeline.db.insert import insert
from pipeline.db.schema import batches
from pipeline.prepare.keys import not_unique
from pipeline.results.layout import NUMBER
from pipeline.results.storage import PredictionTable
from pipeline.score.predictions import VALUES, carried_field

# A transaction's rows. Few enough to share out a small table, and to roll back at once.
BATCH_ROWS = 1 << 15
_DELETED_AT_ONCE = 5000


@dataclass(frozen=True)
class _Batch:
    number: int
    part: Part
    offset: int
    height: int
    first_row: int


def fill(database: Database, storage: PredictionTable, parts: Sequence[Part], executor: Executor) -> None:
    """On several connections, to a table that no view shows yet."""
    pieces = _batches(parts, 1)
    width = executor.workers if database.backend.parallel_writes else 1
    # InnoDB is fastest when each connection works its way through a range of keys of its own.
    stripe = -(-len(pieces) // width) or 1
    pieces.sort(key=lambda batch: batch.number % stripe)
    executor.each(partial(_write_once, database, storage, executor.remote), pieces, width)


def add(
    connection: Connection, storage: PredictionTable, parts: Sequence[Part], executor: Executor, replace: bool
) -> None:
    """In the caller's transaction, to a published table. With `replace`, in place of rows with their keys."""
    assert storage.layout
    query = f"SELECT MAX({NUMBER}) FROM {storage.table}"
    last = connection.exec_driver_sql(query).scalar() if storage.layout.numbered else None
    pieces = _batches(parts, (last or 0) + 1)
    for batch in pieces:
        _insert(connection, storage, _rows(storage, batch), replace)
        executor.monitor.progress(batch.number + 1, len(pieces))


def delete(connection: Connection, storage: PredictionTable, numbers: Sequence[int]) -> None:
    for at in range(0, len(numbers), _DELETED_AT_ONCE):
        listing = ",".join(map(str, numbers[at : at + _DELETED_AT_ONCE]))
        connection.exec_driver_sql(f"DELETE FROM {storage.table} WHERE {NUMBER} IN ({listing})")


def _batches(parts: Sequence[Part], first_row: int) -> list[_Batch]:
    firsts = zip(parts, starts(parts, first_row), strict=False)
    places = (
        (part, at, BATCH_ROWS, first + at)
        for part, first in firsts
        for at in range(0, part.height, BATCH_ROWS)
    )
    return [_Batch(number, *place) for number, place in enumerate(places)]


def _write_once(database: Database, storage: PredictionTable, remote: bool, batch: _Batch) -> None:
    rows = _rows(storage, batch)

    def work(connection: Connection) -> None:
        try:
            connection.execute(batches.insert(), {"token": storage.token, "batch": batch.number})
        except Duplicate:
            return
        _insert(connection, storage, rows)

    with ExitStack() as stack:
        (stack.enter_context(database) if remote else database).transact(work)


def _insert(
    connection: Connection, storage: PredictionTable, rows: pl.DataFrame, replace: bool = False
) -> None:
    assert storage.layout
    names = [column.name for column in storage.layout.columns]
    try:
        insert(connection, storage.table, rows, replace=replace)
    except Duplicate as error:
        raise not_unique(tuple(names[: storage.layout.key]), f"under its collation, {error.value}") from None


def _rows(storage: PredictionTable, batch: _Batch) -> pl.DataFrame:
    """A column without values is left out, since even a NULL costs the server time."""
    layout = storage.layout
    assert layout
    frame = batch.part.read([*map(carried_field, range(len(layout.columns))), *VALUES])
    frame = frame.slice(batch.offset, batch.height)
    binary = [carried_field(i) for i, column in enumerate(layout.columns) if column.kind == "binary"]
    frame = frame.with_columns(frame[name].str.decode("hex") for name in binary)
    if layout.numbered:
        frame = frame.with_columns(
            pl.int_range(batch.first_row, batch.first_row + frame.height).alias(NUMBER)
        )
    return pl.DataFrame([column for column in frame if column.null_count() < frame.height])
