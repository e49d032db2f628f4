"""Divides rows into groups by one trait: by its levels, or into bins of a number."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.linalg.arrays import Floats, Ints
from pipeline.linalg.distributions import chi2_tail
from pipeline.model.calibrated import look_up

MIN_BIN_ROWS = 50
# The middle of a number's range has bins of this share. Towards each end they halve, down to the least.
MIDDLE_SHARE = 1 / 8
LEAST_SHARE = 1 / 256
# The chance that any trait is used, where the errors depend on none.
SIGNIFICANCE = 0.05
# Values that differ by less than this share of their range are equal but for rounding.
_TIE = 1e-9


@dataclass(frozen=True, kw_only=True)
class Groups:
    """`values` and `codes` have one entry a row; `rows` and `knots`, the bins' medians, one a group."""

    trait: str
    values: NDArray[Any]
    codes: Ints
    rows: Ints
    knots: Floats | None

    def at_rows(self, table: Floats) -> Floats:
        """What a table with an entry for each group gives each row."""
        return look_up(table, self.knots, self.values)

    def sums(self, values: NDArray[Any]) -> Floats:
        return np.bincount(self.codes, values, len(self.rows)).astype(np.float64)


def groups_of(trait: str, values: NDArray[Any], levels: int | None) -> Groups | None:
    """None where all rows are in one group. A trait without `levels` is a number."""
    if values.min() == values.max():
        return None
    if levels is not None:
        return Groups(
            trait=trait, values=values, codes=values, rows=np.bincount(values, None, levels), knots=None
        )
    ascending = np.sort(values)
    cuts = ascending[_cut_ranks(len(values))]
    if not len(cuts):
        return None
    # Equal values share a bin, so some cuts fall together, and the first may have nothing below it.
    starts = np.unique(np.append(0, np.searchsorted(ascending, cuts - _TIE * (cuts[-1] - cuts[0]))))
    if len(starts) == 1:
        return None
    rows = np.diff(starts, append=len(values))
    codes = np.searchsorted(ascending[starts[1:]], values, side="right")
    return Groups(trait=trait, values=values, codes=codes, rows=rows, knots=ascending[starts + rows // 2])


def _cut_ranks(rows: int) -> Ints:
    """Ascending, and the same from either end."""
    middle = max(MIN_BIN_ROWS, int(MIDDLE_SHARE * rows))
    ranks = []
    rank = max(MIN_BIN_ROWS, int(LEAST_SHARE * rows))
    while 2 * rank + MIN_BIN_ROWS <= rows:
        ranks += [rank, rows - rank]
        rank += min(rank, middle)
    return np.sort(np.array(ranks, np.int64))


def is_significant(statistic: float, df: int, tests: int) -> bool:
    """For a χ² statistic that is one of so many `tests`."""
    return bool(chi2_tail(np.array(statistic), np.array(float(df))) < SIGNIFICANCE / tests)
