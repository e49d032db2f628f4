"""`--every`: transactions become one row for each segment and period."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from pipeline.dataset.columns import Column, Columns
from pipeline.dataset.dates import ISO
from pipeline.dataset.rows import Batch, Dataset, frame_of
from pipeline.dataset.spool import partition_rows
from pipeline.linalg.arrays import Floats, Ints, Mask
from pipeline.model.encoder import Segments
from pipeline.prepare.series.activity import Activity
from pipeline.prepare.series.date_range import WholePeriods
from pipeline.prepare.series.grid import check_size, date_text, segment_values
from pipeline.prepare.series.periods import Periods
from pipeline.prepare.timeline import period_of


@dataclass(frozen=True, kw_only=True)
class Aggregation:
    segments: Segments
    time: str
    periods: Periods
    whole: WholePeriods
    horizon: int
    target: str
    averages_target: bool  # else it is summed
    inputs: Sequence[str]  # these are averaged

    @property
    def numbers(self) -> list[str]:
        return [self.target, *self.inputs]

    @property
    def history(self) -> int:
        """How many periods it has."""
        return self.whole.last - self.whole.first + 1


def aggregate(rows: Dataset, how: Aggregation, activity: Activity, latest_day: int) -> Dataset:
    """Each segment's whole periods from its first row on, and the later periods that it has planned.

    `latest_day` is that of any row, with a target or not.
    """
    # A plan may reach as far ahead as the history reaches back.
    reach = how.whole.last + max(how.horizon, how.history)
    last = max(how.whole.last, min(how.periods.containing(latest_day), reach))
    numbers = np.arange(how.whole.first, last + 1)
    count = max(len(how.segments), 1)
    check_size(count, len(numbers), f"--every {how.periods.unit}")
    has_rows = np.zeros(count * len(numbers), bool)
    sums = np.zeros((len(how.numbers), len(has_rows)))
    counts = np.zeros(sums.shape, np.uint32)
    for cells, more_sums, more_counts in rows.map(partial(_sums, how, len(numbers))):
        has_rows[cells] = True
        sums[:, cells] += more_sums
        counts[:, cells] += more_counts
    starts = date_text(how.periods.start(numbers), ISO)
    spelled = segment_values(rows.columns, how.segments)

    def frames() -> Iterator[pl.DataFrame]:
        size = partition_rows(len(how.numbers) + len(spelled) + 1)
        for start in range(0, len(has_rows), size):
            cells = np.arange(start, min(start + size, len(has_rows)))
            segment, place = np.divmod(cells, len(numbers))
            exists, values = _values(
                how, activity, segment, numbers[place], has_rows[cells], sums[:, cells], counts[:, cells]
            )
            keys = [*(column.gather(segment) for column in spelled), starts.gather(place)]
            yield frame_of([*keys, *(pl.Series(v, nan_to_null=True) for v in values)]).filter(exists)

    columns = [
        *(rows.columns[name] for name in how.segments.by),
        Column(how.time, "date", "text", "DATE", date_format=ISO),
        *(Column(name, "number", "float", "DOUBLE") for name in how.numbers),
    ]
    return Dataset.of(Columns(rows.columns.owner, columns), frames(), rows.spool)


def _sums(how: Aggregation, width: int, batch: Batch) -> tuple[Ints, Floats, np.ndarray]:
    """The cells (segment * width + period) that have rows, and there each number's sum and count."""
    day = period_of(batch, how.time)
    dated = np.flatnonzero(~np.isnan(day))
    place = how.periods.number(day[dated].astype(np.int64)) - how.whole.first
    inside = (place >= 0) & (place < width)
    rows = dated[inside]
    cells, cell = np.unique(
        np.maximum(how.segments.of(batch), 0)[rows] * width + place[inside], return_inverse=True
    )
    values = [batch.number(name)[rows] for name in how.numbers]
    sums = np.array([np.bincount(cell, np.nan_to_num(v), len(cells)) for v in values], np.float64)
    counts = np.array([np.bincount(cell, ~np.isnan(v), len(cells)) for v in values], np.uint32)
    return cells, sums, counts


def _values(
    how: Aggregation,
    activity: Activity,
    segment: Ints,
    period: Ints,
    has_rows: Mask,
    sums: Floats,
    counts: np.ndarray,
) -> tuple[Mask, list[Floats]]:
    """Which of these cells become rows, and the target and the inputs of each."""
    means = np.divide(sums, counts, out=np.full(sums.shape, np.nan), where=counts > 0)
    target, has_target = means[0], counts[0] > 0
    if not how.averages_target:
        # A period without rows sold nothing. One whose rows all lack the target is unknown.
        target = np.where(has_rows & ~has_target, np.nan, sums[0])
    past = period <= how.whole.last
    waiting = activity.late[segment] & (period >= how.periods.number(activity.silent_from[segment]))
    launched = activity.seen[segment] & (period >= how.periods.number(activity.first_day[segment]))
    planned = has_rows & (~has_target | (period <= how.whole.last + how.horizon))
    exists = np.where(past, launched | has_rows, planned)
    return exists, [np.where(past & ~waiting, target, np.nan), *means[1:]]
