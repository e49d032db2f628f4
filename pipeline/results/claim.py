"""The sole right to change a model's results, and the clearing up after whoever last had it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial

import sqlalchemy as sa
from sqlalchemy import Connection

from pipeline.dataset import spool
from pipeline.db.database import Database
from pipeline.db.failures import Busy, NoSuchTable
from pipeline.db.lock import Lock, locked
from pipeline.db.migrate import upgrade
from pipeline.errors import PipelineError, describe
from pipeline.monitor import RunMonitor, log
from pipeline.results import figures, history, publication
from pipeline.results.rows import tables, writer
from pipeline.results.rows.storage import Write, kept_runs, lasting_tables, recorded_writes
from pipeline.results.views import Views

# A killed holder's lock lasts until the server notices.
_LOCK_SECONDS = 1
# Clearing up after a failure may take this long for each answer. What it leaves, the next run removes.
_CLEAN_UP_SECONDS = 3
_DIED = "the run ended without a word: it was killed, or lost its connection."


@dataclass
class Claim:
    lock: Lock
    model: str
    started: bool = False

    def start(self, connection: Connection, write: Write) -> None:
        self.started = True
        write.register(connection)

    def publish(self, write: Write, also: publication.Work = lambda _: None) -> None:
        """Make the views show this write. It raises nothing once they do."""
        try:
            took_ddl = publication.publish(self.lock, write, also)
        except (PipelineError, KeyboardInterrupt) as error:
            if not self._is_shown_after_all(write):
                raise
            log.warning("the results are published, and the next run will tidy up: %s", describe(error))
            return
        with tidying():
            self.lock.transact(partial(self._complete_views, write))
            if took_ddl:
                tables.drop_unused(self.lock, self.model)

    def prune(self, published: int, keep: int) -> None:
        """Keep the published run and the latest others, `keep` in all."""

        def release_oldest(connection: Connection) -> None:
            others = [write for write in kept_runs(connection, self.model) if write.run_id != published]
            for write in others[keep - 1 :]:
                _release(write, connection)

        self.lock.transact(release_oldest)
        self.empty_spare_slots()

    def empty_spare_slots(self) -> None:
        """All but one, in each table that a view reads. The next run overwrites that one."""
        transact = self.lock.transact
        for table in transact(partial(lasting_tables, model=self.model, role="predictions")):
            spares = transact(partial(recorded_writes, table_token=table.token, state="spare"))
            for write in spares[1:] if table.state == "shown" else spares:
                writer.empty_slot(self.lock, write, table)
                transact(write.forget)

    def discard(self, write: Write, error: str = _DIED) -> None:
        """Give up a write that no view shows."""

        def forget(connection: Connection) -> None:
            if write.is_run and history.end(connection, write.run_id, "failed", error):
                figures.delete(connection, write.run_id)
            _release(write, connection)

        spool.remove(write.spool, write.token)
        if write.is_run and write.slot:
            for table in self.lock.transact(partial(lasting_tables, model=self.model, role="forecasts")):
                if table.state != "unmade":
                    rows = sa.table(table.name, sa.column("run_id"))
                    writer.delete_where(self.lock, rows, rows.c.run_id == write.run_id)
        self.lock.transact(forget)

    def recover(self, error: str = _DIED) -> None:
        """Finish what had passed its commit point, and give up the rest."""
        transact = self.lock.transact
        transact(partial(tables.give_up_missing, self.model))
        for table in transact(partial(lasting_tables, model=self.model, role="predictions", state="next")):
            transact(partial(publication.settle, table))
        for write in transact(partial(recorded_writes, model=self.model)):
            if write.state != "unfinished":
                # Its command may have been killed just after it published.
                spool.remove(write.spool, write.token)
                continue
            try:
                self.discard(write, error)
            except Busy:
                log.warning("run %s still holds its rows, so a later run will clear them.", write.run_id)

    def forget_history(self) -> None:
        def work(connection: Connection) -> None:
            for run_id in history.run_ids(connection, self.model):
                figures.delete(connection, run_id)
                figures.delete_documents(connection, run_id)
            for write in recorded_writes(connection, model=self.model):
                write.forget(connection)
            history.delete(connection, self.model)

        self.lock.transact(work)

    def _complete_views(self, write: Write, connection: Connection) -> None:
        assert write.prefix
        Views(connection, model=self.model, prefix=write.prefix).complete()

    def _is_shown_after_all(self, write: Write) -> bool:
        """A connection may break, or a signal come, between a commit and its answer."""
        with (
            suppress(PipelineError),
            Database(self.lock.database.address, silence=_CLEAN_UP_SECONDS) as fresh,
        ):
            return fresh.transact(partial(publication.is_shown, write))
        return False


@contextmanager
def claim(database: Database, name: str, monitor: RunMonitor, *other_names: str) -> Iterator[Claim]:
    """A failure is cleared up as a crash would be, on a new connection: it may have broken the others."""
    upgrade(database)
    held = None
    try:
        with locked(database, name, *other_names, wait=_LOCK_SECONDS) as lock:
            held = Claim(lock, lock.transact(lambda connection: history.spelling(connection, name)) or name)
            held.recover()
            yield held
    except BaseException as error:
        if held and held.started:
            with (
                suppress(PipelineError),
                Database(database.address, silence=_CLEAN_UP_SECONDS) as fresh,
                locked(fresh, name, *other_names, wait=_CLEAN_UP_SECONDS - 1) as lock,
            ):
                _clear_up(Claim(lock, held.model), monitor.cause(error))
        raise


@contextmanager
def tidying() -> Iterator[None]:
    """Once the work is done, a failure to tidy up is no failure of the command."""
    try:
        yield
    except (PipelineError, KeyboardInterrupt) as error:
        log.warning("the next run will tidy up what this one could not: %s", describe(error))


def _release(write: Write, connection: Connection) -> None:
    if write.is_run:
        figures.delete_documents(connection, write.run_id)
    if write.slot:
        write.mark(connection, "spare")
    else:
        write.forget(connection)


def _clear_up(held: Claim, cause: BaseException) -> None:
    held.recover(describe(cause))
    transact = held.lock.transact
    has_runs = bool(transact(partial(kept_runs, model=held.model)))
    tables.drop_unused(held.lock, held.model, only_new=has_runs)
    # A mistyped table is no model.
    if isinstance(cause, NoSuchTable) and len(transact(partial(history.run_ids, model=held.model))) == 1:
        held.forget_history()
