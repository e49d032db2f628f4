"""A run as the results database sees it: begun, and then unchanged, rejected or published."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import orjson
import polars as pl
from sqlalchemy import Connection

from pipeline.dataset.spool import Part
from pipeline.errors import Rejected
from pipeline.evaluate.evaluation import Evaluation
from pipeline.forecast.model import AnyModel
from pipeline.forecast.stored import to_json
from pipeline.monitor import RunMonitor
from pipeline.options.gates import failed_gates
from pipeline.options.job import Job
from pipeline.options.request import PreviousRun, RunRequest
from pipeline.prepare.plan import Plan
from pipeline.results import figures, history, record
from pipeline.results.claim import Claim, tidying
from pipeline.results.figures import ResultTables
from pipeline.results.history import Run
from pipeline.results.layout import Layout
from pipeline.results.record import StoredRun
from pipeline.results.rows import forecasts, tables, writer
from pipeline.results.rows.storage import Write
from pipeline.results.views import Views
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
    """`last` is the `shown` run, or the latest published one if its rows are gone. `job` inherits from it."""

    job: Job
    shown: Run | None
    last: Run | None
    monitor: RunMonitor
    claim: Claim
    write: Write

    @classmethod
    def begin(
        cls, held: Claim, request: RunRequest, monitor: RunMonitor, *, origin: str, ignores_case: bool
    ) -> "ActiveRun":
        model = held.model

        def work(connection: Connection) -> ActiveRun:
            Views(connection, model=model, prefix=model).check_free()
            shown = record.shown(connection, model)
            last = shown or next(iter(history.latest(connection, model, 1, "published")), None)
            job, requested = request.resolve(_as_previous(last) if last else None, ignores_case=ignores_case)
            if last:
                _check_same_source(request, last, job, origin)
                job = replace(
                    job, keep_runs=request.options.get("keep_runs") or history.keep_runs(connection, model)
                )
            run_id = history.begin(connection, model, job, requested, origin)
            write = Write.new(model=model, run_id=run_id, prefix=model, spool_root=job.spool)
            held.start(connection, write)
            return cls(job=job, shown=shown, last=last, monitor=monitor, claim=held, write=write)

        return held.lock.transact(work)

    @property
    def spool(self) -> Path:
        return self.write.spool

    def is_unchanged(self, plan: Plan) -> bool:
        return bool(self.shown and not self.job.force and self.shown.fingerprint == plan.fingerprint)

    def keep(self, plan: Plan) -> Outcome:
        """End the run as unchanged: the published one stands."""
        last, transact = self.last, self.claim.lock.transact
        assert last
        published = transact(partial(record.record_of, run=last))
        if failure := failed_gates(self.job.require, published.figures.test):
            return Outcome(self._end("rejected", failure, _facts(plan)), published)
        transact(lambda connection: Views(connection, model=last.model, prefix=last.model).complete())
        ended = self._end("unchanged", None, _facts(plan))
        with tidying():
            # The options may have been put another way, and the next run compares its own with them.
            transact(lambda connection: history.amend(connection, last.run_id, requested=ended.requested))
            self.claim.prune(last.run_id, self.job.keep_runs)
        self.monitor.disarm()
        return Outcome(ended, published)

    def publish_if(
        self,
        gates: tuple[str, ...],
        plan: Plan,
        model: AnyModel,
        predictions: Predictions,
        evaluation: Evaluation,
    ) -> Outcome:
        """Publish the run if its test metrics pass the gates, and otherwise reject it."""
        found = ResultTables.of(self.write.run_id, evaluation)
        facts = _facts(plan) | {
            "rows_fitted": evaluation.summary.rows.fitted,
            "summary": evaluation.summary.to_document(),
            "profile": evaluation.profile,
        }
        documents = {name: orjson.dumps(document).decode() for name, document in evaluation.documents.items()}
        if failure := failed_gates(gates, found.test):
            self.claim.lock.transact(found.write)
            ended = self._end("rejected", failure, facts)
        else:
            facts["rows_predicted"] = evaluation.summary.rows.predicted
            ended = self._publish(plan, predictions, found, documents | {"model": to_json(model)}, facts)
        return Outcome(ended, StoredRun(ended, found, orjson.loads(documents.get("effects", "{}"))))

    def _publish(
        self,
        plan: Plan,
        predictions: Predictions,
        found: ResultTables,
        documents: dict[str, str],
        facts: dict[str, Any],
    ) -> Run:
        transact, monitor, run_id = self.claim.lock.transact, self.monitor, self.write.run_id

        def save(connection: Connection) -> Run:
            found.write(connection)
            for name, text in documents.items():
                figures.write_document(connection, run_id, name, text)
            return self._amended(connection, **facts)

        with monitor.stage("write"):
            layout, longest = _layout(plan, predictions), predictions.tally.longest
            table = tables.table_for(self.claim.lock, self.write, "predictions", layout, longest)
            write = transact(partial(self.write.given_slot, table=table))
            writer.overwrite_slot(
                self.claim.lock, write, table, _kept_rows(plan, predictions), plan.rows.spool.executor
            )
            show_forecasts = self._write_forecasts(plan, predictions)
            saved = transact(save)
        with monitor.stage("publish"):
            self.claim.publish(write, show_forecasts)
        ended = replace(saved, status="published", seconds=monitor.seconds)
        with tidying():
            ended = transact(self._amended)
            self.claim.prune(run_id, self.job.keep_runs)
        monitor.disarm()
        return ended

    def _write_forecasts(self, plan: Plan, predictions: Predictions) -> Callable[[Connection], None]:
        """No view shows them until the run is published. Returns what is left to do in that transaction."""
        lock, made = self.claim.lock, forecasts.Forecasts.of(plan, predictions)
        if not made:
            return lambda _: None
        table = tables.table_for(lock, self.write, "forecasts", made.layout, made.longest)
        constants = {"run_id": self.write.run_id, "origin": made.origin}
        destination = writer.Destination(table=table, values=forecasts.VALUES, constants=constants)
        writer.fill(lock.database, self.write, destination, made.parts, plan.rows.spool.executor)
        since = lock.transact(partial(made.earliest_origin, table=table))
        actuals = [] if since is None else made.actuals_after(since)

        def show(connection: Connection) -> None:
            forecasts.record_actuals(connection, table, actuals)
            if table.state != "shown":
                table.marked(connection, "next")

        return show

    def _end(self, status: str, error: str | None, facts: dict[str, Any]) -> Run:
        """Without publishing."""

        def work(connection: Connection) -> Run:
            history.end(connection, self.write.run_id, status, error)
            self.write.forget(connection)
            return self._amended(connection, **facts)

        return self.claim.lock.transact(work)

    def _amended(self, connection: Connection, **facts: Any) -> Run:
        """The run's row in the history, once it has these facts and the time spent so far."""
        history.amend(connection, self.write.run_id, **facts, seconds=self.monitor.seconds)
        found = history.get(connection, self.write.run_id)
        assert found
        return found


def _as_previous(run: Run) -> PreviousRun:
    return PreviousRun(run_id=run.run_id, model=run.model, requested=run.requested, job=run.job)


def _check_same_source(request: RunRequest, last: Run, job: Job, origin: str) -> None:
    for option in ("table", "query", "where"):
        request.check_same(
            last.model, f"--{option}", last.definition.get(option), getattr(job, option), option
        )
    request.check_same(last.model, "source database", last.origin or "its own", origin or "its own")


def _facts(plan: Plan) -> dict[str, Any]:
    """For the run's row in the history."""
    return {"definition": plan.definition, "fingerprint": plan.fingerprint, "rows_read": plan.source.height}


def _kept_rows(plan: Plan, predictions: Predictions) -> list[Part]:
    if plan.store == "all":
        return predictions.parts
    folder = plan.rows.spool.folder

    def without_actual(part: Part) -> Part:
        return Part.write(folder, part.read().filter(pl.col("actual").is_null()))

    return plan.rows.spool.executor.each(without_actual, predictions.parts)


def _layout(plan: Plan, predictions: Predictions) -> Layout:
    columns, by = [plan.rows.columns[name] for name in plan.carried], plan.segments.by
    # A period's segment may be NULL. A forecast has no other key than segment and time, and spells a text
    # date in its own way.
    numbered = bool(plan.every and by)
    if plan.horizon and plan.time:
        numbered |= set(plan.key) != {*by, plan.time} or plan.rows.columns[plan.time].sql_type == "VARCHAR"
    return Layout.of(columns, key=len(plan.key), longest=predictions.tally.longest, numbered=numbered)
