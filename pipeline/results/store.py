"""`ResultStore`: the one way to a results database. It owns every transaction there."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Self, TypeVar

import polars as pl
from sqlalchemy import Connection

from pipeline.db import schema
from pipeline.db.database import Database, quote
from pipeline.db.failures import BadStatement
from pipeline.db.migrate import revision, upgrade
from pipeline.errors import InputError
from pipeline.forecast.model import AnyModel
from pipeline.forecast.stored import from_json
from pipeline.monitor import RunMonitor
from pipeline.options.request import RunRequest
from pipeline.results import figures, record, upkeep, views
from pipeline.results.active_run import ActiveRun
from pipeline.results.claim import Claim, claim
from pipeline.results.history import ListedRun, Run
from pipeline.results.record import StoredPredictions, StoredRun
from pipeline.results.rows import forecasts
from pipeline.results.rows.storage import owners
from pipeline.results.scoring_run import ScoringRun

T = TypeVar("T")


class ResultStore:
    """Reading needs only SELECT. Whatever changes a model's results holds that model's lock."""

    def __init__(self, database: Database) -> None:
        self.database = database

    @classmethod
    @contextmanager
    def at(cls, url: str, *, read_only: bool = False, create: bool = False) -> Iterator[Self]:
        with Database.at(url, read_only=read_only, create=create) as database:
            yield cls(database)

    # Changing

    @contextmanager
    def begin(
        self, request: RunRequest, monitor: RunMonitor, *, origin: str, ignores_case: bool
    ) -> Iterator[ActiveRun]:
        """Record a run as running. One that leaves the block by an error is recorded as failed.

        `origin` names the source's database, and `ignores_case` says how that matches the names of tables.
        """
        views.check_prefix(request.name)
        with claim(self.database, request.name, monitor) as held:
            yield ActiveRun.begin(held, request, monitor, origin=origin, ignores_case=ignores_case)

    @contextmanager
    def begin_scoring(
        self, name: str, monitor: RunMonitor, *, prefix: str | None, spool_root: str | None
    ) -> Iterator[ScoringRun]:
        """Hold the published run, to add rows to it, or to publish others as `prefix`_predictions."""
        views.check_prefix(prefix or "")
        model = self._read(record.known_model, name)
        with claim(self.database, model, monitor, prefix or model) as held:
            yield ScoringRun.begin(held, monitor, prefix=prefix, spool_root=spool_root)

    def rollback(self, name: str, to: int | None) -> upkeep.RolledBack:
        """Publish the kept run `to`, or else the one before the published run."""
        with self._claimed(name) as held:
            return upkeep.rollback(held, to)

    def drop(self, name: str) -> str:
        """Remove a model, or what `predict --from` published. Returns the name as it was stored."""
        model, prefix = self._read(owners).get(name.lower(), (name, name))
        with self._claimed(model) as held:
            if prefix != model:
                upkeep.drop_prefix(held, prefix)
                return prefix
            upkeep.drop_model(held)
            return held.model

    def upgrade(self) -> str | None:
        """Bring the pipeline's tables to this version's revision. Returns the one that they had."""
        return upgrade(self.database)

    # Reading

    def revision(self) -> str | None:
        return self.database.transact(revision)

    def read(self, name: str) -> StoredRun:
        """The model's published run."""
        return self._read(lambda connection: record.record_of(connection, record.published(connection, name)))

    def model(self, run: Run) -> AnyModel:
        return from_json(self.model_document(run))

    def model_document(self, run: Run) -> str:
        if document := self.document(run, "model"):
            return document
        raise InputError(f"the model of run {run.run_id} is no longer kept. See --keep-runs.")

    def document(self, run: Run, name: str) -> str:
        """One of a kept run's documents, as JSON. Empty if it has none of that name."""
        return self._read(figures.read_document, run.run_id, name)

    def predictions(self, run: Run) -> StoredPredictions:
        return self._read(record.predictions_of, run)

    def largest_misses(self, run: Run, limit: int) -> list[tuple[Any, ...]]:
        """The carried columns, then actual, predicted and residual."""
        stored = self.predictions(run)
        listing = ", ".join([*map(quote, stored.layout.names), "actual", "predicted", "residual"])
        query = (
            f"SELECT {listing} FROM ({stored.select}) AS predictions "
            f"WHERE residual IS NOT NULL ORDER BY ABS(residual) DESC LIMIT {limit:d}"
        )
        return self._read(lambda connection: list(map(tuple, connection.exec_driver_sql(query))))

    def forecast_errors(self, run: Run) -> pl.DataFrame:
        """Of the model's published forecasts whose actual value is known, by steps ahead."""
        return self._read(forecasts.errors_by_step, run.model)

    def runs(self, name: str | None, limit: int, status: str | None = None) -> list[ListedRun]:
        """The latest runs of one model or of all, the newest first."""
        if not name and not self.revision():
            return []
        return self._read(partial(record.listed_runs, name=name, limit=limit, status=status))

    def _read(self, work: Callable[..., T], *arguments: object) -> T:
        """Call `work` with a connection, in one snapshot. Results of an older version are migrated first."""

        def if_current(connection: Connection) -> list[T]:
            found = revision(connection)
            if not found:
                raise InputError(
                    f"{self.database.address} holds no results yet. Make some with `pipeline run`."
                )
            return [work(connection, *arguments)] if found == schema.REVISION else []

        while not (results := self.database.transact(if_current)):
            try:
                with Database(self.database.address) as writable:
                    upgrade(writable)
            except BadStatement as error:
                raise InputError(
                    f"the results are an older version's, and could not be migrated ({error}). "
                    "Give `pipeline db upgrade` with an account that can write them."
                ) from None
        return results[0]

    @contextmanager
    def _claimed(self, name: str) -> Iterator[Claim]:
        with (
            RunMonitor() as monitor,
            claim(self.database, self._read(record.known_model, name), monitor) as held,
        ):
            yield held
