"""Loads a CSV, TSV, Excel or Parquet file into a typed table: all of it, or nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline.dataset import dates
from pipeline.db.database import Database
from pipeline.errors import InputError
from pipeline.load import append as appending
from pipeline.load import files, names, schema, store
from pipeline.load.columns import TypedColumn
from pipeline.monitor import RunMonitor
from pipeline.options.loading import LoadOptions

__all__ = ["Loaded", "LoadedColumn", "load"]


@dataclass(frozen=True)
class LoadedColumn:
    name: str
    type: str
    nulls: int
    read_as: str


@dataclass(frozen=True)
class Loaded:
    """`key` is empty after an append, which leaves the table's key as it is."""

    table: str
    action: str
    rows: int
    source: dict[str, str]
    columns: list[LoadedColumn]
    key: list[str]
    notes: list[str]
    seconds: dict[str, float]


def load(
    file: str | Path,
    table: str,
    db: str,
    *,
    replace: bool = False,
    append: bool = False,
    key: str | Sequence[str] | None = None,
    **options: Any,
) -> Loaded:
    """Load `file` into `table` of the database at the URL `db`.

    `key` names the primary key; an empty list numbers the rows instead.
    `options` are the fields of `LoadOptions`.
    """
    if replace and append:
        raise InputError("--replace and --append exclude each other.")
    names.check_table(table)
    mode: store.Mode = "replace" if replace else "append" if append else "create"
    reading, notes = LoadOptions(**options), list[str]()
    if reading.date_format is not None:
        dates.check_format(reading.date_format)
    with RunMonitor() as monitor, Database.at(db, create=True) as database:
        stored = appending.stored_columns(database, table) if append else {}
        with monitor.stage("read"):
            columns, source = files.read(Path(file).expanduser(), reading, appending.kinds(stored), notes)
        with monitor.stage("write"), store.claim(database, table) as lock:
            found = lock.transact(lambda connection: store.existing(connection, table, mode))
            if found and append:
                # Another load may have made or replaced the table while the file was read.
                stored = appending.stored_columns(database, table)
                columns = appending.conform(columns, found, stored, database.backend.enforces_types, notes)
                store.append(lock, found, schema.frame(columns), monitor)
                types = {name: column["type"] for name, column in stored.items()}
                action, described, identity = "appended", _described(columns, types), []
            else:
                design = schema.design(columns, [key] if isinstance(key, str) else key, database.backend)
                store.create(lock, found or table, design, schema.frame(columns), bool(found), monitor)
                action, described = "replaced" if found else "created", _described(columns, design.spellings)
                identity = design.key or [str(design.counter)]
    return Loaded(
        table=found or table,
        action=action,
        rows=len(columns[0].held),
        source=source,
        columns=described,
        key=identity,
        notes=notes,
        seconds=monitor.seconds,
    )


def _described(columns: list[TypedColumn], types: Mapping[str, object]) -> list[LoadedColumn]:
    return [
        LoadedColumn(name=c.name, type=str(types[c.name]), nulls=c.held.null_count(), read_as=c.read_as)
        for c in columns
    ]
