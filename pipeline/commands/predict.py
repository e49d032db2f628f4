"""`pipeline predict`: scores new rows, or another table, with the published model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import polars as pl
from sqlalchemy import Connection

from pipeline.commands import arrivals
from pipeline.commands.context import RunContext, computing, run_context
from pipeline.dataset.rows import Dataset
from pipeline.dataset.sorting import sort
from pipeline.dataset.spool import Spool
from pipeline.errors import InputError
from pipeline.evaluate.metrics import metrics_table
from pipeline.extract.scan import extract
from pipeline.extract.source import reflect
from pipeline.model.model import Model
from pipeline.options.job import SCORING, Job, flag, read_options
from pipeline.prepare import keys, new_rows
from pipeline.results import figures, history, record, views, writer
from pipeline.results import live as live_sums
from pipeline.results.claim import Claim, claim, tidying
from pipeline.results.history import Run
from pipeline.results.layout import Layout
from pipeline.results.storage import PredictionTable
from pipeline.score.assess import Scored, score_new
from pipeline.score.error_sums import ErrorSums
from pipeline.score.predictions import carried_field

_NEW_ROWS = "new rows"


@dataclass(frozen=True)
class Predicted:
    """`rows` were written to `view`, and `predicted` of them have a value. `live` is the overall metrics.

    Of the rows, `arrived` had been stored without their actual value. `outdated` stored rows have changed in
    the source, or left it.
    """

    model: str
    run_id: int
    view: str
    rows: int
    predicted: int
    notes: dict[str, int]
    live: dict[str, Any] | None
    seconds: dict[str, float]
    arrived: int = 0
    outdated: int = 0


def predict(
    name: str, other: str | None, given: Mapping[str, Any], source_url: str, results_url: str
) -> Predicted:
    options = read_options(given)
    for option in options:
        if option not in SCORING:
            raise InputError(f"{flag(option)} is not an option of predict.")
        if option in ("name", "key", "where") and not other:
            raise InputError(f"{flag(option)} needs --from. Without it, the model's own source is scored.")
    if other is not None and not other.strip():
        raise InputError("--from is empty.")
    prefix = options.get("name", other)
    views.check_prefix(prefix or "")
    with run_context(source_url, results_url, options.get("timeout"), create=False) as context:
        name = record.reading(context.results, lambda connection: record.known_model(connection, name))
        with claim(context.results, name, context.monitor, prefix or name) as held:
            run = held.lock.transact(lambda connection: record.published(connection, name))
            job = Job.of({"table": other, **options}) if other else replace(run.job, **options)
            storage = PredictionTable.new(name, run.run_id, prefix, job.spool)
            model = held.lock.transact(lambda connection: _begin(connection, held, run, storage))
            with computing(storage.spool, context.monitor, job) as spool:
                scorer = _Scorer(context, held, run, model, job, spool)
                return scorer.other_table(storage) if other else scorer.new_rows(storage)


def _begin(connection: Connection, held: Claim, run: Run, storage: PredictionTable) -> Model:
    if storage.prefix:
        if model := history.spelling(connection, storage.prefix):
            raise InputError(f"{model}_predictions belongs to the model {model}. Pass another --name.")
        views.check_free(connection, run.model, storage.prefix)
    held.start(connection, storage)
    return record.model_of(connection, run)


@dataclass(frozen=True)
class _Scorer:
    context: RunContext
    claim: Claim
    run: Run
    model: Model
    job: Job
    spool: Spool

    def new_rows(self, work: PredictionTable) -> Predicted:
        monitor, lock, run_id = self.context.monitor, self.claim.lock, self.run.run_id
        self.context.check_origin(self.run)
        storage = lock.transact(lambda connection: record.storage_of(connection, self.run))
        layout = storage.layout
        assert layout
        with monitor.stage("extract"):
            found = arrivals.find(self.context, self.job, self.model, storage, self.spool)
        with monitor.stage("score"):
            carried = [column.name for column in layout.columns]
            new, arrived = (
                self._score(rows, carried, layout.key) if rows.height else None
                for rows in (found.new, found.arrived)
            )
        both = new + arrived if new and arrived else new or arrived

        def save(connection: Connection, errors: ErrorSums) -> pl.DataFrame | None:
            writer.delete(connection, storage, found.superseded)
            for scored in filter(None, (arrived, new)):
                writer.add(connection, storage, scored.parts, self.spool.executor, replace=scored is arrived)
            # The stored rows are no longer those that the run read.
            history.amend(connection, run_id, fingerprint=None)
            return self._record_live(connection, _NEW_ROWS, live_sums.add(connection, run_id, errors))

        live = None
        if both:
            with monitor.stage("write"):
                lock.transact(partial(storage.widen, longest=both.tally.longest))
                live = lock.transact(partial(save, errors=both.errors))
        monitor.disarm()
        self.claim.retire([work])
        return replace(
            self._account(storage, both, live), arrived=found.arrived.height, outdated=found.outdated
        )

    def other_table(self, storage: PredictionTable) -> Predicted:
        monitor, lock, model, job = self.context.monitor, self.claim.lock, self.model, self.job
        formula, time = model.encoder.design.formula, self.run.job.time
        with monitor.stage("extract"):
            source = reflect(self.context.source, job)
            given = source.columns.names(job.key)
            needed = new_rows.needed_columns(model, source.columns)
            axes = source.columns.names(
                [*model.encoder.segments.by, time if time and source.columns.get(time) else None]
            )
            declared = keys.declared_key(given, source.unique)
            others = [column.name for column in source.columns if not declared and keys.may_identify(column)]
            rows = extract(source, source.columns.names([*needed, *axes, *declared, *others]), self.spool)
        if not rows.height:
            raise InputError(f"{job.source_name} has no rows{' that match --where' * bool(job.where)}.")
        with monitor.stage("score"):
            if self.run.job.every:
                new_rows.check_periods(rows, replace(self.run.job, date_format=job.date_format))
            key = keys.find_key(rows, given, source.unique, axes if time else (), formula.target.column)
            carried = keys.carried_columns(rows, key, axes, source.columns.names(formula.inputs))
            scored = self._score(rows, list(carried), len(key))
        columns = [rows.columns[name] for name in carried]
        layout = Layout.of(columns, len(key), scored.tally.longest, model.is_log, numbered=False)
        with monitor.stage("write"):
            created = lock.transact(lambda connection: storage.create(connection, layout))
            writer.fill(self.context.results, created, scored.parts, self.spool.executor)
        with monitor.stage("publish"):
            method = f"table {storage.prefix}"
            self.claim.publish(
                created, lambda connection: self._record_live(connection, method, scored.errors)
            )
            monitor.disarm()
            with tidying():
                self.claim.recover()
        return self._account(storage, scored, self._live(method, scored.errors))

    def _score(self, rows: Dataset, carried: list[str], key: int) -> Scored:
        scored = score_new(new_rows.with_dates(self.model, rows, self.job.date_format), self.model, carried)
        by_key = [carried_field(i) for i in range(key)]
        return replace(scored, parts=sort(self.spool, scored.parts, by_key)) if key else scored

    def _live(self, method: str, errors: ErrorSums) -> pl.DataFrame | None:
        return metrics_table(errors, self.model, "live", method) if errors.rows else None

    def _record_live(self, connection: Connection, method: str, errors: ErrorSums) -> pl.DataFrame | None:
        table = self._live(method, errors)
        figures.replace_live(connection, self.run.run_id, method, table)
        return table

    def _account(
        self, storage: PredictionTable, scored: Scored | None, live: pl.DataFrame | None
    ) -> Predicted:
        return Predicted(
            self.run.model,
            self.run.run_id,
            f"{storage.prefix}_predictions",
            scored.tally.rows if scored else 0,
            scored.tally.predicted if scored else 0,
            dict(scored.tally.notes.most_common()) if scored else {},
            None if live is None else live.row(0, named=True),
            self.context.monitor.seconds,
        )
