"""The periods of a time column: their rhythm, where the test begins, and the dates that come next."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from pipeline.dataset import dates
from pipeline.dataset.hashing import Hashes
from pipeline.dataset.rows import Batch, Dataset
from pipeline.errors import InputError
from pipeline.linalg.arrays import Floats, Ints
from pipeline.model.encoder import Segments
from pipeline.options.job import Job
from pipeline.prepare.unique import repeated_hashes

# 52 weeks, so that a year earlier is the same weekday.
WHOLE_WEEKS_YEAR = 364
# Days count from 1970-01-01, a Thursday.
MONDAY = -3
_LAST_DAY = np.datetime64("9999-12-31").astype(np.int64)
_EVERY_DAY = "1111111"
# A forecast is tested from so many origins.
BACKTESTS = 4


def month_of(days: Ints) -> Ints:
    return days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)


def first_day(months: Ints) -> Ints:
    return months.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)


def shown(day: float) -> str:
    return str(np.datetime64(int(day), "D"))


@dataclass(frozen=True)
class Cadence:
    """A step of so many days, or of so many months on one day of the month, or the last before it.

    Daily steps skip the days of the week that `week`, from Monday on, has a 0 for.
    """

    step: int
    day_of_month: int | None = None  # from 0
    week: str = _EVERY_DAY

    @classmethod
    def of(cls, days: Ints) -> Self:
        """The longest step that all of these distinct, sorted days lie on."""
        months = month_of(days)
        into = days - first_day(months)
        ends = bool((days + 1 == first_day(months + 1)).all())
        monthly = cls(int(np.gcd.reduce(np.diff(months))), 30 if ends else int(into.max()))
        if len(days) > 1 and (monthly._in_months(months) == days).all():
            return monthly
        step = int(np.gcd.reduce(np.diff(days))) or 1
        # Only a day of the week that is missing from an otherwise full calendar is a day of rest.
        counts, weeks = np.bincount((days - MONDAY) % 7, minlength=7), (days[-1] - days[0] + 1) / 7
        if step == 1 and weeks >= 3 and counts[counts > 0].mean() >= 0.8 * weeks:
            return cls(1, week="".join("1" if count else "0" for count in counts))
        return cls(step)

    @property
    def days(self) -> float:
        return self.step * (1 if self.day_of_month is None else 365.25 / 12)

    def after(self, days: Ints, steps: Ints | int) -> Ints:
        if self.week != _EVERY_DAY:
            moved = np.busday_offset(days.astype("datetime64[D]"), steps, weekmask=self.week)
            return moved.astype(np.int64)
        if self.day_of_month is None:
            return days + self.step * steps
        return self._in_months(month_of(days) + self.step * steps)

    def year_before(self, days: Ints) -> Ints:
        return days - WHOLE_WEEKS_YEAR if self.day_of_month is None else self._in_months(month_of(days) - 12)

    def _in_months(self, months: Ints) -> Ints:
        return np.minimum(first_day(months) + (self.day_of_month or 0), first_day(months + 1) - 1)


@dataclass(frozen=True)
class Timeline:
    """`periods` are the days that have a known target, or the values of a numeric time column."""

    column: str
    periods: Floats
    end: float  # of all rows, with a target or not
    cadence: Cadence | None  # None for a numeric column
    single: bool  # whether each segment has at most one row in a period

    @classmethod
    def of(cls, rows: Dataset, time: str, target: str, segments: Segments, aggregated: bool) -> Self:
        """`aggregated` rows are known to be one for each segment and period."""

        def known(batch: Batch) -> tuple[Floats, float, int]:
            period = period_of(batch, time)
            kept = period[~np.isnan(period + batch.number(target))]
            return np.unique(kept), float(np.fmax.reduce(period, initial=-np.inf)), len(kept)

        periods, end, count = rows.map_reduce(
            known, lambda a, b: (np.union1d(a[0], b[0]), max(a[1], b[1]), a[2] + b[2])
        )
        if len(periods) < 2:
            raise InputError(
                f"--time needs at least two periods with a known {target}, and {time} has {len(periods)}."
            )

        def slots(batch: Batch) -> Hashes:
            period = period_of(batch, time)
            slot = (segments.of(batch) + 1) * len(periods) + np.searchsorted(periods, period)
            return np.asarray(slot[~np.isnan(period + batch.number(target))], np.uint64)

        fits_grid = count <= max(len(segments), 1) * len(periods)
        single = aggregated or (fits_grid and not len(repeated_hashes(rows, slots)))
        cadence = Cadence.of(periods.astype(np.int64)) if rows.columns[time].date_format else None
        return cls(column=time, periods=periods, end=end, cadence=cadence, single=single)

    def shown(self, period: float) -> str:
        return shown(period) if self.cadence else f"{period:.15g}"

    def test_start(self, job: Job, date_format: str | None) -> float:
        if not job.test_from:
            count = len(self.periods)
            # A search must not see the periods of a forecast's backtests.
            held = min(BACKTESTS * job.horizon, count // 2) if job.horizon else max(round(count / 5), 1)
            return float(self.periods[-held])
        start = read_moment("--test-from", job.test_from, date_format)
        if not self.periods[0] < start <= self.periods[-1]:
            purpose = "fit" if start <= self.periods[0] else "test"
            raise InputError(
                f"--test-from {job.test_from} leaves no rows to {purpose}: "
                f"{self.column} runs from {self.shown(self.periods[0])} to {self.shown(self.periods[-1])}."
            )
        return float(start)

    def future(self, horizon: int) -> Ints:
        """The days of the periods after the last known target."""
        if not self.cadence:
            raise InputError(f"--horizon needs dates, and {self.column} holds numbers.")
        days = self.periods.astype(np.int64)
        if not self.single or 2 * (self.cadence.after(days[:-1], 1) == days[1:]).sum() < len(days) - 1:
            fault = "come at uneven steps" if self.single else "repeat"
            raise InputError(
                f"--horizon needs one row for each period, and the dates in {self.column} {fault}. "
                "Add --every day, week or month, or name what tells the rows apart with --by."
            )
        ahead = self.cadence.after(days[-1:], np.arange(1, horizon + 1))
        if ahead[-1] > _LAST_DAY:
            raise InputError(
                f"--horizon {horizon} goes beyond the year 9999, since {self.column} ends on "
                f"{shown(days[-1])}. Lower it, or leave stray dates out with --where."
            )
        return ahead


def read_moment(option: str, given: str, date_format: str | None) -> float:
    """An option's date as a day; or its number, where the time column has no `date_format`."""
    text = pl.Series([given])
    if date_format:
        moments = dates.parse(text, dates.ISO).fill_null(dates.parse(text, date_format))
        moment = moments.dt.date().to_physical().item()
    else:
        moment = text.cast(pl.Float64, strict=False).item()
    if moment is None:
        wanted = "a date like 2024-12-31" if date_format else "a number"
        raise InputError(f'{option} takes {wanted}, not "{given}".')
    return float(moment)


def period_of(batch: Batch, time: str) -> Floats:
    days = batch.days(time)
    return np.floor(days) if batch.columns[time].date_format else days
