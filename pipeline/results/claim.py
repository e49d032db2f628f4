"""The sole right to change a model's results, and the clearing up after whoever last had it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial

from sqlalchemy import Connection

from pipeline.dataset import spool
from pipeline.db.database import Database
from pipeline.db.failures import Busy
from pipeline.db.lock import Lock, locked
from pipeline.db.migrate import upgrade
from pipeline.errors import PipelineError, TryAgain, describe
from pipeline.monitor import RunMonitor, log
from pipeline.results import figures, history, views
from pipeline.results.storage import PredictionTable, kept_runs, stored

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

    @property
    def database(self) -> Database:
        return self.lock.database

    def start(self, connection: Connection, storage: PredictionTable) -> None:
        self.started = True
        storage.register(connection)

    def publish(self, storage: PredictionTable, *also: Callable[[Connection], object]) -> None:
        """`also` is committed with the record that it is published."""

        def finish(connection: Connection) -> None:
            _finish(storage, connection)
            for work in also:
                work(connection)

        self.lock.transact(storage.close)
        self.swap(storage)
        try:
            self.lock.transact(finish)
        except PipelineError as error:
            if not storage.is_run:
                raise
            raise TryAgain(f"the results are published, and the next run will record that: {error}") from None

    def swap(self, storage: PredictionTable) -> None:
        try:
            self.lock.transact(lambda connection: views.show(connection, storage))
        except Busy:
            raise TryAgain(
                f"a reader holds {storage.prefix}_predictions in an open transaction, "
                "so it cannot be replaced. The published results stand."
            ) from None

    def retire(self, storages: list[PredictionTable]) -> None:
        """Remove tables that no view shows."""
        with tidying():
            for storage in storages:
                self.lock.transact(partial(storage.mark, state="unfinished"))
                self.discard(storage)

    def prune(self, published: int, keep: int) -> None:
        with tidying():
            kept = self.lock.transact(lambda connection: kept_runs(connection, self.model))
            self.retire([storage for storage in kept if storage.run_id != published][keep - 1 :])

    def discard(self, storage: PredictionTable, error: str = _DIED) -> None:
        def forget(connection: Connection) -> None:
            if history.end(connection, storage.run_id, "failed", error):
                figures.delete(connection, storage.run_id)
            figures.delete_documents(connection, storage.run_id)

        spool.remove(storage.spool, storage.token)
        if storage.is_run:
            self.lock.transact(forget)
        self.lock.transact(storage.remove)

    def recover(self, error: str = _DIED) -> None:
        """Finish what had passed its commit point, and remove the rest."""
        for storage in self.lock.transact(lambda c: stored(c, model=self.model, state="unfinished")):
            if (
                storage.is_run
                and self.lock.transact(lambda c: views.shown_run(c, self.model)) == storage.run_id
            ):
                spool.remove(storage.spool, storage.token)
                self.lock.transact(partial(_finish, storage))
                continue
            try:
                if not storage.is_run:
                    self.lock.transact(partial(_withdraw, storage))
                self.discard(storage, error)
            except Busy:
                log.warning("%s is in use, so a later run will remove it.", storage.table)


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
                Claim(lock, held.model).recover(describe(monitor.cause(error)))
        raise


@contextmanager
def tidying() -> Iterator[None]:
    """Once the work is done, a failure to tidy up is no failure of the command."""
    try:
        yield
    except PipelineError as error:
        log.warning("the next run will tidy up what this one could not: %s", error)


def _finish(storage: PredictionTable, connection: Connection) -> None:
    if storage.is_run:
        views.complete(connection, storage.model)
        history.end(connection, storage.run_id, "published")
    else:
        for earlier in stored(connection, model=storage.model, prefix=storage.prefix, state="kept"):
            earlier.mark(connection, "unfinished")
    storage.mark(connection, "kept")


def _withdraw(storage: PredictionTable, connection: Connection) -> None:
    """The view of a `predict --from` that did not finish is set back to the kept table."""
    if not storage.prefix or not views.may_show(connection, storage):
        return
    if kept := stored(connection, model=storage.model, prefix=storage.prefix, state="kept"):
        views.show(connection, kept[0])
    else:
        views.drop(connection, storage.prefix, of_model=False)
