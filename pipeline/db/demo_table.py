"""Creates the demo's table, unless the database has it already."""

from functools import partial
from importlib import resources

import polars as pl
from sqlalchemy import Connection

from pipeline.db.catalog import catalog
from pipeline.db.database import Database
from pipeline.db.failures import BadStatement
from pipeline.db.insert import insert
from pipeline.db.lock import locked
from pipeline.errors import InputError

TABLE = "retails"

# Tells the demo's table from a user's own.
_FIRST = "DEMO-00001"


def create(database: Database, rows: pl.DataFrame) -> bool:
    """Whether the table had to be created."""
    with locked(database, "the demo's table", wait=10) as lock:
        return lock.transact(partial(_create, rows))


def _create(rows: pl.DataFrame, connection: Connection) -> bool:
    if catalog(connection).find(TABLE):
        if _is_demo(connection):
            return False
        raise InputError(
            f"this database has a {TABLE} table of its own, which the demo leaves alone. "
            f"Fit it with `pipeline run --table {TABLE}`, or give the demo another --db."
        )
    connection.exec_driver_sql(resources.files("pipeline.sql").joinpath("retails.sql").read_text("utf-8"))
    insert(connection, TABLE, rows)
    return True


def _is_demo(connection: Connection) -> bool:
    try:
        return bool(
            connection.exec_driver_sql(f"SELECT 1 FROM {TABLE} WHERE invoice_no = '{_FIRST}'").first()
        )
    except BadStatement:
        return False
