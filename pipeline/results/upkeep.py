"""Rolls a model back, and drops it."""

from dataclasses import dataclass
from functools import partial

from sqlalchemy import Connection

from pipeline.errors import InputError
from pipeline.results import figures, history, views
from pipeline.results.claim import Claim, tidying
from pipeline.results.storage import kept_runs, stored


@dataclass(frozen=True, kw_only=True)
class RolledBack:
    model: str
    run_id: int
    previous_run_id: int | None


def rollback(held: Claim, to: int | None) -> RolledBack:
    model, transact = held.model, held.lock.transact
    current = transact(lambda connection: views.shown_run(connection, model))
    kept = transact(lambda connection: kept_runs(connection, model))
    wanted = [s for s in kept if (s.run_id == to if to is not None else not current or s.run_id < current)]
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
    return RolledBack(model=model, run_id=wanted[0].run_id, previous_run_id=current)


def drop_model(held: Claim) -> None:
    """The history goes last, so that a drop that is cut short can be given again."""
    model, transact = held.model, held.lock.transact
    storages = transact(lambda connection: stored(connection, model=model))
    for prefix in {model, *(storage.prefix for storage in storages if storage.prefix)}:
        transact(partial(views.drop, prefix=prefix, of_model=prefix == model))
    for storage in storages:
        transact(partial(storage.mark, state="unfinished"))
        held.discard(storage)
    transact(partial(_forget, model))


def drop_scored_table(held: Claim, prefix: str) -> None:
    """What `predict --from` published."""
    held.lock.transact(partial(views.drop, prefix=prefix, of_model=False))
    held.retire(held.lock.transact(lambda connection: stored(connection, model=held.model, prefix=prefix)))


def _forget(model: str, connection: Connection) -> None:
    for run_id in history.run_ids(connection, model):
        figures.delete(connection, run_id)
    history.delete(connection, model)
