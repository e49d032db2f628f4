"""When each segment began, and what it means if one has no rows of late: nothing, a late feed, or its end."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from pipeline.dataset.rows import Batch, Dataset
from pipeline.linalg.arrays import Ints, Mask
from pipeline.model.encoder import Segments
from pipeline.prepare.series.silence import is_too_long
from pipeline.prepare.timeline import WHOLE_WEEKS_YEAR, period_of

# A silence is unusual if it is the segment's longest, and would come about with less than this chance.
_CHANCE = 0.01
# Or if the segment had rows on every one of at least this many days.
_STEADY_DAYS = 8
# An unusual silence of up to this many days, or of one step, is a late feed.
_LATE_DAYS = 14
# One of at least this many days, and steps, is the segment's end.
_ENDED_DAYS, _ENDED_STEPS = 56, 3
_BLOCK_CELLS = 1 << 22


@dataclass(frozen=True, kw_only=True)
class Activity:
    """Each array has an entry for each segment. Only rows with a known target count."""

    seen: Mask  # whether it has any
    first_day: Ints
    silent_from: Ints  # the first day after its last on which other segments have rows
    late: Mask
    ended: Mask

    @classmethod
    def of(cls, rows: Dataset, segments: Segments, time: str, target: str, days: Ints) -> Self:
        """`days` are those on which any segment has a row: the steps that a silence is counted in."""
        count, steps = max(len(segments), 1), len(days)
        # A bit for each segment and day.
        present = np.zeros((count, -(-steps // 8)), np.uint8)
        for segment, step in rows.map(partial(_present, segments, time, target, days)):
            np.bitwise_or.at(present, (segment, step // 8), (128 >> (step % 8)).astype(np.uint8))
        blocks = np.array_split(present, min(count, 1 + count * steps // _BLOCK_CELLS))
        spans = [_spans(np.unpackbits(block, axis=1, count=steps).astype(bool)) for block in blocks]
        first, last, active, longest_gap = np.concatenate(spans, axis=1)

        silence, missed = steps - 1 - last, last - first + 1 - active
        miss_rate = (missed + 0.5) / (missed + active + 1)
        improbable = (miss_rate**silence < _CHANCE) | ((missed == 0) & (active >= _STEADY_DAYS))
        unusual = (active > 0) & (silence > longest_gap) & improbable
        silent_days = days[-1] - days[last]
        steady = active >= _STEADY_DAYS
        is_final = is_too_long(silence, active=active, missed=missed) | (silent_days >= WHOLE_WEEKS_YEAR)
        return cls(
            seen=active > 0,
            first_day=days[first],
            silent_from=np.append(days, days[-1] + 1)[last + 1],
            late=unusual & steady & ((silent_days <= _LATE_DAYS) | (silence == 1)),
            ended=unusual & is_final & (silent_days >= _ENDED_DAYS) & (silence >= _ENDED_STEPS),
        )


def _present(segments: Segments, time: str, target: str, days: Ints, batch: Batch) -> tuple[Ints, Ints]:
    """The segment of each row that counts, and its place among `days`."""
    day = period_of(batch, time)
    counts = (day >= days[0]) & (day <= days[-1]) & ~np.isnan(batch.number(target))
    return np.maximum(segments.of(batch), 0)[counts], np.searchsorted(days, day[counts])


def _spans(present: Mask) -> Ints:
    """From shape (segments, steps): the first and last steps with rows, their number, and the longest gap."""
    step = np.arange(present.shape[1], dtype=np.int32)
    latest = np.maximum.accumulate(np.where(present, step, -1), axis=1)
    resumes = present[:, 1:] & (latest[:, :-1] >= 0)
    gaps = np.where(resumes, step[:-1] - latest[:, :-1], 0)
    return np.array(
        [present.argmax(axis=1), latest[:, -1], present.sum(axis=1), gaps.max(axis=1, initial=0)], np.int64
    )
