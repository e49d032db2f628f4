"""The scale that a target is fitted on: its own, which is "", or "log" or "log1p"."""

import numpy as np

from pipeline.fitting.choose.regression import Regression
from pipeline.fitting.choose.sample import Sample
from pipeline.linalg.arrays import Floats

# A logarithm is nearly a straight line unless the highest target is this many times the lowest.
MIN_SCALE_RANGE = 1.5
# e^300 is beyond any target that can be fitted, and still has a finite square.
_MAX_EXPONENT = 300


def logarithm_for(sample: Sample) -> str:
    """The one that is worth trying, if any."""
    if sample.lowest < 0 or sample.target.max() < MIN_SCALE_RANGE * sample.target.min():
        return ""
    return "log" if sample.lowest > 0 else "log1p"


def response_on(sample: Sample, scale: str) -> Floats:
    if not scale:
        return sample.target
    return np.log(sample.target) if scale == "log" else np.log1p(sample.target)


def squared_errors(model: Regression, scale: str, floor: float | None) -> Floats:
    """Each row's weighted leave-one-out error on the target's own scale, after smearing and the floor.

    There is an entry for each row that has a weight, in the order of `basis.rows[basis.present]`.
    """
    basis = model.basis
    root = np.where(basis.present, basis.root, 1)
    predicted = response_on(basis.sample, scale)[basis.rows] - model.loo_residual / root
    if scale:
        smeared = basis.weight * np.exp(model.residual / root)
        smearing = smeared.sum(axis=1, keepdims=True) / basis.weight.sum(axis=1, keepdims=True)
        predicted = np.exp(np.minimum(predicted, _MAX_EXPONENT)) * smearing - (1 if scale == "log1p" else 0)
    if floor is not None:
        predicted = np.maximum(predicted, floor)
    return np.asarray(basis.weight * (basis.sample.target[basis.rows] - predicted) ** 2)[basis.present]
