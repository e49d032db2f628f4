"""The rows that a question is asked of, as the model sees them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from pipeline.commands.decisions.subject import RowSource, Subject
from pipeline.dataset.dates import ISO
from pipeline.dataset.rows import Batch, Dataset
from pipeline.errors import InputError
from pipeline.linalg.arrays import Ints, Mask
from pipeline.model.encoder import Segments
from pipeline.options.job import Job
from pipeline.prepare.new_rows import check_periods, needed_columns, with_dates
from pipeline.prepare.plan import Plan
from pipeline.prepare.planning import prepare
from pipeline.prepare.series.periods import Periods
from pipeline.prepare.source_plan import plan_source
from pipeline.prepare.timeline import period_of

# More days than lie between any two dates.
_DAYS = 2**23


def is_series(subject: Subject) -> bool:
    """Whether the model's rows are periods, which are made from the source's rows."""
    return bool(subject.job.every or subject.job.horizon)


def read_rows(subject: Subject, source: RowSource, others: Sequence[str] = ()) -> Dataset:
    """The source's rows, with the columns that the model needs, and the `others`."""
    job = subject.job
    names = [*needed_columns(subject.model, source.columns), *others, job.time if job.every else None]
    rows = source.read(source.columns.names(names), subject.spool)
    if not rows.height:
        return rows
    if job.every:
        check_periods(rows, job)
    return with_dates(subject.model, rows, None)


def read_plan(subject: Subject, others: Sequence[str] = ()) -> Plan:
    """As a run would make it of the source's rows today."""
    source = subject.source()
    asked = plan_source(subject.job, source.columns, source.unique)
    rows = source.read(source.columns.names([*asked.wanted, *others]), subject.spool)
    return prepare(asked, rows, subject.date_formats)


def matching_periods(subject: Subject, plan: Plan, rows: Dataset, where: str | None) -> Dataset:
    """Those of the plan's `rows` whose segment and period have a row that meets the condition."""
    if not where:
        return rows
    matching = _matching(subject, plan, where)
    found = matching.map(
        partial(_slots, subject.job, plan.segments, [column.name for column in matching.columns])
    )
    slots = np.unique(np.concatenate([np.zeros(0, np.int64), *found]))
    return rows.where(partial(_is_among, subject.job, plan.segments, slots))


def read_predictions(subject: Subject, others: Sequence[str], where: str | None = None) -> Dataset:
    """Of a model over time: the time column, then the --by columns, then the `others`."""
    job, carried = subject.job, subject.carried()
    assert job.time
    names = [*(carried[name] for name in (job.time, *job.by)), *others]
    rows = subject.predictions().where(where).read(names, subject.spool)
    time = rows.columns[names[0]]
    # Periods are spelled in one way, and other dates as the source spells them.
    spelled = ISO if job.every else subject.date_formats.get(job.time)
    return rows.describing([replace(time, date_format=time.date_format or spelled)])


def _matching(subject: Subject, plan: Plan, where: str) -> Dataset:
    """The time and then the --by columns of the rows that meet the condition.

    A forecast need have no row in the source, so the predictions are asked if they have the columns.
    """
    assert plan.time
    if plan.horizon:
        with suppress(InputError):
            return read_predictions(subject, (), where)
    rows = subject.source().where(where).read([plan.time, *plan.segments.by], subject.spool)
    return rows.describing([plan.source.columns[plan.time]])


def _slots(job: Job, segments: Segments, axes: Sequence[str], batch: Batch) -> Ints:
    """One number for each segment and period. `axes` are the time and the --by columns."""
    time, *by = axes
    days = period_of(batch, time)
    known = np.nan_to_num(days).astype(np.int64)
    period = Periods.of(job).number(known) if job.every else known
    segment = segments.levels.encode(batch.frame(by)) if by else 0
    return np.where(np.isnan(days), np.iinfo(np.int64).min, segment * _DAYS + period)


def _is_among(job: Job, segments: Segments, slots: Ints, batch: Batch) -> Mask:
    assert job.time
    return np.isin(_slots(job, segments, [job.time, *job.by], batch), slots)


def check_some(subject: Subject, rows: Dataset, where: str | None) -> None:
    if not rows.height:
        raise InputError(f"{subject.name} has no rows{' that match --where' if where else ''}.")
