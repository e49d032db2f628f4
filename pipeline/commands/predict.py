"""`pipeline predict`: scores new rows, or another table, with the published model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from pipeline.commands import arrivals
from pipeline.commands.context import RunContext, computing, run_context
from pipeline.dataset.rows import Dataset
from pipeline.dataset.sorting import sort
from pipeline.dataset.spool import Spool
from pipeline.errors import InputError
from pipeline.extract.scan import extract
from pipeline.extract.source import reflect
from pipeline.forecast.scoring import score_new
from pipeline.model.roles import roles_of
from pipeline.options.job import SCORING, Job, flag, read_options
from pipeline.prepare import keys, new_rows
from pipeline.results.layout import Layout
from pipeline.results.scoring_run import ScoringRun
from pipeline.score.assess import Scored
from pipeline.score.predictions import carried_field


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
    with (
        run_context(source_url, results_url, options.get("timeout"), create=False) as context,
        context.store.begin_scoring(
            name, context.monitor, prefix=prefix, spool_root=options.get("spool")
        ) as held,
    ):
        job = Job.of({"table": other, **options}) if other else replace(held.run.job, **options)
        with computing(held.spool, context.monitor, job) as spool:
            scorer = _Scorer(context=context, held=held, job=job, spool=spool)
            return scorer.other_table(prefix) if prefix else scorer.new_rows()


@dataclass(frozen=True, kw_only=True)
class _Scorer:
    context: RunContext
    held: ScoringRun
    job: Job
    spool: Spool

    def new_rows(self) -> Predicted:
        """Score the rows of the model's own source that have no prediction yet, or a new actual value."""
        monitor, run = self.context.monitor, self.held.run
        self.context.check_origin(run)
        write, table = self.held.stored()
        layout = table.layout
        with monitor.stage("extract"):
            found = arrivals.find(self.context, self.job, self.held.model, write, table, self.spool)
        with monitor.stage("score"):
            carried = [column.name for column in layout.columns]
            new, arrived = (
                self._score(rows, carried, layout.key) if rows.height else None
                for rows in (found.new, found.arrived)
            )
        live = self.held.append(new, arrived, found.superseded, self.spool.executor)
        both = new + arrived if new and arrived else new or arrived
        return replace(
            self._account(run.model, both, live), arrived=found.arrived.height, outdated=found.outdated
        )

    def other_table(self, prefix: str) -> Predicted:
        monitor, model, job = self.context.monitor, self.held.model, self.job
        fitted_job = self.held.run.job
        roles, time = roles_of(model), fitted_job.time
        with monitor.stage("extract"):
            source = reflect(self.context.source, job)
            given = source.columns.names(job.key)
            needed = new_rows.needed_columns(model, source.columns)
            axes = source.columns.names(
                [*roles.segments.by, time if time and source.columns.get(time) else None]
            )
            declared = keys.declared_key(given, source.unique)
            others = [column.name for column in source.columns if not declared and keys.may_identify(column)]
            rows = extract(source, source.columns.names([*needed, *axes, *declared, *others]), self.spool)
        if not rows.height:
            which = " that match --where" if job.where else ""
            raise InputError(f"{job.source_name} has no rows{which}.")
        with monitor.stage("score"):
            if fitted_job.every:
                new_rows.check_periods(rows, replace(fitted_job, date_format=job.date_format))
            key = keys.find_key(rows, given, source.unique, axes if time else (), roles.target)
            carried = keys.carried_columns(rows, key, axes, source.columns.names(roles.inputs))
            scored = self._score(rows, list(carried), len(key))
        columns = [rows.columns[name] for name in carried]
        layout = Layout.of(columns, key=len(key), longest=scored.tally.longest, numbered=False)
        return self._account(prefix, scored, self.held.publish(layout, scored, self.spool.executor))

    def _score(self, rows: Dataset, carried: list[str], key: int) -> Scored:
        model = self.held.model
        scored = score_new(new_rows.with_dates(model, rows, self.job.date_format), model, carried)
        by_key = [carried_field(i) for i in range(key)]
        return replace(scored, parts=sort(self.spool, scored.parts, by_key)) if key else scored

    def _account(self, prefix: str, scored: Scored | None, live: pl.DataFrame | None) -> Predicted:
        return Predicted(
            model=self.held.run.model,
            run_id=self.held.run.run_id,
            view=f"{prefix}_predictions",
            rows=scored.tally.rows if scored else 0,
            predicted=scored.tally.predicted if scored else 0,
            notes=dict(scored.tally.notes.most_common()) if scored else {},
            live=None if live is None else live.row(0, named=True),
            seconds=self.context.monitor.seconds,
        )
