"""Writes rows from the spool to a lasting table, and deletes them."""

import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import polars as pl
import sqlalchemy as sa

from pipeline.dataset.executor import Executor
from pipeline.dataset.spool import Part, starts
from pipeline.db.database import Database
from pipeline.db.failures import Duplicate
from pipeline.db.insert import insert, update_in_place
from pipeline.db.lock import Lock
from pipeline.errors import TryAgain
from pipeline.prepare.keys import not_unique
from pipeline.results.layout import NUMBER
from pipeline.results.rows.storage import LastingTable, Write
from pipeline.score.predictions import VALUES

# A transaction's rows. Few enough to share out a small table, and to roll back at once.
BATCH_ROWS = 1 << 15
# Each DELETE begins its scan again, so it takes many rows, yet fewer than a cluster's transaction may have.
_DELETED_ROWS = 250_000
_NUMBERS_IN_STATEMENT = 5000
_FEW_NOTES = 0.25


@dataclass(frozen=True, kw_only=True)
class Destination:
    """Rows have the table's carried columns and `values`. Each is stored with the `constants`."""

    table: LastingTable
    values: Sequence[str]
    constants: Mapping[str, object]

    @classmethod
    def slot_of(cls, write: Write, table: LastingTable) -> "Destination":
        return cls(table=table, values=VALUES, constants={"slot": write.slot, "run_id": write.run_id})

    @property
    def is_slot(self) -> bool:
        return "slot" in self.constants


@dataclass(frozen=True, kw_only=True)
class _RowRange:
    part: Part
    offset: int
    height: int
    first_number: int


def overwrite_slot(
    lock: Lock, write: Write, table: LastingTable, parts: Sequence[Part], executor: Executor
) -> None:
    """Make these rows all that the write's slot holds. No view shows it yet.

    A row takes the place of an earlier run's with the same key, which is cheaper than to delete and insert.
    Earlier rows that are left over are told by their run.
    """
    destination, rows = Destination.slot_of(write, table), _marks(table)
    in_slot, of_run = rows.c.slot == write.slot, rows.c.run_id == write.run_id
    if not write.is_run:
        # An earlier `predict --from` may have written here with the same run.
        delete_where(lock, rows, in_slot & of_run)
    fill(lock.database, write, destination, parts, executor)
    counts = sa.select(sa.func.count(), sa.func.count(sa.case((of_run, 1)))).where(in_slot)
    held, written = lock.transact(lambda connection: connection.execute(counts).one())
    if held > written:
        delete_where(lock, rows, in_slot & ~of_run)
    if written < sum(part.height for part in parts):
        # Rows have replaced each other, since the key's collation equates them. An INSERT names the value.
        empty_slot(lock, write, table)
        fill(lock.database, write, destination, parts, executor, replace=False)
    lock.transact(lambda connection: lock.database.backend.update_statistics(connection, table.name))


def empty_slot(lock: Lock, write: Write, table: LastingTable) -> None:
    rows = _marks(table)
    delete_where(lock, rows, rows.c.slot == write.slot)


def delete_where(lock: Lock, table: sa.TableClause, condition: sa.ColumnElement[bool]) -> None:
    """In as many transactions as it takes."""
    statement = table.delete().where(condition).with_dialect_options(mysql_limit=_DELETED_ROWS)
    while lock.transact(lambda connection: connection.execute(statement).rowcount) >= _DELETED_ROWS:
        pass


def fill(
    database: Database,
    write: Write,
    destination: Destination,
    parts: Sequence[Part],
    executor: Executor,
    replace: bool = True,
) -> None:
    """In many transactions, on several connections. With `replace`, a task that runs twice does no harm."""
    ranges = _ranges(parts, 1)
    width = executor.workers if database.backend.parallel_writes else 1
    # InnoDB is fastest when each connection works its way through a range of keys of its own.
    stripe = max(1, -(-len(ranges) // width))
    in_turn = [row_range for start in range(stripe) for row_range in ranges[start::stripe]]
    task = partial(_write_range, database, write, destination, replace=replace, remote=executor.remote)
    executor.each(task, in_turn, width)


def append(
    connection: sa.Connection,
    destination: Destination,
    parts: Sequence[Part],
    executor: Executor,
    *,
    replace: bool,
) -> None:
    """In the caller's transaction, to a published slot. With `replace`, in place of rows with their keys."""
    last, rows = 0, _marks(destination.table)
    if destination.table.layout.numbered:
        highest = sa.select(sa.func.max(rows.c[NUMBER])).where(rows.c.slot == destination.constants["slot"])
        last = connection.scalar(highest) or 0
    ranges = _ranges(parts, last + 1)
    for done, row_range in enumerate(ranges, 1):
        _insert(connection, destination.table, _rows(destination, row_range), replace)
        executor.monitor.progress(done, len(ranges))


def delete_numbered(
    connection: sa.Connection, write: Write, table: LastingTable, numbers: Sequence[int]
) -> None:
    rows = _marks(table)
    for start in range(0, len(numbers), _NUMBERS_IN_STATEMENT):
        some = numbers[start : start + _NUMBERS_IN_STATEMENT]
        connection.execute(rows.delete().where(rows.c.slot == write.slot, rows.c[NUMBER].in_(some)))


def _marks(table: LastingTable) -> sa.TableClause:
    """The columns that say whose a row is."""
    return sa.table(table.name, sa.column("slot"), sa.column("run_id"), sa.column(NUMBER))


def _ranges(parts: Sequence[Part], first_number: int) -> list[_RowRange]:
    return [
        _RowRange(part=part, offset=offset, height=BATCH_ROWS, first_number=first + offset)
        for part, first in zip(parts, starts(parts, first_number), strict=False)
        for offset in range(0, part.height, BATCH_ROWS)
    ]


def _write_range(
    database: Database,
    write: Write,
    destination: Destination,
    row_range: _RowRange,
    *,
    replace: bool,
    remote: bool,
) -> None:
    rows = _rows(destination, row_range)

    def work(connection: sa.Connection) -> None:
        # The slot of a run that lost its lock is given to another, whose rows this one must not touch.
        if not write.is_unfinished(connection):
            raise TryAgain("this run lost its lock, and another took over.")
        rest = _update(connection, destination.table, rows) if replace and destination.is_slot else rows
        _insert(connection, destination.table, rest, replace)

    with ExitStack() as stack:
        if remote:
            # A Dask worker has a copy of its own, with connections to close.
            stack.enter_context(database)
        database.transact(work)


def _update(connection: sa.Connection, table: LastingTable, rows: pl.DataFrame) -> pl.DataFrame:
    """Overwrite an earlier run's rows in place, if it had these keys. Returns those still to be written."""
    # A note is too long for the fast path, so the few rows that have one are written again.
    noted = rows.drop_nulls("note")
    if noted.height > _FEW_NOTES * rows.height:
        return rows
    plain = rows.with_columns(note=None)
    is_done = update_in_place(connection, table.name, plain, key=table.layout.primary_key, number=NUMBER)
    return noted if is_done else rows


def _insert(connection: sa.Connection, table: LastingTable, rows: pl.DataFrame, replace: bool) -> None:
    if rows.is_empty():
        return
    # Even a NULL costs the server time.
    with_values = pl.DataFrame([column for column in rows if column.null_count() < rows.height])
    try:
        insert(connection, table.name, with_values, replace=replace)
    except Duplicate as error:
        key = tuple(column.name for column in table.layout.columns[: table.layout.key])
        # The server's key begins with the slot.
        value = re.sub(r"^'\d+-", "'", error.value)
        raise not_unique(key, f"under its collation, {value}") from None


def _rows(destination: Destination, row_range: _RowRange) -> pl.DataFrame:
    layout = destination.table.layout
    frame = row_range.part.read([*layout.fields, *destination.values]).slice(
        row_range.offset, row_range.height
    )
    for field, column in zip(layout.fields, layout.columns, strict=True):
        if column.kind == "binary":
            frame = frame.with_columns(frame[field].str.decode("hex"))
    numbers = pl.int_range(row_range.first_number, row_range.first_number + frame.height).alias(NUMBER)
    constants = [pl.lit(value).alias(name) for name, value in destination.constants.items()]
    return frame.with_columns(numbers, *constants)
