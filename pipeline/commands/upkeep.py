"""`pipeline rollback` and `pipeline drop`."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from sqlalchemy import Connection

from pipeline.db.database import Database
from pipeline.errors import InputError
from pipeline.monitor import RunMonitor
from pipeline.results import figures, history, record, views
from pipeline.results.claim import Claim, claim, tidying
from pipeline.results.storage import kept_runs, owners, stored


def rollback(name: str, to: int | None, url: str) -> tuple[str, int | None, int]:
    """The model, the run that was published, and the one that is now. Only a view changes."""
    with _claimed(name, url) as held:
        model, transact = held.model, held.lock.transact
        current = transact(lambda connection: views.shown_run(connection, model))
        kept = transact(lambda connection: kept_runs(connection, model))
        wanted = [
            s for s in kept if (s.run_id == to if to is not None else not current or s.run_id < current)
        ]
        if not wanted:
            numbers = ", ".join(str(storage.run_id) for storage in kept) or "none"
            which = f"run {to}" if to is not None else f"run before {current}"
            raise InputError(
                f"{model} has no kept {which}. The runs that still have their predictions: {numbers}."
            )
        held.swap(wanted[0])
        # A failure here would invite a second rollback, to a run further back.
        with tidying():
            transact(lambda connection: views.complete(connection, model))
        return model, current, wanted[0].run_id


def drop(name: str, url: str) -> str:
    """The history goes last, so that a drop that is cut short can be given again."""
    with Database.at(url) as database:
        owner, prefix = record.reading(database, owners).get(name.lower(), (None, None))
    if owner and prefix and owner != prefix:
        return _drop_scored_table(owner, prefix, url)
    with _claimed(name, url) as held:
        model, transact = held.model, held.lock.transact
        storages = transact(lambda connection: stored(connection, model=model))
        for prefix in {model, *(storage.prefix for storage in storages if storage.prefix)}:
            transact(partial(views.drop, prefix=prefix, of_model=prefix == model))
        for storage in storages:
            transact(partial(storage.mark, state="unfinished"))
            held.discard(storage)
        transact(partial(_forget, model))
        return model


def _drop_scored_table(model: str, prefix: str, url: str) -> str:
    """What `predict --from` published."""
    with _claimed(model, url) as held:
        held.lock.transact(partial(views.drop, prefix=prefix, of_model=False))
        held.retire(held.lock.transact(lambda connection: stored(connection, model=model, prefix=prefix)))
        return prefix


def _forget(model: str, connection: Connection) -> None:
    for run_id in history.run_ids(connection, model):
        figures.delete(connection, run_id)
    history.delete(connection, model)


@contextmanager
def _claimed(name: str, url: str) -> Iterator[Claim]:
    with RunMonitor() as monitor, Database.at(url) as database:
        model = record.reading(database, lambda connection: record.known_model(connection, name))
        with claim(database, model, monitor) as held:
            yield held
