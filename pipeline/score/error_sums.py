"""The sums that error metrics are made from. They add up over partitions and over calls of `predict`."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from pipeline.linalg.arrays import Floats, Ints, Mask, sums_by
from pipeline.model.prediction import Prediction, SegmentCentres

# An exact fit has intervals of no width, which rounding would miss without this share to spare.
_ROUNDING = 1e-12


def is_covered(actual: Floats, prediction: Prediction, typical: float) -> Mask:
    """Whether each actual value lies in its interval. `typical` is a usual value of the target."""
    slack = _ROUNDING * (np.abs(actual) + abs(typical))
    excess = actual - prediction.value
    return np.asarray((excess <= prediction.above + slack) & (-excess <= prediction.below + slack))


@dataclass(frozen=True, kw_only=True)
class ErrorSums:
    """Weighted sums over rows. Each array has an entry for each segment, then one for the rows in none."""

    n: Floats  # the rows, unweighted
    weight: Floats
    squared: Floats  # (predicted - actual)²
    absolute: Floats  # |predicted - actual|
    error: Floats  # predicted - actual
    size: Floats  # |actual|
    offset: Floats  # actual - the segment's centre, which keeps the digits that a plain sum of squares loses
    offset_squared: Floats
    intervals: Floats  # the rows that have one, unweighted
    covered: Floats  # the rows inside theirs, unweighted
    baseline_squared: Floats
    baseline_absolute: Floats

    @classmethod
    def zeros(cls, groups: int) -> Self:
        return cls(**{field.name: np.zeros(groups) for field in fields(cls)})

    @classmethod
    def of(
        cls,
        *,
        actual: Floats,
        prediction: Prediction,
        baseline: Floats,
        segment: Ints,
        centres: SegmentCentres,
        weight: Floats | None = None,
        rows: Mask | None = None,
    ) -> Self:
        """Over those of `rows`, by default all, that have a prediction, an actual value and a weight above 0.

        Arrays have one entry a row. `baseline` is the simple guess, and `segment` is -1 for a row in none.
        """
        error = prediction.value - actual
        counts = ~np.isnan(error)
        if rows is not None:
            counts &= rows
        if weight is not None:
            counts &= weight > 0
        keep = slice(None) if counts.all() else np.flatnonzero(counts)

        groups = len(centres.values)
        # Without segments, there is one group and nothing to look up.
        group = segment[keep] % groups if groups > 1 else segment[:0]
        covered = is_covered(actual, prediction, centres.overall)[keep]
        error = error[keep]
        baseline_error = (baseline - actual)[keep]
        actual = actual[keep]
        offset = actual - (centres.values[group] if groups > 1 else centres.overall)
        ones = np.ones_like(actual)

        def total(values: Floats | Mask) -> Floats:
            return sums_by(group, groups, [values])[:, 0]

        def weighted(values: Floats) -> Floats:
            return total(values if weight is None else values * weight[keep])

        return cls(
            n=total(ones),
            weight=weighted(ones),
            squared=weighted(error**2),
            absolute=weighted(np.abs(error)),
            error=weighted(error),
            size=weighted(np.abs(actual)),
            offset=weighted(offset),
            offset_squared=weighted(offset**2),
            intervals=total(~np.isnan(prediction.above[keep])),
            covered=total(covered),
            baseline_squared=weighted(baseline_error**2),
            baseline_absolute=weighted(np.abs(baseline_error)),
        )

    def __add__(self, other: "ErrorSums") -> "ErrorSums":
        return ErrorSums(**{name: sums + getattr(other, name) for name, sums in vars(self).items()})

    def whole_then_segments(self) -> "ErrorSums":
        """In the order of a table of metrics: the sums over all rows, then each segment's."""
        return ErrorSums(**{name: np.append(sums.sum(), sums[:-1]) for name, sums in vars(self).items()})

    @property
    def rows(self) -> int:
        return int(self.n.sum())
