"""Predictions as any kind of model gives them, and what their errors are summed by."""

from collections.abc import Sequence
from dataclasses import dataclass

from pipeline.linalg.arrays import Floats


@dataclass(frozen=True)
class Prediction:
    """On the target's own scale, with an entry for each row and NaN where there is none.

    The 95% interval runs from `value - below` to `value + above`.
    """

    value: Floats
    above: Floats
    below: Floats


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
