"""`predict` as the results database sees it: rows added to the published run, or published beside it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import polars as pl
from sqlalchemy import Connection

from pipeline.dataset.executor import Executor
from pipeline.errors import InputError
from pipeline.evaluate.metrics import metrics_table
from pipeline.model.model import Model
from pipeline.model.stored import from_json
from pipeline.monitor import RunMonitor
from pipeline.results import figures, history, live, record, views, writer
from pipeline.results.claim import Claim, tidying
from pipeline.results.history import Run
from pipeline.results.layout import Layout
from pipeline.results.storage import PredictionTable
from pipeline.score.assess import Scored
from pipeline.score.error_sums import ErrorSums

_NEW_ROWS = "new rows"


@dataclass(frozen=True, kw_only=True)
class ScoringRun:
    """`run` is the published run, and `model` its model."""

    run: Run
    model: Model
    claim: Claim
    monitor: RunMonitor
    storage: PredictionTable

    @classmethod
    def begin(
        cls, held: Claim, monitor: RunMonitor, *, prefix: str | None, spool_root: str | None
    ) -> "ScoringRun":
        def work(connection: Connection) -> "ScoringRun":
            run = record.published(connection, held.model)
            if prefix:
                if model := history.spelling(connection, prefix):
                    raise InputError(
                        f"{model}_predictions belongs to the model {model}. Pass another --name."
                    )
                views.check_free(connection, run.model, prefix)
            storage = PredictionTable.new(run.model, run.run_id, prefix, spool_root)
            held.start(connection, storage)
            fitted = from_json(figures.read_document(connection, run.run_id, "model"))
            return cls(run=run, model=fitted, claim=held, monitor=monitor, storage=storage)

        return held.lock.transact(work)

    @property
    def spool(self) -> Path:
        return self.storage.spool

    def stored(self) -> PredictionTable:
        """The published run's own rows."""
        return self.claim.lock.transact(lambda connection: record.storage_of(connection, self.run))

    def append(
        self, new: Scored | None, arrived: Scored | None, superseded: Sequence[int], executor: Executor
    ) -> pl.DataFrame | None:
        """Add rows to the published run, in one transaction. Returns its live metrics.

        `arrived` rows take the place of stored ones. `superseded` holds the numbers of stored rows to delete.
        """
        both = new + arrived if new and arrived else new or arrived
        storage, run_id, metrics = self.stored(), self.run.run_id, None

        def save(connection: Connection, errors: ErrorSums) -> pl.DataFrame | None:
            writer.delete(connection, storage, superseded)
            for scored in filter(None, (arrived, new)):
                writer.add(connection, storage, scored.parts, executor, replace=scored is arrived)
            # The stored rows are no longer those that the run read.
            history.amend(connection, run_id, fingerprint=None)
            total = self._metrics(_NEW_ROWS, live.add(connection, run_id, errors))
            figures.replace_live(connection, run_id, _NEW_ROWS, total)
            return total

        if both:
            with self.monitor.stage("write"):
                self.claim.lock.transact(partial(storage.widen, longest=both.tally.longest))
                metrics = self.claim.lock.transact(partial(save, errors=both.errors))
        self.monitor.disarm()
        self.claim.retire([self.storage])
        return metrics

    def publish(self, layout: Layout, scored: Scored, executor: Executor) -> pl.DataFrame | None:
        """Publish another table's rows in a view of their own. Returns their metrics."""
        method = f"table {self.storage.prefix}"
        metrics = self._metrics(method, scored.errors)
        with self.monitor.stage("write"):
            created = self.claim.lock.transact(lambda connection: self.storage.create(connection, layout))
            writer.fill(self.claim.database, created, scored.parts, executor)
        with self.monitor.stage("publish"):
            self.claim.publish(
                created, lambda connection: figures.replace_live(connection, self.run.run_id, method, metrics)
            )
            self.monitor.disarm()
            with tidying():
                self.claim.recover()
        return metrics

    def _metrics(self, method: str, errors: ErrorSums) -> pl.DataFrame | None:
        return metrics_table(errors, self.model, "live", method) if errors.rows else None
