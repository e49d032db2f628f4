"""The Durbin-Watson statistic, over partitions that follow one another in order."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from pipeline.dataset.spool import Part, Spool
from pipeline.fit.accumulate import add_each
from pipeline.linalg.arrays import Floats, order_by, run_starts, sums_by


@dataclass(frozen=True)
class _Stretch:
    """Each group's consecutive residuals. `first` and `last` are NaN where it has none."""

    first: Floats
    last: Floats
    steps: Floats
    squares: Floats

    def __add__(self, later: "_Stretch") -> "_Stretch":
        return _Stretch(
            np.where(np.isnan(self.first), later.first, self.first),
            np.where(np.isnan(later.last), self.last, later.last),
            self.steps + later.steps + np.nan_to_num(later.first - self.last) ** 2,
            self.squares + later.squares,
        )


def durbin_watson(spool: Spool, parts: Sequence[Part], groups: Sequence[int]) -> list[Floats]:
    """For the pooled fit and then the segments', from the parts of an `Assessment`, sorted."""
    stretches = reduce(add_each, spool.executor.map(partial(_stretches, groups), parts))
    return [stretch.steps / stretch.squares for stretch in stretches]


def _stretches(sizes: Sequence[int], part: Part) -> list[_Stretch]:
    frame, stretches = part.read(), []
    for by_segment, groups in enumerate(sizes):
        r = frame[f"r{by_segment}"].to_numpy()
        rows = np.flatnonzero(
            np.isfinite(r) & (frame["day"].is_not_null().to_numpy() if "day" in frame else True)
        )
        group = frame["segment"].to_numpy()[rows] if by_segment else np.zeros_like(rows)
        if by_segment:
            order = order_by(group, groups)
            rows, group = rows[order], group[order]
        r, starts = r[rows], run_starts(group)
        first, last = np.full((2, groups), np.nan)
        steps = np.diff(r, prepend=0.0)
        if len(r):
            first[group[starts]], last[group[starts]], steps[starts] = (
                r[starts],
                r[np.roll(starts, -1) - 1],
                0.0,
            )
        stretches.append(_Stretch(first, last, *sums_by(group, groups, [steps**2, r**2]).T))
    return stretches
