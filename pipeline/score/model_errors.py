"""A regression's errors on one partition: as it predicts the rows, and with each row left out in turn."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pipeline.dataset import hashing
from pipeline.dataset.rows import Batch
from pipeline.linalg.arrays import Floats, Mask
from pipeline.model.encoder import EncodedBatch
from pipeline.model.intervals import RowEstimates
from pipeline.model.leave_one_out import leave_one_out
from pipeline.model.model import Model
from pipeline.model.prediction import Prediction
from pipeline.score.error_sums import ErrorSums
from pipeline.score.level_coverage import LevelCounts


def error_sums(
    model: Model, encoded: EncodedBatch, rows: Mask, prediction: Prediction, baseline: Floats | None = None
) -> ErrorSums:
    """A regression's errors on `rows`. Unless another is given, the baseline is the segment's mean."""
    return ErrorSums.of(
        actual=encoded.inputs.actual,
        prediction=prediction,
        baseline=model.baseline[encoded.segment] if baseline is None else baseline,
        segment=encoded.segment,
        centres=model.centres,
        weight=encoded.inputs.weight,
        rows=rows,
    )


@dataclass(frozen=True)
class LeftOutErrors:
    """`remote` has the `row_hashes` of the rows that are too far out for leave-one-out's formulas."""

    errors: ErrorSums
    levels: LevelCounts
    remote: list[int]

    @classmethod
    def of(cls, model: Model, batch: Batch, encoded: EncodedBatch, estimate: RowEstimates) -> Self:
        loo = leave_one_out(model, encoded, estimate)
        prediction = model.with_interval(encoded, loo.estimate)
        return cls(
            errors=error_sums(model, encoded, loo.tested, prediction, loo.baseline),
            levels=LevelCounts.of(model, encoded, loo.tested, prediction),
            remote=_remote_hashes(model, batch, encoded, loo.alone),
        )

    def __add__(self, other: "LeftOutErrors") -> "LeftOutErrors":
        return LeftOutErrors(
            self.errors + other.errors, self.levels + other.levels, self.remote + other.remote
        )


def row_hashes(model: Model, batch: Batch) -> hashing.Hashes:
    return hashing.stable(batch.raw(column.name) for column in model.columns)


def _remote_hashes(model: Model, batch: Batch, encoded: EncodedBatch, alone: Mask) -> list[int]:
    """Of the rows that are `alone`, those with a number beyond the others' range by more than its width.

    The rest have a level to themselves, or the like, and no refit could predict them.
    """
    others = encoded.inputs.usable & ~alone
    if not alone.any() or not others.any():
        return []
    remote = np.zeros_like(alone)
    for values in encoded.inputs.numbers.values():
        low, high = values[others].min(), values[others].max()
        remote |= alone & (np.abs(values - np.clip(values, low, high)) > high - low)
    return row_hashes(model, batch)[remote].tolist() if remote.any() else []
