"""The sums that error metrics are made from. They add up over partitions and over calls of `predict`."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from pipeline.linalg.arrays import Floats, Ints, Mask, sums_by
from pipeline.model.encoder import EncodedBatch
from pipeline.model.model import Model, Prediction


@dataclass(frozen=True)
class ErrorSums:
    """Weighted sums over rows. Each array has an entry for each segment, then one for the rows in none."""

    n: Floats  # the rows, unweighted
    weight: Floats
    squared: Floats  # (predicted - actual)²
    absolute: Floats  # |predicted - actual|
    error: Floats  # predicted - actual
    size: Floats  # |actual|
    offset: Floats  # actual - `Model.baseline`, which keeps the digits that a plain sum of squares loses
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
        cls, model: Model, encoded: EncodedBatch, rows: Mask, prediction: Prediction, baseline: Floats
    ) -> Self:
        """Over those of `rows` that have a prediction, an actual value and a weight."""
        actual, weight = encoded.inputs.actual, encoded.inputs.weight
        error = prediction.value - actual
        rows = rows & encoded.inputs.measured & ~np.isnan(error)
        keep = slice(None) if rows.all() else np.flatnonzero(rows)
        segment: Ints = encoded.segment[keep] % len(model.baseline)
        # An exact fit has intervals of no width, which the rounding of a prediction would miss.
        slack = 1e-12 * (np.abs(actual) + abs(model.pooled.mean[0]))
        covered = ((-error <= prediction.above + slack) & (error <= prediction.below + slack))[keep]
        error, miss, actual = error[keep], (baseline - actual)[keep], actual[keep]
        offset = actual - model.baseline[segment]
        ones = np.ones_like(actual)

        def total(values: Floats | Mask) -> Floats:
            return sums_by(segment, len(model.baseline), [values])[:, 0]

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
            baseline_squared=weighted(miss**2),
            baseline_absolute=weighted(np.abs(miss)),
        )

    def __add__(self, other: "ErrorSums") -> "ErrorSums":
        return ErrorSums(**{name: sums + getattr(other, name) for name, sums in vars(self).items()})

    @property
    def rows(self) -> int:
        return int(self.n.sum())
