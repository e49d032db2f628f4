"""A run as the results database sees it: begun, and then unchanged, rejected or published."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl
from sqlalchemy import Connection

from pipeline.errors import Rejected
from pipeline.evaluate.evaluation import Evaluation
from pipeline.model.model import Model
from pipeline.model.stored import to_json
from pipeline.monitor import RunMonitor
from pipeline.options.gates import failed_gates
from pipeline.options.job import Job
from pipeline.options.request import PreviousRun, RunRequest
from pipeline.prepare.plan import Plan
from pipeline.results import figures, history, record, views, writer
from pipeline.results.claim import Claim, tidying
from pipeline.results.figures import ResultTables
from pipeline.results.history import Run
from pipeline.results.layout import Layout
from pipeline.results.record import StoredRun
from pipeline.results.storage import PredictionTable
from pipeline.score.predictions import Predictions


@dataclass(frozen=True)
class Outcome:
    """`run` is this run. `record` holds its results; if it is unchanged, the published run's."""

    run: Run
    record: StoredRun

    def check(self) -> None:
        if self.run.status == "rejected":
            raise Rejected(f"run {self.run.run_id} of {self.run.model} is not published: {self.run.error}")


@dataclass(frozen=True, kw_only=True)
class ActiveRun:
    """`last` is the `shown` run, or the latest published one if its view is gone."""

    job: Job
    monitor: RunMonitor
    claim: Claim
    storage: PredictionTable
    shown: Run | None
    last: Run | None

    @classmethod
    def begin(
        cls, held: Claim, request: RunRequest, monitor: RunMonitor, *, origin: str, ignores_case: bool
    ) -> "ActiveRun":
        def work(connection: Connection) -> "ActiveRun":
            views.check_free(connection, held.model, held.model)
            shown = record.shown(connection, held.model)
            last = shown or next(iter(history.latest(connection, held.model, 1, "published")), None)
            previous = None
            if last:
                previous = PreviousRun(
                    run_id=last.run_id, model=last.model, requested=last.requested, job=last.job
                )
            job, requested = request.resolve(previous, ignores_case=ignores_case)
            if last:
                for option in ("table", "query", "where"):
                    request.check_same(
                        last.model, f"--{option}", last.definition.get(option), getattr(job, option), option
                    )
                request.check_same(
                    last.model, "source database", last.origin or "its own", origin or "its own"
                )
                job = replace(
                    job,
                    keep_runs=request.options.get("keep_runs") or history.keep_runs(connection, held.model),
                )
            run_id = history.begin(connection, held.model, job, requested, origin)
            storage = PredictionTable.new(held.model, run_id, held.model, job.spool)
            held.start(connection, storage)
            return cls(job=job, monitor=monitor, claim=held, storage=storage, shown=shown, last=last)

        return held.lock.transact(work)

    @property
    def spool(self) -> Path:
        return self.storage.spool

    def is_unchanged(self, plan: Plan) -> bool:
        return bool(self.shown and self.shown.fingerprint == plan.fingerprint and not self.job.force)

    def publish_if(
        self,
        gates: tuple[str, ...],
        plan: Plan,
        model: Model,
        predictions: Predictions,
        evaluation: Evaluation,
    ) -> Outcome:
        found, counts = _figures(self.storage.run_id, evaluation), evaluation.summary.rows
        facts = _facts(plan) | {
            "rows_fitted": counts.fitted,
            "summary": evaluation.summary.to_document(),
            "profile": evaluation.profile,
        }
        if failure := failed_gates(gates, found.test):
            self.claim.lock.transact(found.write)
            ended = self._end("rejected", failure, facts)
        else:
            ended = self._publish(
                plan, model, predictions, found, facts | {"rows_predicted": counts.predicted}
            )
        return Outcome(ended, StoredRun(ended, found))

    def keep(self, plan: Plan) -> Outcome:
        """End the run as unchanged: the published one stands."""
        shown, facts = self.shown, _facts(plan)
        assert shown
        lock = self.claim.lock
        published = lock.transact(lambda connection: record.record_of(connection, shown))
        failure = failed_gates(self.job.require, published.figures.test)
        ended = self._end("rejected" if failure else "unchanged", failure, facts)
        if not failure:
            lock.transact(lambda connection: views.complete(connection, shown.model))
            # The options may have been put another way, and the next run compares its own with them.
            lock.transact(
                lambda connection: history.amend(connection, shown.run_id, requested=ended.requested)
            )
            self.claim.prune(shown.run_id, self.job.keep_runs)
        return Outcome(ended, published)

    def _publish(
        self, plan: Plan, model: Model, predictions: Predictions, found: ResultTables, facts: dict[str, Any]
    ) -> Run:
        lock, monitor, run_id = self.claim.lock, self.monitor, self.storage.run_id

        def save(connection: Connection) -> None:
            found.write(connection)
            figures.write_document(connection, run_id, "model", to_json(model))
            history.amend(connection, run_id, **facts, seconds=monitor.seconds)

        with monitor.stage("write"):
            storage = lock.transact(
                lambda connection: self.storage.create(connection, _layout(plan, predictions))
            )
            writer.fill(self.claim.database, storage, predictions.parts, plan.rows.spool.executor)
            lock.transact(save)
        with monitor.stage("publish"):
            running = lock.transact(self._read)
            self.claim.publish(storage)
            monitor.disarm()
            self.claim.prune(run_id, self.job.keep_runs)
        with tidying():
            lock.transact(lambda connection: history.amend(connection, run_id, seconds=monitor.seconds))
            return lock.transact(self._read)
        return replace(running, status="published", seconds=monitor.seconds)

    def _end(self, status: str, error: str | None, facts: dict[str, Any]) -> Run:
        def work(connection: Connection) -> Run:
            history.end(connection, self.storage.run_id, status, error, **facts, seconds=self.monitor.seconds)
            return self._read(connection)

        ended = self.claim.lock.transact(work)
        self.claim.retire([self.storage])
        return ended

    def _read(self, connection: Connection) -> Run:
        found = history.get(connection, self.storage.run_id)
        assert found
        return found


def _facts(plan: Plan) -> dict[str, Any]:
    """For the run's row in the history."""
    return {"definition": plan.definition, "fingerprint": plan.fingerprint, "rows_read": plan.source.height}


def _figures(run_id: int, evaluation: Evaluation) -> ResultTables:
    costs = pl.DataFrame(evaluation.costs, {"iteration": pl.Int64, "cost": pl.Float64}, orient="row")
    return ResultTables.of(run_id, evaluation.metrics, evaluation.coefficients, evaluation.diagnostics, costs)


def _layout(plan: Plan, predictions: Predictions) -> Layout:
    columns, by = [plan.rows.columns[name] for name in plan.carried], plan.segments.by
    # A period's segment may be NULL. A forecast has no other key than segment and time, and spells a text
    # date in its own way.
    numbered = bool(plan.every and by)
    if plan.horizon and plan.time:
        numbered |= set(plan.key) != {*by, plan.time} or plan.rows.columns[plan.time].sql_type == "VARCHAR"
    return Layout.of(columns, key=len(plan.key), longest=predictions.tally.longest, numbered=numbered)
