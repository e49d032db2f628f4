"""Predictions as any kind of model gives them, and what their errors are summed by."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.linalg.arrays import Floats

# Those that a double holds exactly, so that rounding with them gives a short decimal.
_POWERS_OF_TEN = np.array([float(10**exponent) for exponent in range(23)])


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

    def rounded_outwards(self, digits: int) -> "Prediction":
        """With margins of so many significant digits."""
        return Prediction(
            value=self.value, above=_rounded_up(self.above, digits), below=_rounded_up(self.below, digits)
        )


def _rounded_up(values: Floats, digits: int) -> Floats:
    """Values that are too large or too small for `_POWERS_OF_TEN` keep more digits."""
    with np.errstate(all="ignore"):
        decimals = (digits - 1 - np.floor(np.log10(values))).astype(np.intp)
    # Clipping leaves one of the two at 1.
    up = _POWERS_OF_TEN.take(decimals, mode="clip")
    down = _POWERS_OF_TEN.take(-decimals, mode="clip")
    rounded = np.ceil(values * up / down) * down / up
    return np.where(decimals < len(_POWERS_OF_TEN), rounded, values)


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
