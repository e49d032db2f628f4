"""The commit point: makes a slot's rows the ones that the views show.

In the table that the views read, that is one transaction, which moves the pointer. Another table, as for a
first run or a new key, takes DDL: it is marked `next`, the view is replaced, and then that is recorded.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from sqlalchemy import Connection

from pipeline.db.failures import Busy
from pipeline.db.lock import Lock
from pipeline.errors import PipelineError, TryAgain
from pipeline.results import history
from pipeline.results.rows.storage import LastingTable, Write, recorded_writes, table_in_state
from pipeline.results.views import Views

Work = Callable[[Connection], object]


def publish(lock: Lock, write: Write, also: Work) -> bool:
    """`also` is committed with the record that it is published. Returns whether that took DDL."""
    table = lock.transact(write.table)

    def finish(connection: Connection) -> None:
        _record(connection, table.pointed_at(connection, write), write)
        also(connection)

    if table.state == "shown":
        lock.transact(partial(complete_views, table))
        lock.transact(finish)
        return False
    _switch(lock, write, table)
    lock.transact(finish)
    return True


def shown_table(connection: Connection, *, model: str, prefix: str) -> LastingTable | None:
    """The table that the views read, even if the command that switched them died before it recorded that."""
    shown, upcoming = (table_in_state(connection, prefix, state) for state in ("shown", "next"))
    if not upcoming or (shown and shown.run_id == upcoming.run_id):
        return shown
    has_switched = Views(connection, model=model, prefix=prefix).shown_run() == upcoming.run_id
    return upcoming if has_switched else shown


def shown_run_id(connection: Connection, model: str) -> int | None:
    table = shown_table(connection, model=model, prefix=model)
    return table.run_id if table else None


def is_shown(write: Write, connection: Connection) -> bool:
    assert write.prefix
    # This waits for a commit that is still under way.
    write.is_unfinished(connection)
    table = shown_table(connection, model=write.model, prefix=write.prefix)
    return bool(table and (table.token, table.slot) == (write.table_token, write.slot))


def settle(upcoming: LastingTable, connection: Connection) -> None:
    """Finish a switch that was cut short if readers have seen its run, and otherwise undo it."""
    if shown_table(connection, model=upcoming.model, prefix=upcoming.prefix) == upcoming:
        [write] = recorded_writes(connection, table_token=upcoming.token, slot=upcoming.slot)
        _record(connection, upcoming, write)
        complete_views(upcoming, connection)
        return
    views = Views(connection, model=upcoming.model, prefix=upcoming.prefix)
    if views.may_read(upcoming):
        if shown := table_in_state(connection, upcoming.prefix, "shown"):
            views.switch_to(shown)
        else:
            views.drop()
    upcoming.marked(connection, "idle")


def complete_views(table: LastingTable, connection: Connection) -> None:
    Views(connection, model=table.model, prefix=table.prefix).complete()


def _switch(lock: Lock, write: Write, table: LastingTable) -> None:
    def replace_view(connection: Connection) -> None:
        views = Views(connection, model=table.model, prefix=table.prefix)
        views.check_free()
        views.switch_to(table)

    lock.transact(lambda connection: table.pointed_at(connection, write).marked(connection, "next"))
    try:
        lock.transact(replace_view)
    except Busy:
        with suppress(PipelineError):
            lock.transact(partial(table.marked, state="idle"))
        raise TryAgain(
            f"{table.prefix}_predictions must be replaced, since its columns change, and a reader holds it "
            "in an open transaction. The published results stand."
        ) from None


def _record(connection: Connection, table: LastingTable, write: Write) -> None:
    table.mark_shown(connection)
    if write.is_run:
        history.end(connection, write.run_id, "published")
    else:
        for earlier in recorded_writes(connection, prefix=write.prefix, state="kept"):
            earlier.mark(connection, "spare")
    write.mark(connection, "kept")
