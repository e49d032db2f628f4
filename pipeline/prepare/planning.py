"""Makes the plan: settles the dates, the key, the features, the periods and the test's rows."""

from dataclasses import replace

from pipeline.dataset import dates
from pipeline.dataset.rows import Dataset
from pipeline.errors import InputError
from pipeline.formula.binding import bind, compose, expand_dot
from pipeline.model.spec import ModelSpec
from pipeline.options.job import Job
from pipeline.prepare import defaults, split
from pipeline.prepare.keys import Key, carried_columns, find_key
from pipeline.prepare.periods import aggregate
from pipeline.prepare.plan import Plan
from pipeline.prepare.profile import date_formats, holds_dates, settle_dates
from pipeline.prepare.segments import find_segments
from pipeline.prepare.source_plan import SourcePlan, check_known
from pipeline.prepare.timeline import Timeline


def prepare(asked: SourcePlan, rows: Dataset) -> Plan:
    job, target = asked.job, asked.outline.target
    if not rows.height:
        raise InputError(f"{rows.columns.owner} has no rows{' that match --where' if job.where else ''}.")
    rows, remarks = _with_dates(asked, rows)
    by_and_time = (*job.by, job.time) if job.time else ()
    key = () if job.every else find_key(rows, job.key, asked.unique, by_and_time, target)
    job = replace(job, key=key)
    excluded: dict[str, str] = {}
    if asked.needs_features:
        features, excluded = defaults.choose_features(rows, asked.columns, _roles(job, target), not job.every)
        formula = expand_dot(job.formula, features) if job.formula else compose(target, features)
        job = replace(job, formula=formula, target=None)
    inputs = _inputs(job, rows)
    carried = by_and_time if job.every else carried_columns(rows, key, by_and_time or job.by, inputs)
    identity = key or rows.columns.names([target, *inputs, *carried, job.weights, job.cluster])
    plan = Plan(
        source=rows,
        rows=rows,
        target=target,
        spec=_spec(job),
        search=job.search,
        key=key,
        carried=carried,
        identity=identity,
        segments=find_segments(rows, job.by),
        timeline=None,
        every=job.every,
        horizon=job.horizon,
        store=job.store,
        split=split.by_hash(identity, job.holdout) if job.holdout else None,
        excluded_columns=excluded,
        remarks=remarks,
        definition=job.definition(),
    )
    return _over_time(plan, job, job.time, inputs) if job.time else plan


def _with_dates(asked: SourcePlan, rows: Dataset) -> tuple[Dataset, tuple[str, ...]]:
    """The rows with a format for each column of dates, and a remark on each that is text."""
    dated = rows.columns.names([*asked.outline.dates, asked.job.time])
    rows = settle_dates(rows, dated, asked.job.date_format)
    remarks = tuple(
        f"{column.name} is read as {column.date_format}."
        for column in (rows.columns[name] for name in dated)
        if column.date_format and not asked.columns[column.name].date_format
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


def _inputs(job: Job, rows: Dataset) -> Key:
    if not job.formula:
        return ()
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
        solver=job.solver,
        learning_rate=job.learning_rate,
        iterations=job.iterations,
        ridge=job.ridge,
        robust=job.std_errors != "classic",
        cluster=job.cluster,
    )


def _over_time(plan: Plan, job: Job, time: str, inputs: Key) -> Plan:
    """With its periods, and with the latest of them as the test."""
    if job.every:
        numbers = [plan.target, *(name for name in inputs if name not in plan.carried)]
        rows, remarks = aggregate(plan.rows, plan.segments, time, job.every, numbers)
        plan = replace(
            plan, rows=rows, key=plan.carried, identity=plan.carried, remarks=(*plan.remarks, *remarks)
        )
    timeline = Timeline.of(plan.rows, time, plan.target, plan.segments)
    if job.horizon:
        timeline.future(job.horizon)
    start = timeline.test_start(job, plan.source.columns[time].date_format)
    latest = split.by_time(plan.rows, timeline, start, plan.target, plan.segments)
    return replace(plan, timeline=timeline, split=latest)
