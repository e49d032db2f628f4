"""Cleans the calendar of the rows that a model sees over time, and says what it did."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pipeline.dataset.columns import listed
from pipeline.dataset.rows import Batch, Dataset
from pipeline.errors import InputError
from pipeline.formatting import count, short
from pipeline.linalg.arrays import Ints, Mask
from pipeline.model.encoder import Segments
from pipeline.options.job import Job
from pipeline.prepare.series.activity import Activity
from pipeline.prepare.series.date_range import KnownDays, whole_periods
from pipeline.prepare.series.periods import Periods
from pipeline.prepare.series.totals import Aggregation, aggregate
from pipeline.prepare.timeline import period_of, read_moment, shown

_NAMED = 5


@dataclass(frozen=True)
class CleanSeries:
    rows: Dataset
    ended: Mask  # for each segment
    remarks: list[str]


def clean_series(
    rows: Dataset, job: Job, segments: Segments, target: str, inputs: Sequence[str]
) -> CleanSeries:
    """For a job with `--time`. Under `--every`, `inputs` are the columns to average."""
    assert job.time
    time, date_format = job.time, rows.columns[job.time].date_format
    until = read_moment("--until", job.until, date_format) if job.until else np.inf
    if not job.every and not job.horizon:
        return CleanSeries(
            _history_until(rows, time, target, until), np.zeros(max(len(segments), 1), bool), []
        )
    if not date_format:
        raise InputError(f"{'--every' if job.every else '--horizon'} needs dates, and {time} holds numbers.")
    known = KnownDays.of(rows, time, target)
    later = known.where(known.days > until)
    rows, known = _history_until(rows, time, target, until), known.where(known.days <= until)
    if not len(known.days):
        limit = f", up to --until {job.until}" if job.until else ""
        raise InputError(f"no row of {rows.columns.owner} has both a date in {time} and a {target}{limit}.")

    remarks = []
    if ignored := int(later.rows.sum()):
        remarks.append(f"Taken as unknown, after --until {job.until}: {target} in {count(ignored, 'row')}.")
    if (stray := known.strays()).any():
        dates = listed(map(shown, known.days[stray]), _NAMED)
        strays = count(int(known.rows[stray].sum()), "row")
        remarks.append(f"Left out as far from all other dates: {strays} with {time} {dates}.")
        rows = rows.where(partial(_is_no_stray, time, target, known.days[stray]))
        known = known.where(~stray)
    activity = Activity.of(rows, segments, time, target, known.days)
    if job.every:
        periods = Periods.of(job)
        how = Aggregation(
            segments=segments,
            time=time,
            periods=periods,
            whole=whole_periods(known, periods, time, int(later.days[0]) if len(later.days) else None),
            horizon=job.horizon,
            target=target,
            averages_target=job.aggregate == "mean",
            inputs=inputs,
        )
        latest_day, undated = rows.map_reduce(
            partial(_extent, time), lambda a, b: (max(a[0], b[0]), a[1] + b[1])
        )
        rows = aggregate(rows, how, activity, int(latest_day))
        remarks += _about_periods(how, undated)
        # A feed that is late only in a period that is left out anyway has changed nothing.
        activity = replace(
            activity, late=activity.late & (periods.number(activity.silent_from) <= how.whole.last)
        )
    return CleanSeries(rows, activity.ended, remarks + _about_segments(segments, activity))


def _history_until(rows: Dataset, time: str, target: str, until: float) -> Dataset:
    """Later rows lose their target, and so count as a plan."""
    if until == np.inf:
        return rows
    return rows.blanking(target, lambda batch: period_of(batch, time) > until)


def _is_no_stray(time: str, target: str, strays: Ints, batch: Batch) -> Mask:
    return ~np.isin(period_of(batch, time), strays) | np.isnan(batch.number(target))


def _extent(time: str, batch: Batch) -> tuple[float, int]:
    """The latest day, and how many rows have none."""
    days = period_of(batch, time)
    return float(np.fmax.reduce(days, initial=-np.inf)), int(np.isnan(days).sum())


def _about_periods(how: Aggregation, undated: int) -> list[str]:
    unit, remarks = how.periods.unit, []
    if incomplete := how.whole.incomplete:
        starts = " and ".join(map(shown, how.periods.start(np.array(incomplete))))
        remarks.append(
            f"Left out as incomplete: the {unit if len(incomplete) == 1 else unit + 's'} of {starts}."
        )
    if undated:
        remarks.append(f"In no period, without a date in {how.time}: {count(undated, 'row')}.")
    return remarks


def _about_segments(segments: Segments, activity: Activity) -> list[str]:
    def named(chosen: Mask) -> str:
        labels = segments.levels.labels
        each = (f"{short(labels[i])} (from {shown(activity.silent_from[i])})" for i in np.flatnonzero(chosen))
        return f"{' / '.join(segments.by)} {listed(each, _NAMED)}"

    remarks = []
    if activity.late.any():
        remarks.append(
            f"Taken as unknown, not as zero, since the latest rows are missing: {named(activity.late)}."
        )
    if activity.ended.any():
        remarks.append(f"Taken to have ended, after a long time without rows: {named(activity.ended)}.")
    return remarks
