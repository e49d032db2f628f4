"""The factor that takes a log target's exp(fitted), which estimates its median, to its mean."""

from dataclasses import replace
from functools import partial

import numpy as np

from pipeline.dataset.rows import Batch, RowFilter
from pipeline.fitting.accumulate import Training, encode
from pipeline.linalg.arrays import Floats, sums_by
from pipeline.model.fit import Fit
from pipeline.model.inputs import none_of
from pipeline.model.model import POOLED, Model
from pipeline.model.per_fit import PerFit

# Where negative values outweigh the rest, the factor must still be positive.
_LEAST_SHARE = 1e-12


def with_smearing(model: Model, training: Training) -> Model:
    """Duan's factor D, scaled so that the total also allows for the rows that have no logarithm.

    With m = exp(fitted), y = the target plus its offset, F the fitted rows and Z those where y <= 0:

        D        = Σ_F w y / m  /  Σ_F w
        share    = (Σ_F w m + Σ_Z w y / D) / (Σ_F w m + Σ_Z w m)
        smearing = D share

    A wild row counts in D as if y = m. The rows of Z also join the mean that is the baseline.
    """
    sums = training.rows.map_reduce(partial(_sums, model, training.row_filter), PerFit.__add__)

    def completed(fit: Fit, sums: Floats) -> tuple[Fit, Floats]:
        ratios, fitted_medians, other_medians, other_values, other_weight = sums.T
        duan = ratios / fit.weight
        share = (fitted_medians + other_values / duan) / (fitted_medians + other_medians)
        share = np.where(other_weight > 0, np.maximum(share, _LEAST_SHARE), 1.0)
        other_total = other_values - model.target_offset * other_weight
        mean = fit.mean + (other_total - other_weight * fit.mean) / (fit.weight + other_weight)
        return replace(fit, smearing=duan * share, mean=mean), share

    pooled, share = completed(model.pooled, sums.pooled)
    segmented = None
    if model.segmented is not None and sums.segmented is not None:
        segmented, segment_shares = completed(model.segmented, sums.segmented)
        share = np.append(segment_shares, share)
    return replace(model, pooled=pooled, segmented=segmented, smearing_share=share)


def _sums(model: Model, row_filter: RowFilter | None, batch: Batch) -> PerFit[Floats]:
    """Shape (groups, 5): Σ_F w y / m, Σ_F w m, Σ_Z w m, Σ_Z w y and Σ_Z w."""
    encoded, fitted = encode(model.encoder, row_filter, batch)
    inputs, centre = encoded.inputs, model.encoder.design.target_centre
    values = inputs.actual + model.target_offset
    without_log = inputs.measured & (values <= 0) & none_of(inputs.faults.values(), batch.height)
    if row_filter and without_log.any():
        without_log &= row_filter(batch)

    def of_fit(fit: Fit, by_segment: bool) -> Floats:
        groups = len(fit.solved)
        sample = encoded.sample(fitted, by_segment)
        centred = fit.predict(sample)
        weight = 1.0 if sample.weight is None else sample.weight
        which = sample.group if by_segment else POOLED
        ratios = model.figures.smearing_ratios(sample.response - centred, weight, which)
        of_fitted = [ratios, np.exp(centred + centre)]

        others = encoded.sample(without_log, by_segment)
        leverage, determined = fit.leverage(others)
        # Far outside the fitted rows, one row's exp(fitted) could outweigh all the rest.
        inside = determined & (others.weighted(leverage) <= 1)
        of_others = [np.exp(fit.predict(others) + centre), others.take(values), np.ones(len(inside))]
        return np.hstack(
            [
                sums_by(sample.group, groups, [sample.weighted(each) for each in of_fitted]),
                sums_by(others.group, groups, [np.where(inside, others.weighted(v), 0) for v in of_others]),
            ]
        )

    return model.fits.map(of_fit, model.fits.by_segment)
