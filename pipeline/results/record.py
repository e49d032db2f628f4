"""A stored run, read back."""

from dataclasses import dataclass
from typing import Any

import orjson
from sqlalchemy import Connection, select

from pipeline.dataset.columns import listed
from pipeline.db.database import backend_of
from pipeline.db.schema import writes
from pipeline.errors import InputError, did_you_mean
from pipeline.results import figures, history, publication
from pipeline.results.figures import ResultTables
from pipeline.results.history import ListedRun, Run
from pipeline.results.layout import Layout
from pipeline.results.rows.storage import Write, recorded_writes
from pipeline.results.views import predictions_select


@dataclass(frozen=True)
class StoredRun:
    """`effects` describes the main drivers, and is empty if the run has none."""

    run: Run
    figures: ResultTables
    effects: dict[str, Any]


@dataclass(frozen=True)
class StoredPredictions:
    """`select` is like the view's, and stays with its run if another is published meanwhile."""

    layout: Layout
    select: str


def known_model(connection: Connection, name: str) -> str:
    if model := history.spelling(connection, name):
        return model
    models = history.models(connection)
    hint = did_you_mean(name, models) or (f" There are {listed(models)}." if models else "")
    raise InputError(f'there is no model "{name}".{hint}')


def shown(connection: Connection, model: str) -> Run | None:
    run_id = publication.shown_run_id(connection, model)
    return history.get(connection, run_id) if run_id else None


def published(connection: Connection, name: str) -> Run:
    model = known_model(connection, name)
    if run := shown(connection, model):
        return run
    raise InputError(f"{model} has no published run. See `pipeline runs {model}`.")


def record_of(connection: Connection, run: Run) -> StoredRun:
    effects = orjson.loads(figures.read_document(connection, run.run_id, "effects") or "{}")
    return StoredRun(run, ResultTables.read(connection, run.run_id), effects)


def write_of(connection: Connection, run: Run) -> Write:
    for write in recorded_writes(connection, run_id=run.run_id, prefix=run.model):
        if write.state != "spare":
            return write
    raise InputError(f"the predictions of run {run.run_id} are no longer kept. See --keep-runs.")


def predictions_of(connection: Connection, run: Run) -> StoredPredictions:
    write, backend = write_of(connection, run), backend_of(connection)
    table = write.table(connection)
    # Once another run overwrites the slot, this gives no rows, rather than some.
    slot = select(writes.c.slot).filter_by(token=write.token).scalar_subquery()
    return StoredPredictions(table.layout, backend.sql(predictions_select(table, backend, slot)))


def listed_runs(connection: Connection, name: str | None, limit: int, status: str | None) -> list[ListedRun]:
    found = history.latest(connection, name and known_model(connection, name), limit, status)
    shown_ids = {publication.shown_run_id(connection, model) for model in {run.model for run in found}}
    errors = history.test_errors(connection, [run.run_id for run in found])
    listing = []
    for run in found:
        rmse, baseline_rmse = errors.get(run.run_id, (None, None))
        listing.append(
            ListedRun(run=run, is_shown=run.run_id in shown_ids, rmse=rmse, baseline_rmse=baseline_rmse)
        )
    return listing
