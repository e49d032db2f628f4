"""Gives a fitted model its calibrated interval, and tests that on rows which did not calibrate it."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pipeline.dataset.rows import Batch
from pipeline.fitting.calibration.groups import Groups, groups_of
from pipeline.fitting.calibration.spread import learn_spread, most_telling
from pipeline.fitting.calibration.tails import TAIL, learn_tail
from pipeline.linalg.arrays import Floats, Mask
from pipeline.model.calibrated import Adjustment, CalibratedInterval, level_counts, traits
from pipeline.model.encoder import EncodedBatch
from pipeline.model.intervals import ClassicInterval
from pipeline.model.leave_one_out import LeaveOneOut, leave_one_out
from pipeline.model.model import Model
from pipeline.model.prediction import Prediction
from pipeline.model.spec import ModelSpec

# With fewer fitted rows, the tails are too thinly seen to beat the classic interval.
DEFAULT_FROM_ROWS = 500
# With fewer errors, not even the largest marks a tail.
MIN_ERRORS = round(1 / TAIL)
FOLDS = 4
# Adjustments multiply, and could run away for a rare mix of traits. So a margin is at most this many times
# the largest error.
WIDEST_OVER_LARGEST = 2
# The leave-one-out errors of a level's few rows are made of each other, and so seem to foretell each other.
# A category with fewer fitted rows than this for each level is no trait.
MIN_ROWS_A_LEVEL = 10


def is_calibrated(spec: ModelSpec, fitted_rows: float) -> bool:
    return spec.interval == CalibratedInterval.name if spec.interval else fitted_rows >= DEFAULT_FROM_ROWS


@dataclass(frozen=True, kw_only=True)
class CalibrationRows:
    """A sample of the rows that `model` was fitted from. Arrays have one entry a row."""

    model: Model
    encoded: EncodedBatch
    loo: LeaveOneOut
    errors: Floats  # leave-one-out, in classic margins; minus infinity where a log target is undefined
    informative: Mask
    lowest: float | None  # the floor, as a centred response

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, model: Model, sample: Batch) -> Self:
        encoded = model.encoder.encode(sample)
        loo = leave_one_out(model, encoded, model.score(encoded).estimate)
        estimate, centre = loo.estimate, model.encoder.design.target_centre
        response = np.where(np.isnan(encoded.inputs.response), -np.inf, encoded.inputs.response - centre)
        lowest = None if model.floor is None or model.is_log else model.floor - centre
        predicted = estimate.centred if lowest is None else np.maximum(estimate.centred, lowest)
        error = response - predicted
        errors = error / ClassicInterval().margins(encoded, estimate).above
        is_exact = (estimate.variance == 0) & (np.abs(error) <= estimate.rounding)
        informative = loo.tested & ~is_exact & ~np.isnan(errors)
        return cls(
            model=model, encoded=encoded, loo=loo, errors=errors, informative=informative, lowest=lowest
        )

    @np.errstate(all="ignore")
    def calibrated(self, rows: Mask | None = None) -> Model:
        """The model, with the interval that these of the rows give; by default, all of them."""
        chosen = np.flatnonzero(self.informative if rows is None else self.informative & rows)
        levels = level_counts(self.model.encoder)
        values = {
            trait: each[chosen]
            for trait, each in traits(self.encoded, self.loo.estimate).items()
            if levels.get(trait, 0) * MIN_ROWS_A_LEVEL <= self.model.pooled.rows[0]
        }
        interval = learn_interval(self.errors[chosen], values, levels)
        return replace(self.model, interval=replace(interval, lowest=self.lowest))

    def cross_fitted(self) -> Prediction:
        """Each row's leave-one-out prediction, in an interval that the other folds calibrated."""
        fold = np.arange(len(self.errors)) % FOLDS
        by_fold = [
            self.calibrated(fold != left_out).with_interval(self.encoded, self.loo.estimate)
            for left_out in range(FOLDS)
        ]
        return Prediction(
            value=by_fold[0].value,
            above=np.choose(fold, [each.above for each in by_fold]),
            below=np.choose(fold, [each.below for each in by_fold]),
        )


def learn_interval(
    errors: Floats, values: dict[str, NDArray[Any]], levels: dict[str, int]
) -> CalibratedInterval:
    """First how the errors' size varies with each trait, which all rows tell; then each tail's own reach.

    `values` has each trait's value for each error, and `levels` the number of levels of those with levels.
    """
    finite = errors[np.isfinite(errors)]
    if len(errors) < MIN_ERRORS or not finite.any():
        return CalibratedInterval()
    candidates = [groups_of(trait, each, levels.get(trait)) for trait, each in values.items()]
    groupings = most_telling(errors, [groups for groups in candidates if groups is not None])
    spread, log_sizes = learn_spread(errors, groupings)
    standardised = errors / np.exp(log_sizes)
    below, below_tables = learn_tail(-standardised, groupings)
    above, above_tables = learn_tail(standardised, groupings)

    def adjustment(groups: Groups) -> Adjustment:
        trait = groups.trait
        return Adjustment(
            trait=trait,
            knots=groups.knots,
            below=spread[trait] + below_tables[trait],
            above=spread[trait] + above_tables[trait],
        )

    adjustments = tuple(each for each in map(adjustment, groupings) if each.below.any() or each.above.any())
    widest = WIDEST_OVER_LARGEST * float(np.abs(finite).max())
    return CalibratedInterval(
        below=below,
        above=above,
        adjustments=adjustments,
        # Only an unbounded margin reaches the zeros of a log target.
        widest_below=None if np.isneginf(errors).any() else widest,
        widest_above=widest,
    )
