"""A stored run, read back whole."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from sqlalchemy import Connection

from pipeline.dataset.columns import listed
from pipeline.db import schema
from pipeline.db.database import Database
from pipeline.db.migrate import revision, upgrade
from pipeline.errors import InputError, did_you_mean
from pipeline.model.model import Model
from pipeline.model.stored import from_json
from pipeline.results import figures, history, views
from pipeline.results.figures import ResultTables
from pipeline.results.history import Run
from pipeline.results.storage import PredictionTable, stored

T = TypeVar("T")


@dataclass(frozen=True)
class StoredRun:
    run: Run
    figures: ResultTables


def reading(database: Database, work: Callable[[Connection], T]) -> T:
    """In one snapshot. It needs only SELECT, unless an older version stored the results."""
    found = database.transact(revision)
    if not found:
        raise InputError(f"{database.address} holds no results yet. Make some with `pipeline run`.")
    if found != schema.REVISION:
        with Database(database.address) as writable:
            upgrade(writable)
    return database.transact(work)


def known_model(connection: Connection, name: str) -> str:
    if model := history.spelling(connection, name):
        return model
    models = history.models(connection)
    hint = did_you_mean(name, models) or (f" There are {listed(models)}." if models else "")
    raise InputError(f'there is no model "{name}".{hint}')


def shown(connection: Connection, model: str) -> Run | None:
    run_id = views.shown_run(connection, model)
    return history.get(connection, run_id) if run_id else None


def published(connection: Connection, name: str) -> Run:
    model = known_model(connection, name)
    if run := shown(connection, model):
        return run
    raise InputError(f"{model} has no published run. See `pipeline runs {model}`.")


def record_of(connection: Connection, run: Run) -> StoredRun:
    return StoredRun(run, ResultTables.read(connection, run.run_id))


def storage_of(connection: Connection, run: Run) -> PredictionTable:
    for storage in stored(connection, run_id=run.run_id, prefix=run.model):
        return storage
    raise InputError(f"the predictions of run {run.run_id} are no longer kept. See --keep-runs.")


def model_of(connection: Connection, run: Run) -> Model:
    return from_json(figures.read_document(connection, run.run_id, "model"))
