"""Where a series' history begins and ends: without stray dates, and without periods that were cut short."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import polars as pl

from pipeline.dataset.rows import Batch, Dataset
from pipeline.errors import InputError
from pipeline.linalg.arrays import Floats, Ints, Mask
from pipeline.prepare.series.periods import Periods
from pipeline.prepare.timeline import Cadence, shown

# Fewer days than this show no habit that a date or an hour could break.
_FEW_DAYS = 8
# At either end, at most this many days, or this share of all, can be stray.
_STRAY_DAYS, _STRAY_SHARE = 3, 0.01
# A day with at most this share of a usual day's rows is thin.
_THIN = 0.25
# Where even a usual day has too few rows to tell, only a gap of this many days can set a date apart.
_LONG_GAP = 21
# A day was cut short if it closed this many median deviations earlier than usual, and by a quarter hour.
_EARLY_DEVIATIONS, _EARLY_DAYS = 8, 15 / 1440


@dataclass(frozen=True, kw_only=True)
class KnownDays:
    """The days on which some row has a known target, in order. Times are fractions of a day."""

    days: Ints
    rows: Ints
    opens: Floats  # the earliest row's time
    closes: Floats  # the latest row's

    @classmethod
    def of(cls, rows: Dataset, time: str, target: str) -> Self:
        found = rows.map_reduce(partial(_by_day, time, target), lambda a, b: _grouped(pl.concat([a, b])))
        found = found.sort("day")
        return cls(
            days=found["day"].to_numpy(),
            rows=found["rows"].to_numpy(),
            opens=found["opens"].to_numpy(),
            closes=found["closes"].to_numpy(),
        )

    def where(self, kept: Mask) -> "KnownDays":
        return KnownDays(
            days=self.days[kept], rows=self.rows[kept], opens=self.opens[kept], closes=self.closes[kept]
        )

    def strays(self) -> Mask:
        """The few days at either end that lie far from all the others: mistyped, or stand-ins for no date."""
        late = _stray_count(self.days, self.rows)
        body = slice(0, len(self.days) - late)
        early = _stray_count(self.days[body][::-1], self.rows[body][::-1])
        stray = np.ones(len(self.days), bool)
        stray[early : body.stop] = False
        return stray


def _by_day(time: str, target: str, batch: Batch) -> pl.DataFrame:
    moments = batch.days(time)
    moments = moments[~np.isnan(moments + batch.number(target))]
    day = np.floor(moments).astype(np.int64)
    hour = moments - day
    return _grouped(pl.DataFrame({"day": day, "rows": np.ones_like(day), "opens": hour, "closes": hour}))


def _grouped(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.group_by("day").agg(pl.col("rows").sum(), pl.col("opens").min(), pl.col("closes").max())


def _stray_count(days: Ints, rows: Ints) -> int:
    """How many of the last of `days` are stray. `days` ascend, or for the other end descend."""
    most = min(max(_STRAY_DAYS, int(_STRAY_SHARE * len(days))), len(days) - _FEW_DAYS)
    gaps = np.abs(np.diff(days))
    for count in range(most, 0, -1):
        body = len(days) - count
        gap, usual_rows = gaps[body - 1], np.median(rows[:body])
        # Other strays, at the far end, must not pass for a usual gap.
        usual_gap = np.quantile(gaps[: body - 1], 0.98, method="lower")
        if gap <= usual_gap:
            continue
        if (rows[body:] <= _THIN * usual_rows).all() and gap > 2 * usual_gap + 1:
            return count
        # A series that resumes after a closure goes on at its usual steps, and mistyped dates do not.
        scattered = (rows[body:] == 1).all() and (gaps[body:] > usual_gap).all()
        if scattered and (gap > max(4 * usual_gap, _LONG_GAP) or _breaks_step(days, body)):
            return count
    return 0


def _breaks_step(days: Ints, body: int) -> bool:
    return Cadence.of(np.sort(days)).days < Cadence.of(np.sort(days[:body])).days / 2


@dataclass(frozen=True)
class WholePeriods:
    """The numbers of the first and last whole periods, and of those beside them that were cut short."""

    first: int
    last: int
    incomplete: list[int]


def whole_periods(known: KnownDays, periods: Periods, time: str, next_day: int | None) -> WholePeriods:
    """A period is whole if the data's next step would fall outside it.

    `next_day` is that step where it is known: the first day with rows after `--until`.
    """
    days = known.days
    _check_gaps(days, time)
    cadence = Cadence.of(days)
    if len(days) > 2 and cadence.days > periods.most_days:
        raise InputError(
            f"the dates in {time} are {cadence.days:.0f} days apart, so most periods of "
            f"--every {periods.unit} would be empty. Choose a longer one, or leave --every out."
        )
    before, after = cadence.after(days[[0, -1]], np.array([-1, 1])).tolist()
    if _cut_short(days[::-1], -known.opens[::-1]):
        before = days[0]
    if next_day is not None:
        after = next_day
    elif _cut_short(days, known.closes):
        after = days[-1]
    first, last = periods.containing(days[0]), periods.containing(days[-1])
    incomplete = []
    if periods.containing(before) == first:
        incomplete.append(first)
        first += 1
    if periods.containing(after) == last:
        incomplete.append(last)
        last -= 1
    if last <= first:
        raise InputError(
            f"{time} runs from {shown(days[0])} to {shown(days[-1])}: fewer than two whole {periods.unit}s."
        )
    return WholePeriods(first, last, incomplete)


def _cut_short(days: Ints, closes: Floats) -> bool:
    """Whether the last day closed earlier than any other, or far earlier than its weekday usually does."""
    if len(days) < _FEW_DAYS:
        return False
    others = closes[:-1]
    if closes[-1] < others.min() - 1e-6:
        return True
    same_weekday = others[(days[:-1] - days[-1]) % 7 == 0]
    alike = same_weekday if len(same_weekday) >= _FEW_DAYS / 2 else others
    usual = np.median(alike)
    deviation = np.median(np.abs(others - np.median(others)))
    return bool(closes[-1] < usual - max(_EARLY_DEVIATIONS * deviation, _EARLY_DAYS))


def _check_gaps(days: Ints, time: str) -> None:
    """Stand-in dates that are too many to be stray would fill decades with zeros."""
    gaps = np.diff(days)
    if len(gaps) and gaps.max() > max(366, (days[-1] - days[0]) / 2):
        at = int(gaps.argmax())
        raise InputError(
            f"{time} has no date between {shown(days[at])} and {shown(days[at + 1])}, "
            "which is most of its range. Leave the stray dates out with --where."
        )
