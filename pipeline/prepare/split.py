"""The rows that a model is tested on: a share chosen by hash, or the latest periods."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from pipeline.dataset import hashing
from pipeline.dataset.rows import Batch, Dataset, RowFilter
from pipeline.linalg.arrays import Floats, Ints, Mask
from pipeline.model.encoder import Segments
from pipeline.model.fit import find_cells
from pipeline.prepare.timeline import Timeline, period_of

THE_MEAN = "the mean"


@dataclass(frozen=True)
class Split:
    """`baseline` takes rows and their segments. Where it gives NaN, the segment's mean stands in."""

    method: str
    train: RowFilter
    test: RowFilter
    baseline: Callable[[Batch, Ints], Floats] | None = None
    description: str = ""
    baseline_name: str = THE_MEAN


def draw(batch: Batch, identity: Sequence[str]) -> Floats:
    """A number in [0, 1) that depends on nothing but the row's own values in these columns."""
    return hashing.stable(map(batch.raw, identity)).astype(np.float64) / 2.0**64


def by_hash(identity: Sequence[str], share: float) -> Split:
    return Split(
        "holdout",
        lambda batch: draw(batch, identity) >= share,
        lambda batch: draw(batch, identity) < share,
        description=f"a holdout of {100 * share:g}%",
    )


def by_time(rows: Dataset, timeline: Timeline, start: float, target: str, segments: Segments) -> Split:
    time = timeline.column
    earlier = SeasonalNaive.of(rows, timeline, start, target, segments) if timeline.single else None
    return Split(
        method="time",
        train=lambda batch: period_of(batch, time) < start,
        test=lambda batch: period_of(batch, time) >= start,
        baseline=earlier,
        description=f"{time} from {timeline.shown(start)} on",
        baseline_name=earlier.name if earlier else THE_MEAN,
    )


@dataclass(frozen=True)
class SeasonalNaive:
    """The seasonal baseline: the same period in the last year of training, else the last value known."""

    timeline: Timeline
    source: Ints  # for each period, the one to repeat, or -1
    slots: Ints  # sorted: segment * periods + period
    values: Floats

    @classmethod
    def of(cls, rows: Dataset, timeline: Timeline, start: float, target: str, segments: Segments) -> Self:
        periods = timeline.periods
        source = np.full(len(periods), -1)
        if timeline.cadence:
            days = earlier = periods.astype(np.int64)
            while (late := earlier >= start).any():
                earlier = np.where(late, timeline.cadence.year_before(earlier), earlier)
            source = np.where((days >= start) & np.isin(earlier, days), np.searchsorted(days, earlier), -1)

        def needed(slots: Ints, values: Floats) -> tuple[Ints, Floats]:
            order = np.argsort(slots)
            slots, values = slots[order], values[order]
            latest = np.diff(slots // len(periods), append=-1) != 0
            keep: Mask = latest | np.isin(slots % len(periods), source)
            return slots[keep], values[keep]

        def history(batch: Batch) -> tuple[Ints, Floats]:
            period, actual = period_of(batch, timeline.column), batch.number(target)
            known = (period < start) & ~np.isnan(actual)
            slots = np.maximum(segments.of(batch), 0) * len(periods) + np.searchsorted(periods, period)
            return needed(slots[known], actual[known])

        found = rows.map_reduce(history, lambda a, b: needed(np.append(a[0], b[0]), np.append(a[1], b[1])))
        return cls(timeline, source, *found)

    @property
    def name(self) -> str:
        return "the same period a year earlier" if (self.source >= 0).any() else "the last known value"

    def __call__(self, batch: Batch, segment: Ints) -> Floats:
        periods = self.timeline.periods
        first = np.maximum(segment, 0) * len(periods)
        place = np.minimum(np.searchsorted(periods, period_of(batch, self.timeline.column)), len(periods) - 1)
        source = self.source[place]
        same = np.where(source >= 0, find_cells(self.slots, first + source), -1)
        latest = np.searchsorted(self.slots, first + len(periods)) - 1
        last_known = np.where((latest >= 0) & (self.slots[latest] >= first), self.values[latest], np.nan)
        return np.where(same >= 0, self.values[same], last_known)
