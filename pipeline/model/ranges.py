"""The range that a numeric input had in the fitted rows."""

from dataclasses import dataclass

from pipeline.linalg.arrays import Floats, Mask

# A value is far outside when it is beyond an end by this share of the range,
FAR_SHARE = 0.1
# or when all fitted values were positive and it is less than this share of the lowest.
FAR_RATIO = 0.5


@dataclass(frozen=True)
class FittedRange:
    low: float
    high: float

    def is_far_from(self, values: Floats) -> Mask:
        """Which values lie far enough outside it to deserve a note. A new row is often just outside."""
        margin = FAR_SHARE * (self.high - self.low)
        lowest = self.low - margin
        if self.low > 0:
            lowest = max(lowest, FAR_RATIO * self.low)
        return (values < lowest) | (values > self.high + margin)

    def __str__(self) -> str:
        return f"{self.low:.6g} to {self.high:.6g}"
