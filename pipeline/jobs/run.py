"""`pipeline run`: extract, fit, judge, write, publish."""

from dataclasses import dataclass, replace
from typing import Any

import polars as pl
from sqlalchemy import Connection

from pipeline.data.spool import Spool
from pipeline.errors import InputError, Rejected
from pipeline.extract.scan import extract
from pipeline.extract.source import reflect
from pipeline.fit.analysis import Analysis, Setting, analyse, settle
from pipeline.fit.plan import plan, request
from pipeline.jobs.definition import Order
from pipeline.jobs.workplace import Workplace, computing, workplace
from pipeline.model.stored import to_json
from pipeline.results import figures, history, record, views, writer
from pipeline.results.claim import Claim, claim, tidying
from pipeline.results.figures import Figures
from pipeline.results.history import Run
from pipeline.results.layout import Layout
from pipeline.results.record import Record
from pipeline.results.storage import Storage
from pipeline.spec import Gate, Job


@dataclass(frozen=True)
class Outcome:
    """`run` is this run. `record` holds its results; if it is unchanged, the published run's."""

    run: Run
    record: Record

    def check(self) -> None:
        if self.run.status == "rejected":
            raise Rejected(f"run {self.run.run_id} of {self.run.model} is not published: {self.run.error}")


def run(order: Order, source_url: str, results_url: str) -> Outcome:
    views.check_prefix(order.name)
    with (
        workplace(source_url, results_url, order.options.get("timeout")) as place,
        claim(place.results, order.name, place.watch) as held,
    ):
        attempt = held.lock.transact(lambda connection: _begin(connection, order, place, held))
        with computing(attempt.storage.spool, place.watch, attempt.job) as spool:
            return attempt.carry_out(order, spool)


def _begin(connection: Connection, order: Order, place: Workplace, held: Claim) -> "_Attempt":
    views.check_free(connection, held.model, held.model)
    shown = record.shown(connection, held.model)
    last = shown or next(iter(history.latest(connection, held.model, 1, "published")), None)
    job, requested = order.resolve(last, ignores_case=place.source.is_sqlite)
    if last:
        for option in ("table", "query", "where"):
            order.check_same(last, f"--{option}", last.definition.get(option), getattr(job, option), option)
        order.check_same(last, "source database", last.origin or "its own", place.origin or "its own")
        job = replace(
            job, keep_runs=order.options.get("keep_runs") or history.keep_runs(connection, held.model)
        )
    run_id = history.begin(connection, held.model, job, requested, place.origin)
    storage = Storage.new(held.model, run_id, held.model, job.spool)
    held.start(connection, storage)
    return _Attempt(job, place, held, storage, shown, last)


@dataclass(frozen=True)
class _Attempt:
    """`last` is the `shown` run, or the latest published one if its view is gone."""

    job: Job
    place: Workplace
    claim: Claim
    storage: Storage
    shown: Run | None
    last: Run | None

    def carry_out(self, order: Order, spool: Spool) -> Outcome:
        job, last, stage = self.job, self.last, self.place.watch.stage
        with stage("extract"):
            source = reflect(self.place.source, job)
            asked = request(job, source.columns, source.unique)
            if last:
                order.check_same(
                    last, "target", last.summary["target"], asked.outline.target, "target", "formula"
                )
            rows = extract(source, asked.wanted, spool)
        with stage("profile"):
            planned = plan(asked, rows)
            setting = settle(planned)
            definition = setting.definition.definition()
            fingerprint = planned.fingerprint(definition)
        facts = {"definition": definition, "fingerprint": fingerprint, "rows_read": rows.height}
        if self.shown and self.shown.fingerprint == fingerprint and not job.force:
            return self._leave_unchanged(self.shown, facts)
        with stage("fit"):
            analysis = analyse(setting, last.profile if last else {})
        if last and last.summary["formula"] == analysis.summary["formula"] and not job.force:
            _check_types(last, analysis)
        if last and last.summary["formula"] == job.formula and not job.features:
            analysis.summary["left_out"] = last.summary["left_out"]
        found, counts = _figures(self.storage.run_id, analysis), analysis.summary["rows"]
        facts |= {"rows_fitted": counts["fitted"], "summary": analysis.summary, "profile": analysis.profile}
        if failure := self._failed_gates(found):
            self.claim.lock.transact(found.write)
            ended = self._end("rejected", failure, facts)
        else:
            ended = self._publish(
                setting, analysis, found, facts | {"rows_predicted": counts["predicted"]}, spool
            )
        return Outcome(ended, Record(ended, found))

    def _leave_unchanged(self, shown: Run, facts: dict[str, Any]) -> Outcome:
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
        self, setting: Setting, analysis: Analysis, found: Figures, facts: dict[str, Any], spool: Spool
    ) -> Run:
        lock, watch, run_id = self.claim.lock, self.place.watch, self.storage.run_id

        def save(connection: Connection) -> None:
            found.write(connection)
            figures.write_document(connection, run_id, "model", to_json(analysis.model))
            history.amend(connection, run_id, **facts, seconds=watch.seconds)

        with watch.stage("write"):
            storage = lock.transact(
                lambda connection: self.storage.create(connection, _layout(setting, analysis))
            )
            writer.fill(self.place.results, storage, analysis.parts, spool.executor)
            lock.transact(save)
        with watch.stage("publish"):
            running = lock.transact(self._read)
            self.claim.publish(storage)
            watch.disarm()
            self.claim.prune(run_id, self.job.keep_runs)
        with tidying():
            lock.transact(lambda connection: history.amend(connection, run_id, seconds=watch.seconds))
            return lock.transact(self._read)
        return replace(running, status="published", seconds=watch.seconds)

    def _end(self, status: str, error: str | None, facts: dict[str, Any]) -> Run:
        def work(connection: Connection) -> Run:
            history.end(
                connection, self.storage.run_id, status, error, **facts, seconds=self.place.watch.seconds
            )
            return self._read(connection)

        ended = self.claim.lock.transact(work)
        self.claim.retire([self.storage])
        return ended

    def _read(self, connection: Connection) -> Run:
        found = history.get(connection, self.storage.run_id)
        assert found
        return found

    def _failed_gates(self, found: Figures) -> str | None:
        failures = {text: Gate.parse(text).failure(found.test) for text in self.job.require}
        return " ".join(f'"{text}" fails: {why}.' for text, why in failures.items() if why) or None


def _check_types(last: Run, analysis: Analysis) -> None:
    """A number that has become text would be fitted, without a word, as a level for each value."""
    for column, now in analysis.profile.items():
        if now.keys() != last.profile.get(column, now).keys():
            kinds = ("numbers", "categories") if "levels" in now else ("categories", "numbers")
            raise InputError(
                f"{column} held {kinds[0]} in run {last.run_id}, and now holds {kinds[1]}. "
                "Correct its type, or pass --force to fit it as it is."
            )


def _figures(run_id: int, analysis: Analysis) -> Figures:
    costs = pl.DataFrame(analysis.costs, {"iteration": pl.Int64, "cost": pl.Float64}, orient="row")
    return Figures.of(run_id, analysis.metrics, analysis.coefficients, analysis.diagnostics, costs)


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
