"""Predictions as any kind of model gives them, and what their errors are summed by."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.linalg.arrays import Floats


@dataclass(frozen=True)
class Prediction:
    """On the target's own scale, with an entry for each row and NaN where there is none.

    The 95% interval runs from `value - below` to `value + above`.
    """

    value: Floats
    above: Floats
    below: Floats

    def at_least(self, floor: float | None) -> "Prediction":
        """With the value, and each end of the interval, raised to `floor` where it is lower."""
        if floor is None:
            return self
        value = np.maximum(self.value, floor)
        lift = value - self.value
        below = np.minimum(self.below, value - floor)
        # A reader computes value - below, and rounding must not take that under the floor.
        too_low = np.flatnonzero(value - below < floor)
        below[too_low] = np.nextafter(below[too_low], 0)
        return Prediction(value=value, above=np.maximum(self.above - lift, 0), below=below)


@dataclass(frozen=True, kw_only=True)
class SegmentCentres:
    """A model's segments, each with a typical value of the target, such as its mean.

    Sums of squares are taken about the centre, which keeps digits. It does not otherwise affect a metric.
    """

    labels: Sequence[str]  # none without --by
    values: Floats  # one for each label, then one for the rows that are in no segment

    @property
    def overall(self) -> float:
        return float(self.values[-1])
