"""Writes rows so that a table gets all of them or none, whenever the process dies."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Literal

import polars as pl
from sqlalchemy import Connection, MetaData, Table, UniqueConstraint
from sqlalchemy.schema import AddConstraint, DropTable

from pipeline.dataset.executor import executor
from pipeline.db.catalog import catalog
from pipeline.db.database import Database, backend_of
from pipeline.db.failures import BadStatement, Duplicate, TooWide
from pipeline.db.insert import insert
from pipeline.db.lock import Lock, locked
from pipeline.errors import InputError, PipelineError
from pipeline.load.schema import Schema
from pipeline.monitor import RunMonitor, log

Mode = Literal["create", "replace", "append"]

_LEFTOVER = re.compile(r"(pipeline_load_[0-9a-f]{16})_(?:new|old)")
_PIECE_CELLS = 200_000
_CONNECTIONS = 2


@contextmanager
def claim(database: Database, table: str) -> Iterator[Lock]:
    """One load of a table at a time. The second name tells other loads that its work tables are in use."""
    with locked(database, f"load of {table}", _stem(table), wait=2) as lock:
        _clear_leftovers(lock, _stem(table))
        yield lock


def existing(connection: Connection, table: str, mode: Mode) -> str | None:
    """The stored name of the table, if there is one and `mode` may change it."""
    backend, tables = backend_of(connection), catalog(connection)
    stored = tables.find(table)
    if stored is None:
        return None
    if tables.is_view[stored]:
        raise InputError(f"{stored} is a view. Choose another --table.")
    if mode == "create":
        raise InputError(f"the table {stored} exists. Pass --replace or --append, or choose another --table.")
    if mode == "replace" and (children := backend.children(connection, stored)):
        raise InputError(
            f"foreign keys of {', '.join(children)} refer to {stored}, and replacing it would break them. "
            "Drop them, pass --append, or choose another --table."
        )
    if mode == "append" and not backend.has_transactions(connection, stored):
        raise InputError(
            f"{stored} has no transactions, so a failed --append could not be undone. Convert it to InnoDB."
        )
    return stored


def append(lock: Lock, table: str, rows: pl.DataFrame, monitor: RunMonitor) -> None:
    try:
        # The table may have TIMESTAMP columns, and defaults such as NOW().
        lock.transact(lock.database.backend.use_server_zone)
        lock.transact(lambda connection: _insert(connection, table, rows, monitor))
    except Duplicate as error:
        raise InputError(
            f"the file repeats a key of {table} ({error}), so nothing was added. "
            "If such rows belong there, create the table with --no-key."
        ) from None


def create(
    lock: Lock, table: str, schema: Schema, rows: pl.DataFrame, replaces: bool, monitor: RunMonitor
) -> None:
    if schema.counter:
        rows = rows.with_columns(pl.int_range(1, pl.len() + 1).alias(schema.counter))
    backend = lock.database.backend
    if not backend.transactional_ddl:
        _create_aside(lock, table, schema, rows, replaces, monitor)
        return

    def work(connection: Connection) -> None:
        if replaces:
            connection.execute(_dropping(table))
        backend.create_user_table(connection, schema.table(table, backend))
        _insert(connection, table, rows, monitor)

    lock.transact(work)


def _create_aside(
    lock: Lock, table: str, schema: Schema, rows: pl.DataFrame, replaces: bool, monitor: RunMonitor
) -> None:
    """MySQL commits at every CREATE and DROP, so the rows go to a work table and one RENAME is the commit."""
    database, new, old = lock.database, f"{_stem(table)}_new", f"{_stem(table)}_old"
    work = schema.table(new, database.backend)
    # A constraint that is added by itself is left out of the CREATE TABLE.
    indexes = [AddConstraint(part) for part in work.constraints if isinstance(part, UniqueConstraint)]
    try:
        lock.transact(lambda connection: database.backend.create_user_table(connection, work))
        with executor(monitor, _CONNECTIONS) as pool:
            pool.each(lambda piece: database.transact(lambda c: insert(c, new, piece)), _pieces(rows))
        for index in indexes:
            _execute(lock, index)
        if replaces:
            _swap(lock, table, new, old)
        else:
            _rename(lock, (new, table))
    except Duplicate as error:
        raise InputError(f"the database takes two values of the --key for equal ({error.value}).") from None
    except TooWide:
        raise InputError(
            "the file has too many columns for one MySQL table, "
            "which holds about 190 of text or 980 of numbers. "
            "Leave some out, or load it into SQLite."
        ) from None
    finally:
        with suppress(PipelineError):
            _execute(lock, _dropping(new))


def _swap(lock: Lock, table: str, new: str, old: str) -> None:
    _rename(lock, (table, old), (new, table))
    try:
        _execute(lock, _dropping(old))
    except BadStatement:
        # A foreign key that this account cannot see has followed the old table.
        _rename(lock, (table, new), (old, table))
        raise
    except PipelineError as error:
        log.warning("the next load will drop %s: %s", old, error)


def _insert(connection: Connection, table: str, rows: pl.DataFrame, monitor: RunMonitor) -> None:
    pieces = _pieces(rows)
    for done, piece in enumerate(pieces, 1):
        insert(connection, table, piece)
        monitor.progress(done, len(pieces))


def _pieces(rows: pl.DataFrame) -> list[pl.DataFrame]:
    return list(rows.iter_slices(_PIECE_CELLS // rows.width))


def _stem(table: str) -> str:
    return f"pipeline_load_{hashlib.sha256(table.lower().encode()).hexdigest()[:16]}"


def _dropping(table: str) -> DropTable:
    return DropTable(Table(table, MetaData(), quote=True), if_exists=True)


def _execute(lock: Lock, statement: DropTable | AddConstraint) -> None:
    lock.transact(lambda connection: connection.execute(statement))


def _rename(lock: Lock, *renames: tuple[str, str]) -> None:
    lock.transact(lambda connection: lock.database.backend.rename(connection, *renames))


def _clear_leftovers(lock: Lock, own: str) -> None:
    for name in lock.transact(catalog).is_view:
        if not (leftover := _LEFTOVER.fullmatch(name)):
            continue
        drop = _dropping(name)
        if leftover[1] == own:
            _execute(lock, drop)
        else:
            # The lock is free only if the load that made the table is dead.
            with suppress(PipelineError), locked(lock.database, leftover[1]) as other:
                _execute(other, drop)
