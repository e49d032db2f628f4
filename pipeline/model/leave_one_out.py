"""What a model would say of each fitted row had it been fitted on all the others, without refitting."""

from dataclasses import dataclass

import numpy as np

from pipeline.linalg.arrays import Floats, Ints, Mask
from pipeline.model.encoder import EncodedBatch
from pipeline.model.intervals import RowEstimates
from pipeline.model.model import POOLED, Model

# A row whose hat value is this close to 1 has a term to itself, and no other row predicts it.
_ALONE = 1e-9
# Leaving a row out moves its prediction against its error, which among equal predictions would give that
# error away. So a row keeps its position, unless its hat value is above this: then that gives away more.
_SLIGHT_HAT = 0.05


@dataclass(frozen=True, kw_only=True)
class LeaveOneOut:
    """Arrays have one entry a row, which means something only where it is `tested`."""

    tested: Mask  # the rows with a target that the others determine
    alone: Mask  # the fitted rows that the others do not determine, or too barely for these formulas
    estimate: RowEstimates  # `Model.with_interval` makes a prediction of it
    baseline: Floats  # the mean target of the segment's other rows


def leave_one_out(model: Model, encoded: EncodedBatch, estimate: RowEstimates) -> LeaveOneOut:
    """From the `estimate` of `Model.score`. With residual e, weight w, leverage h and total weight W:

    e(-i)        = e / (1 - w h)
    h(-i)        = h / (1 - w h)
    s²(-i)       = (df s² - w e e(-i)) / (df - 1)
    smearing(-i) = (W smearing - w exp(e) smearing_share) / (W - w)

    A row that took no part in the fit, such as a zero under a log target, keeps its estimate.
    """
    figures = model.figures
    fitted = encoded.inputs.usable
    weight = estimate.weight
    residual = encoded.inputs.response - model.encoder.design.target_centre - estimate.centred
    df_resid = figures.df_resid[estimate.fit]
    df_without = df_resid - 1
    t_quantile = figures.t_quantile_without_a_row[estimate.fit]
    if not fitted.all():
        weight = np.where(fitted, weight, 0.0)
        residual = np.where(fitted, residual, 0.0)
        df_without = np.where(fitted, df_without, df_resid)
        t_quantile = np.where(fitted, t_quantile, estimate.t_quantile)

    one_less_hat = 1 - weight * estimate.leverage
    deleted_residual = residual / one_less_hat
    # Rounding can take an exact fit's sum just below zero.
    deleted_sse = np.maximum(df_resid * estimate.variance - weight * residual * deleted_residual, 0)

    smearing = estimate.smearing
    if model.is_log:
        total_weight = figures.weight[estimate.fit]
        share = 1.0 if model.smearing_share is None else model.smearing_share[estimate.fit]
        ratio = figures.smearing_ratios(residual, weight, estimate.fit)
        smearing = (total_weight * smearing - weight * ratio * share) / (total_weight - weight)

    centred = estimate.centred + (residual - deleted_residual)
    deleted = RowEstimates(
        fit=estimate.fit,
        centred=centred,
        position=np.where(one_less_hat < 1 - _SLIGHT_HAT, centred, estimate.position),
        leverage=estimate.leverage / one_less_hat,
        weight=estimate.weight,
        variance=deleted_sse / df_without,
        t_quantile=t_quantile,
        smearing=smearing,
        rounding=estimate.rounding / one_less_hat,
    )
    alone = fitted & ~(one_less_hat > _ALONE)
    return LeaveOneOut(
        tested=encoded.inputs.measured & ~alone & ~np.isnan(estimate.centred),
        alone=alone,
        estimate=deleted,
        baseline=_mean_of_the_others(model, encoded, estimate.weight),
    )


def _mean_of_the_others(model: Model, encoded: EncodedBatch, weight: Floats | float) -> Floats:
    """mean(-i) = mean + (mean - y) w / (W - w), in the row's segment, or if alone there in the table."""
    figures = model.figures
    source: Ints | int = POOLED
    if model.segmented:
        source = np.where(figures.rows > 1, np.arange(len(figures.rows)), POOLED)[encoded.segment]
    mean = figures.mean[source]
    return np.asarray(mean + (mean - encoded.inputs.actual) * weight / (figures.weight[source] - weight))
