"""Creates, widens and drops lasting tables. A run that repeats a layout only finds its table here."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import sqlalchemy as sa
from sqlalchemy import Connection

from pipeline.db.database import backend_of
from pipeline.db.failures import UnknownCollation
from pipeline.db.lock import Lock
from pipeline.db.schema import actuals
from pipeline.results import figures, history
from pipeline.results.layout import Layout
from pipeline.results.rows import forecasts, writer
from pipeline.results.rows.storage import LastingTable, Role, Write, lasting_tables, recorded_writes


def table_for(lock: Lock, write: Write, role: Role, layout: Layout, longest: Sequence[int]) -> LastingTable:
    """A table of this layout, with room for values of these lengths. It is created if there is none."""
    model, prefix = write.model, write.prefix or write.model
    transact, backend = lock.transact, lock.database.backend
    existing = transact(partial(lasting_tables, prefix=prefix, role=role))
    for table in sorted(existing, key=lambda table: table.state != "shown"):
        if table.state == "unmade" or not table.layout.serves(layout):
            continue
        # Forecasts stay in one table for good. A new one for predictions is made sooner than a wider one.
        if role == "forecasts" or table.layout.has_room(longest, backend):
            return transact(partial(widen, table, longest))
    table = transact(partial(LastingTable.register, model=model, prefix=prefix, role=role, layout=layout))
    return transact(partial(create, table))


def create(table: LastingTable, connection: Connection) -> LastingTable:
    """MySQL commits a table at once, so it may be there when the transaction is repeated."""
    backend = backend_of(connection)
    try:
        backend.create_table(connection, _definition(table, connection))
    except UnknownCollation:
        # The source is on another kind of server.
        table = table.with_layout(connection, table.layout.without_collations())
        backend.create_table(connection, _definition(table, connection))
    return table.marked(connection, "idle")


def widen(table: LastingTable, longest: Sequence[int], connection: Connection) -> LastingTable:
    """Make room for values of these lengths, if there is none."""
    backend = backend_of(connection)
    if table.layout.has_room(longest, backend):
        return table
    wider = table.layout.widened(longest)
    backend.widen(connection, _definition(replace(table, layout=wider), connection), wider.fields)
    return table.with_layout(connection, wider)


def drop(lock: Lock, table: LastingTable) -> None:
    """The record goes last, so that a removal that is cut short is taken up again."""

    def work(connection: Connection) -> None:
        for name in (table.name, table.seal):
            connection.exec_driver_sql(f"DROP TABLE IF EXISTS {name}")
        table.forget(connection)

    lock.transact(partial(_give_up, table))
    if table.role == "forecasts":
        writer.delete_where(lock, actuals, actuals.c.table_token == table.token)
    lock.transact(work)


def drop_unused(lock: Lock, model: str, *, only_new: bool = False) -> None:
    """Only a command that needs DDL anyway does this. Others leave such a table empty.

    `only_new` spares those whose pointer has ever been set.
    """
    for table in lock.transact(partial(lasting_tables, model=model)):
        if only_new and table.run_id:
            continue
        kept = lock.transact(partial(recorded_writes, table_token=table.token, state="kept"))
        if table.state == "unmade" or (table.role == "predictions" and not kept):
            drop(lock, table)


def give_up_missing(model: str, connection: Connection) -> None:
    """A table that someone has dropped holds no runs. The next run makes another."""
    existing = backend_of(connection).catalog(connection)
    for table in lasting_tables(connection, model=model):
        if table.state != "unmade" and not existing.find(table.name):
            _give_up(table, connection)


def _give_up(table: LastingTable, connection: Connection) -> None:
    table.marked(connection, "unmade")
    for write in recorded_writes(connection, table_token=table.token):
        if write.is_run:
            history.end(connection, write.run_id, "failed", f"{table.name} was dropped.")
            figures.delete_documents(connection, write.run_id)
        write.forget(connection)


def _definition(table: LastingTable, connection: Connection) -> sa.Table:
    backend = backend_of(connection)
    if table.role == "forecasts":
        return forecasts.definition(table, backend)
    return table.layout.table(table.name, backend)
