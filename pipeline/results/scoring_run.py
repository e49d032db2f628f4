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
from pipeline.forecast.model import AnyModel
from pipeline.forecast.stored import from_json
from pipeline.monitor import RunMonitor
from pipeline.results import figures, history, live, record
from pipeline.results.claim import Claim, tidying
from pipeline.results.history import Run
from pipeline.results.layout import Layout
from pipeline.results.rows import tables, writer
from pipeline.results.rows.storage import LastingTable, Write
from pipeline.results.views import Views
from pipeline.score.assess import Scored
from pipeline.score.error_sums import ErrorSums

_NEW_ROWS = "new rows"


@dataclass(frozen=True, kw_only=True)
class ScoringRun:
    """`run` is the published run, and `model` its model."""

    run: Run
    model: AnyModel
    claim: Claim
    monitor: RunMonitor
    write: Write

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
                Views(connection, model=run.model, prefix=prefix).check_free()
            write = Write.new(model=run.model, run_id=run.run_id, prefix=prefix, spool_root=spool_root)
            held.start(connection, write)
            fitted = from_json(figures.read_document(connection, run.run_id, "model"))
            return cls(run=run, model=fitted, claim=held, monitor=monitor, write=write)

        return held.lock.transact(work)

    @property
    def spool(self) -> Path:
        return self.write.spool

    def stored(self) -> tuple[Write, LastingTable]:
        """Where the published run's own rows are."""
        write = self.claim.lock.transact(partial(record.write_of, run=self.run))
        return write, self.claim.lock.transact(write.table)

    def append(
        self, new: Scored | None, arrived: Scored | None, superseded: Sequence[int], executor: Executor
    ) -> pl.DataFrame | None:
        """Add rows to the published run, in one transaction. Returns its live metrics.

        `arrived` rows take the place of stored ones. `superseded` holds the numbers of stored rows to delete.
        """
        both = new + arrived if new and arrived else new or arrived
        published, table = self.stored()
        run_id, metrics = self.run.run_id, None

        def save(connection: Connection, errors: ErrorSums) -> pl.DataFrame | None:
            destination = writer.Destination.slot_of(published, table)
            writer.delete_numbered(connection, published, table, superseded)
            for scored in filter(None, (arrived, new)):
                writer.append(connection, destination, scored.parts, executor, replace=scored is arrived)
            # The stored rows are no longer those that the run read.
            history.amend(connection, run_id, fingerprint=None)
            total = self._metrics(_NEW_ROWS, live.add(connection, run_id, errors))
            figures.replace_live(connection, run_id, _NEW_ROWS, total)
            return total

        if both:
            with self.monitor.stage("write"):
                self.claim.lock.transact(partial(tables.widen, table, both.tally.longest))
                metrics = self.claim.lock.transact(partial(save, errors=both.errors))
        with tidying():
            self.claim.lock.transact(self.write.forget)
        self.monitor.disarm()
        return metrics

    def publish(self, layout: Layout, scored: Scored, executor: Executor) -> pl.DataFrame | None:
        """Publish another table's rows in a view of their own. Returns their metrics."""
        lock, method = self.claim.lock, f"table {self.write.prefix}"
        metrics = self._metrics(method, scored.errors)
        with self.monitor.stage("write"):
            table = tables.table_for(lock, self.write, "predictions", layout, scored.tally.longest)
            write = lock.transact(partial(self.write.given_slot, table=table))
            writer.overwrite_slot(lock, write, table, scored.parts, executor)
        with self.monitor.stage("publish"):
            self.claim.publish(
                write, lambda connection: figures.replace_live(connection, write.run_id, method, metrics)
            )
        with tidying():
            self.claim.empty_spare_slots()
        self.monitor.disarm()
        return metrics

    def _metrics(self, method: str, errors: ErrorSums) -> pl.DataFrame | None:
        return metrics_table(errors, self.model.centres, "live", method) if errors.rows else None
