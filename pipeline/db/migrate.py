"""Brings the history tables to this version's revision."""

import threading
from importlib import resources

from sqlalchemy import Connection, select

from pipeline.db import schema
from pipeline.db.catalog import catalog
from pipeline.db.database import Database
from pipeline.db.failures import Busy
from pipeline.db.lock import locked
from pipeline.errors import InputError, TryAgain

# Users may have an alembic_version table of their own.
VERSION_TABLE = "pipeline_alembic_version"

# One migration creates these, and a later one drops them.
_FORMER_TABLES = ("pipeline_storage", "pipeline_batches")
_WAIT_SECONDS = 60
# Alembic keeps its context in module globals.
_ALEMBIC = threading.Lock()


def revision(connection: Connection) -> str | None:
    """None where no migration has finished. Revisions are numbered in order."""
    tables = catalog(connection)
    if not tables.find(VERSION_TABLE):
        if taken := [name for name in (*schema.metadata.tables, *_FORMER_TABLES) if tables.find(name)]:
            raise name_taken(taken[0])
        return None
    stored: str | None = connection.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar()
    if stored and stored > schema.REVISION:
        raise InputError(
            f"the results were stored by a newer pipeline (revision {stored}). Upgrade this one."
        )
    return stored


def name_taken(table: str) -> InputError:
    return InputError(
        f"the table {table} is not the pipeline's, which needs that name for its history. "
        "Write the results to another database, with --results-db."
    )


def upgrade(database: Database) -> str | None:
    """The revision that the database had."""
    before = database.transact(revision)
    if before != schema.REVISION:
        with (
            locked(database, "the history tables", wait=_WAIT_SECONDS) as lock,
            # A run of the older version may be under way.
            locked(database, *lock.transact(_models_to_migrate), wait=_WAIT_SECONDS),
        ):
            try:
                lock.transact(lambda connection: _run_alembic(database, connection))
            except Busy:
                raise TryAgain(
                    f"the results in {database.address} must be migrated, and another session holds them in "
                    "an open transaction. The views still work. Try again when it has ended."
                ) from None
    return before


def _models_to_migrate(connection: Connection) -> list[str]:
    if revision(connection) in (None, schema.REVISION):
        return []
    return list(connection.scalars(select(schema.runs.c.model).distinct()))


def _run_alembic(database: Database, connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection, "version_table": VERSION_TABLE})
    config.set_main_option("script_location", str(resources.files("pipeline.migrations")).replace("%", "%%"))
    with _ALEMBIC, database.inspecting(connection):
        command.upgrade(config, "head")
