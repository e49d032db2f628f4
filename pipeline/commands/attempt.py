"""A run as the results database sees it: begun, and then unchanged, rejected or published."""

from dataclasses import dataclass, replace
from typing import Any

import polars as pl
from sqlalchemy import Connection

from pipeline.commands.context import RunContext
from pipeline.commands.definition import RunRequest
from pipeline.dataset.spool import Spool
from pipeline.errors import Rejected
from pipeline.evaluate.analysis import Analysis, Setting
from pipeline.model.stored import to_json
from pipeline.options.job import Gate, Job
from pipeline.results import figures, history, record, views, writer
from pipeline.results.claim import Claim, tidying
from pipeline.results.figures import ResultTables
from pipeline.results.history import Run
from pipeline.results.layout import Layout
from pipeline.results.record import StoredRun
from pipeline.results.storage import PredictionTable


@dataclass(frozen=True)
class Outcome:
    """`run` is this run. `record` holds its results; if it is unchanged, the published run's."""

    run: Run
    record: StoredRun

    def check(self) -> None:
        if self.run.status == "rejected":
            raise Rejected(f"run {self.run.run_id} of {self.run.model} is not published: {self.run.error}")


def begin(request: RunRequest, context: RunContext, held: Claim, connection: Connection) -> "Attempt":
    views.check_free(connection, held.model, held.model)
    shown = record.shown(connection, held.model)
    last = shown or next(iter(history.latest(connection, held.model, 1, "published")), None)
    job, requested = request.resolve(last, ignores_case=context.source.is_sqlite)
    if last:
        for option in ("table", "query", "where"):
            request.check_same(last, f"--{option}", last.definition.get(option), getattr(job, option), option)
        request.check_same(last, "source database", last.origin or "its own", context.origin or "its own")
        job = replace(
            job, keep_runs=request.options.get("keep_runs") or history.keep_runs(connection, held.model)
        )
    run_id = history.begin(connection, held.model, job, requested, context.origin)
    storage = PredictionTable.new(held.model, run_id, held.model, job.spool)
    held.start(connection, storage)
    return Attempt(job, context, held, storage, shown, last)


@dataclass(frozen=True)
class Attempt:
    """`last` is the `shown` run, or the latest published one if its view is gone."""

    job: Job
    context: RunContext
    claim: Claim
    storage: PredictionTable
    shown: Run | None
    last: Run | None

    def conclude(self, setting: Setting, analysis: Analysis, facts: dict[str, Any], spool: Spool) -> Outcome:
        """`facts` are for the run's row in the history."""
        found, counts = _figures(self.storage.run_id, analysis), analysis.summary["rows"]
        facts |= {"rows_fitted": counts["fitted"], "summary": analysis.summary, "profile": analysis.profile}
        if failure := self._failed_gates(found):
            self.claim.lock.transact(found.write)
            ended = self._end("rejected", failure, facts)
        else:
            ended = self._publish(
                setting, analysis, found, facts | {"rows_predicted": counts["predicted"]}, spool
            )
        return Outcome(ended, StoredRun(ended, found))

    def leave_unchanged(self, shown: Run, facts: dict[str, Any]) -> Outcome:
        lock = self.claim.lock
        published = lock.transact(lambda connection: record.record_of(connection, shown))
        failure = self._failed_gates(published.figures)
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
        self, setting: Setting, analysis: Analysis, found: ResultTables, facts: dict[str, Any], spool: Spool
    ) -> Run:
        lock, monitor, run_id = self.claim.lock, self.context.monitor, self.storage.run_id

        def save(connection: Connection) -> None:
            found.write(connection)
            figures.write_document(connection, run_id, "model", to_json(analysis.model))
            history.amend(connection, run_id, **facts, seconds=monitor.seconds)

        with monitor.stage("write"):
            storage = lock.transact(
                lambda connection: self.storage.create(connection, _layout(setting, analysis))
            )
            writer.fill(self.context.results, storage, analysis.parts, spool.executor)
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
            history.end(
                connection, self.storage.run_id, status, error, **facts, seconds=self.context.monitor.seconds
            )
            return self._read(connection)

        ended = self.claim.lock.transact(work)
        self.claim.retire([self.storage])
        return ended

    def _read(self, connection: Connection) -> Run:
        found = history.get(connection, self.storage.run_id)
        assert found
        return found

    def _failed_gates(self, found: ResultTables) -> str | None:
        failures = {text: Gate.parse(text).failure(found.test) for text in self.job.require}
        return " ".join(f'"{text}" fails: {why}.' for text, why in failures.items() if why) or None


def _figures(run_id: int, analysis: Analysis) -> ResultTables:
    costs = pl.DataFrame(analysis.costs, {"iteration": pl.Int64, "cost": pl.Float64}, orient="row")
    return ResultTables.of(run_id, analysis.metrics, analysis.coefficients, analysis.diagnostics, costs)


def _layout(setting: Setting, analysis: Analysis) -> Layout:
    planned, job = setting.plan, setting.plan.job
    columns = [planned.rows.columns[name] for name in planned.carried]
    # A period's segment may be NULL. A forecast has no other key than segment and time, and spells a text
    # date in its own way.
    numbered = bool(job.every and job.by)
    if job.horizon and job.time:
        numbered |= (
            set(job.key) != {*job.by, job.time} or planned.rows.columns[job.time].sql_type == "VARCHAR"
        )
    return Layout.of(columns, len(job.key), analysis.tally.longest, analysis.model.is_log, numbered)
