"""Rolls a model back, and drops it."""

from dataclasses import dataclass
from functools import partial

from pipeline.errors import InputError
from pipeline.results import publication
from pipeline.results.claim import Claim
from pipeline.results.rows import tables
from pipeline.results.rows.storage import kept_runs, lasting_tables
from pipeline.results.views import Views


@dataclass(frozen=True, kw_only=True)
class RolledBack:
    model: str
    run_id: int
    previous_run_id: int | None


def rollback(held: Claim, to: int | None) -> RolledBack:
    model = held.model
    current = held.lock.transact(partial(publication.shown_run_id, model=model))
    kept = held.lock.transact(partial(kept_runs, model=model))
    if to is None:
        wanted = [write for write in kept if not current or write.run_id < current]
    else:
        wanted = [write for write in kept if write.run_id == to]
    if not wanted:
        numbers = ", ".join(str(write.run_id) for write in kept) or "none"
        which = f"run before {current}" if to is None else f"run {to}"
        raise InputError(
            f"{model} has no kept {which}. The runs that still have their predictions: {numbers}."
        )
    held.publish(wanted[0])
    return RolledBack(model=model, run_id=wanted[0].run_id, previous_run_id=current)


def drop_model(held: Claim) -> None:
    """The history goes last, so that a drop that is cut short can be given again."""
    owned = held.lock.transact(partial(lasting_tables, model=held.model))
    for prefix in {held.model, *(table.prefix for table in owned)}:
        drop_prefix(held, prefix)
    held.forget_history()


def drop_prefix(held: Claim, prefix: str) -> None:
    """The views whose names begin with `prefix`, and the tables behind them."""
    held.lock.transact(lambda connection: Views(connection, model=held.model, prefix=prefix).drop())
    for table in held.lock.transact(partial(lasting_tables, model=held.model, prefix=prefix)):
        tables.drop(held.lock, table)
