"""How many rows of each level lie inside their interval. The counts add up over partitions."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pipeline.linalg.arrays import Ints, Mask
from pipeline.model.encoder import EncodedBatch
from pipeline.model.model import Model
from pipeline.model.prediction import Prediction
from pipeline.score.error_sums import is_covered


@dataclass(frozen=True)
class LevelCounts:
    """For each of the design's categories, in order, an array of shape (levels, 2): rows outside, inside."""

    by_factor: tuple[Ints, ...]

    @classmethod
    def of(cls, model: Model, encoded: EncodedBatch, rows: Mask, prediction: Prediction) -> Self:
        """Over those of `rows` that have a target and an interval."""
        factors = model.encoder.design.levels
        if not factors:
            return cls(())
        counted = rows & encoded.inputs.measured & ~np.isnan(prediction.value + prediction.above)
        keep = slice(None) if counted.all() else np.flatnonzero(counted)
        inside = is_covered(encoded.inputs.actual, prediction, model.centres.overall)[keep]
        return cls(
            tuple(
                np.bincount(2 * encoded.codes[factor][keep] + inside, None, 2 * len(levels)).reshape(-1, 2)
                for factor, levels in factors.items()
            )
        )

    def __add__(self, other: "LevelCounts") -> "LevelCounts":
        return LevelCounts(tuple(map(np.add, self.by_factor, other.by_factor)))

    def __sub__(self, other: "LevelCounts") -> "LevelCounts":
        return LevelCounts(tuple(map(np.subtract, self.by_factor, other.by_factor)))
