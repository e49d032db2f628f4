"""Chooses how a source is read, and reads it into the spool."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path

from pipeline.dataset.columns import Column, Columns
from pipeline.dataset.rows import Dataset
from pipeline.dataset.spool import Part, Spool
from pipeline.db.database import Database, quote
from pipeline.errors import TryAgain
from pipeline.extract import cursor
from pipeline.extract.source import Source
from pipeline.linalg import distributions
from pipeline.monitor import RunMonitor

# A cursor reads this many values in the time that the bulk path takes to start.
SMALL_CELLS = 100_000
_RANGES_A_WORKER = 4


def extract(source: Source, names: Sequence[str], spool: Spool) -> Dataset:
    columns, executor = [source.columns[name] for name in names], spool.executor
    try:
        if executor.remote:
            selects = [source.select(names, *bounds) for bounds in _key_ranges(source, executor.workers)]
            found = executor.each(partial(_read_remotely, source.database, columns, spool.folder), selects)
        else:
            small, select = _is_small(source, len(names)), source.select(names)
            found = [_read(source.database, columns, spool.folder, select, executor.monitor, small)]
    except Exception as error:
        if not isinstance(error, TryAgain):
            _check_unaltered(source, columns)
        raise
    _check_unaltered(source, columns)
    widened = {name for _, some in found for name in some}
    described = (
        replace(c, kind="number", storage="float", sql_type="DOUBLE") if c.name in widened else c
        for c in columns
    )
    return Dataset(
        Columns(source.columns.owner, described), [part for parts, _ in found for part in parts], spool
    )


def _check_unaltered(source: Source, columns: list[Column]) -> None:
    """The casts were chosen before the read began, and an ALTER TABLE may have come between."""
    backend = source.database.backend
    if not backend.enforces_types:
        return
    keys = [name for key in source.unique for name in key]
    described = source.database.transact(
        lambda connection: backend.describe(connection, source.relation, keys)
    )
    types = {column.name: column.sql_type for column, _ in described}
    if altered := [column.name for column in columns if types.get(column.name) != column.sql_type]:
        raise TryAgain(f"{altered[0]} was dropped or retyped while {source.columns.owner} was being read.")


def _read(
    database: Database, columns: list[Column], folder: Path, select: str, monitor: RunMonitor, small: bool
) -> tuple[list[Part], set[str]]:
    if not small:
        # The slowest import still to come is made while the reader starts up.
        parts = database.backend.read_in_bulk(
            database, select, columns, folder, monitor, distributions.special
        )
        if parts is not None:
            return parts, set()
    return cursor.read(database, select, columns, folder, monitor.progress)


def _read_remotely(
    database: Database, columns: list[Column], folder: Path, select: str
) -> tuple[list[Part], set[str]]:
    with database:
        return _read(database, columns, folder, select, RunMonitor(), False)


def _is_small(source: Source, width: int) -> bool:
    """Only a table can tell without doing the work of the read."""
    if not source.table:
        return False
    probe = f"SELECT 1 FROM {source.relation} LIMIT 1 OFFSET {SMALL_CELLS // width}"
    return not source.database.transact(lambda connection: connection.exec_driver_sql(probe).all())


def _key_ranges(source: Source, workers: int) -> list[tuple[str, ...]]:
    """Conditions of which every row meets one set. Without an integer key, there is one range."""
    leading = (key[0] for key in source.unique if source.columns[key[0]].kind == "integer")
    if not (name := next(leading, None)):
        return [()]
    column, count = quote(name), workers * _RANGES_A_WORKER
    query = f"SELECT MIN({column}) + 0, MAX({column}) + 0 FROM {source.relation}"
    low, high = (int(end or 0) for end in source.database.transact(lambda c: c.exec_driver_sql(query).one()))
    cuts = sorted({low + (high - low) * i // count for i in range(1, count)})
    between = [(f"{column} >= {a}", f"{column} < {b}") for a, b in pairwise(cuts)]
    return [(f"{column} < {cuts[0]} OR {column} IS NULL",), *between, (f"{column} >= {cuts[-1]}",)]
