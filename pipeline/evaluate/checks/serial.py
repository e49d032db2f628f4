"""The Durbin-Watson statistic, over partitions that follow one another in order."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
import polars as pl

from pipeline.dataset.spool import Part, Spool
from pipeline.linalg.arrays import Floats, order_by, run_starts, sums_by
from pipeline.model.per_fit import PerFit
from pipeline.score.residuals import RESIDUALS


@dataclass(frozen=True)
class _Stretch:
    """Each group's consecutive residuals. `first` and `last` are NaN where it has none."""

    first: Floats
    last: Floats
    steps: Floats
    squares: Floats

    def __add__(self, later: "_Stretch") -> "_Stretch":
        return _Stretch(
            first=np.where(np.isnan(self.first), later.first, self.first),
            last=np.where(np.isnan(later.last), self.last, later.last),
            steps=self.steps + later.steps + np.nan_to_num(later.first - self.last) ** 2,
            squares=self.squares + later.squares,
        )


def durbin_watson(spool: Spool, parts: Sequence[Part], groups: PerFit[int]) -> PerFit[Floats]:
    """sum (r[i] - r[i-1])² / sum r[i]² for each group, from the parts of an `Assessment`, sorted."""

    def of_part(part: Part) -> PerFit[_Stretch]:
        return groups.map(partial(_stretch, part.read()), groups.by_segment, RESIDUALS)

    stretches = reduce(PerFit.__add__, spool.executor.map(of_part, parts))
    return stretches.map(lambda stretch: stretch.steps / stretch.squares)


def _stretch(frame: pl.DataFrame, groups: int, by_segment: bool, column: str) -> _Stretch:
    r = frame[column].to_numpy()
    dated = frame["day"].is_not_null().to_numpy() if "day" in frame else True
    rows = np.flatnonzero(np.isfinite(r) & dated)
    group = frame["segment"].to_numpy()[rows] if by_segment else np.zeros_like(rows)
    if by_segment:
        order = order_by(group, groups)
        rows, group = rows[order], group[order]
    r, starts = r[rows], run_starts(group)
    first, last = np.full((2, groups), np.nan)
    steps = np.diff(r, prepend=0.0)
    if len(r):
        first[group[starts]] = r[starts]
        last[group[starts]] = r[np.roll(starts, -1) - 1]
        steps[starts] = 0.0
    return _Stretch(first, last, *sums_by(group, groups, [steps**2, r**2]).T)
