"""Makes the plan: settles the dates, the key, the features, the periods and the test's rows."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from pipeline.dataset import dates
from pipeline.dataset.rows import Dataset
from pipeline.errors import InputError
from pipeline.formula.binding import bind, compose, expand_dot
from pipeline.model.spec import ModelSpec
from pipeline.options.job import OPTIONS, Job, flag
from pipeline.prepare import defaults, split
from pipeline.prepare.keys import Key, carried_columns, find_key
from pipeline.prepare.plan import Plan
from pipeline.prepare.profile import date_formats, holds_dates, settle_dates
from pipeline.prepare.segments import find_segments
from pipeline.prepare.series.cleaning import clean_series
from pipeline.prepare.series.future import split_future
from pipeline.prepare.source_plan import SourcePlan, check_known
from pipeline.prepare.timeline import Timeline

# A smaller table gets the plain model, unless --search asks for more.
FEWEST_ROWS_TO_CHOOSE = 100
# The share of the rows that takes no part in choosing terms, and so can test the choice.
SEARCH_HOLDOUT = 0.2
_FORMULA_OPTIONS = ("search", "weights", "missing", "solver", "ridge", "std_errors", "interval")


def prepare(asked: SourcePlan, rows: Dataset, date_formats_before: Mapping[str, str] = {}) -> Plan:
    """`date_formats_before` are those of the model's last run, which hold while they read every date."""
    job, target = asked.job, asked.outline.target
    if not rows.height:
        raise InputError(f"{rows.columns.owner} has no rows{' that match --where' if job.where else ''}.")
    rows, remarks = _with_dates(asked, rows, date_formats_before)
    if job.horizon and job.time:
        # Forecast rows are made in local time, so the stored rows must be in it too.
        rows = rows.describing([rows.columns[job.time].in_local_time()])
    by_and_time = (*job.by, job.time) if job.time else ()
    key = () if job.every else find_key(rows, job.key, asked.unique, by_and_time, target)
    job = replace(job, key=key)
    excluded: dict[str, str] = {}
    if asked.needs_features:
        features, excluded = defaults.choose_features(
            rows,
            asked.columns,
            _roles(job, target),
            with_text=not job.every,
            fills_missing=job.missing == "mean",
        )
        formula = expand_dot(job.formula, features) if job.formula else compose(target, features)
        job = replace(job, formula=formula, target=None)
    job = _with_defaults(job, asked, rows)
    _check_holidays_are_used(job, asked, rows)
    inputs = _inputs(job, rows)
    segments = find_segments(rows, job.by)
    carried = by_and_time if job.every else carried_columns(rows, key, by_and_time or job.by, inputs)
    # Dates are among the carried columns, so that adding a date's parts to the formula moves no row's test.
    undated = [name for name in inputs if rows.columns[name].kind != "date"]
    identity = key or rows.columns.names([target, *undated, *carried, job.weights, job.cluster])
    plan = Plan(
        source=rows,
        rows=rows,
        target=target,
        spec=_spec(job),
        search=job.search,
        default_features=asked.is_open,
        key=key,
        carried=carried,
        identity=identity,
        segments=segments,
        timeline=None,
        every=job.every,
        horizon=job.horizon,
        known_ahead=job.features,
        future=None,
        ended=np.zeros(max(len(segments), 1), bool),
        test_from=None,
        store=job.store,
        split=split.by_hash(identity, job.holdout) if job.holdout else None,
        excluded_columns=excluded,
        remarks=(*remarks, *_unused_options(asked)),
        definition=replace(job, search=False).definition(),
    )
    return _over_time(plan, job, job.time, inputs) if job.time else plan


def _with_dates(
    asked: SourcePlan, rows: Dataset, before: Mapping[str, str]
) -> tuple[Dataset, tuple[str, ...]]:
    """The rows with a format for each column of dates, and a remark on each format other than ISO's."""
    dated = rows.columns.names([*asked.outline.dates, asked.job.time])
    rows = settle_dates(rows, dated, asked.job.date_format, {} if asked.job.date_format else before)
    remarks = tuple(
        f"{column.name} is read as {column.date_format}."
        for column in (rows.columns[name] for name in dated)
        if column.date_format not in (None, dates.ISO) and not asked.columns[column.name].date_format
    )
    # Marked, a column of dates is refused as a plain feature, where it would be a factor of a level a day.
    bare = (rows.columns[name] for name in asked.outline.bare)
    marked = [
        replace(column, date_format=next(iter(date_formats(rows, column)), dates.ISO))
        for column in bare
        if holds_dates(rows, column)
    ]
    return rows.describing(marked), remarks


def _roles(job: Job, target: str) -> dict[str, str]:
    """The columns that have a role already, and so are no features."""
    single = {job.cluster: "the clusters", job.weights: "the weights", job.time: "the time"}
    roles = {name: role for name, role in single.items() if name}
    roles |= dict.fromkeys(job.key, "the key")
    roles |= dict.fromkeys(job.by, "the segments")
    return roles | {target: "target"}


def _with_defaults(job: Job, asked: SourcePlan, rows: Dataset) -> Job:
    """Whether terms are to be chosen, and what follows from that: a holdout, and a floor."""
    search = (job.search and not asked.is_series) or (asked.is_open and rows.height >= FEWEST_ROWS_TO_CHOOSE)
    if job.search and not job.holdout and not job.time:
        job = replace(job, holdout=SEARCH_HOLDOUT)
    job = replace(job, search=search)
    floored_by_default = search or asked.is_series or job.horizon
    if job.floor == "auto" or (job.floor is None and floored_by_default):
        target = asked.outline.target
        negative = rows.map_reduce(lambda batch: bool((batch.number(target) < 0).any()), max)
        job = replace(job, floor=None if negative else 0.0)
    return job


def _check_holidays_are_used(job: Job, asked: SourcePlan, rows: Dataset) -> None:
    if not job.holidays or asked.is_series:
        return
    if not any(each.function == "holiday" for each in bind(job.formula or "", rows.columns).variables):
        raise InputError("--holidays serves a forecast (--horizon), or a --formula with holiday(COLUMN).")


def _unused_options(asked: SourcePlan) -> list[str]:
    unused = [name for name in _FORMULA_OPTIONS if getattr(asked.job, name) != OPTIONS[name].default]
    if not asked.is_series or not unused:
        return []
    return [f"The built-in forecaster does not use {', '.join(map(flag, unused))}. A --formula would."]


def _inputs(job: Job, rows: Dataset) -> Key:
    if not job.formula:
        return job.features
    formula = bind(job.formula, rows.columns)
    check_known(job, formula)
    return formula.inputs


def _spec(job: Job) -> ModelSpec:
    return ModelSpec(
        formula=job.formula or "",
        weights=job.weights,
        missing=job.missing,
        unseen=job.unseen,
        floor=job.floor if isinstance(job.floor, float) else None,
        interval=job.interval,
        holidays=job.holidays,
        every=job.every,
        solver=job.solver,
        learning_rate=job.learning_rate,
        iterations=job.iterations,
        ridge=job.ridge,
        robust=job.std_errors != "classic",
        cluster=job.cluster,
    )


def _over_time(plan: Plan, job: Job, time: str, inputs: Key) -> Plan:
    """With a clean calendar, the rows of the horizon, and the latest periods as the test."""
    others = [name for name in inputs if name not in (*job.by, time)]
    series = clean_series(plan.rows, job, plan.segments, plan.target, others)
    timeline = Timeline.of(series.rows, time, plan.target, plan.segments, aggregated=bool(job.every))
    rows, future = series.rows, None
    if job.horizon:
        rows, future = split_future(rows, plan.segments, timeline, job.horizon, others)
    start = timeline.test_start(job, plan.source.columns[time].date_format)
    # Forecasts are tested by backtests. A search still keeps the latest periods out of its choice.
    needs_split = job.search or (job.formula and not job.horizon)
    if job.every:
        plan = replace(plan, key=plan.carried, identity=plan.carried)
    return replace(
        plan,
        rows=rows,
        timeline=timeline,
        future=future,
        ended=series.ended,
        test_from=start if job.test_from else None,
        split=split.by_time(rows, timeline, start, plan.target, plan.segments) if needs_split else None,
        remarks=(*plan.remarks, *series.remarks),
    )
