"""How much of each seasonal pattern to believe.

A swing is a period's sales over their local level, less 1. A pattern is a guess at the swings from other
cycles. Swings and weights are (series, history), and patterns (series, history + horizon).
"""

import numpy as np

from pipeline.forecast.method.smoothing import weighted_mean
from pipeline.linalg.arrays import Floats

LEAST_FACTOR = 0.02
# A prior belief in a pattern is worth this many periods, and the belief of all series twice as many.
PRIOR_PERIODS = 8
_MOST_POOLED_BELIEF = 1.1
_MOST_BELIEF = 1.2
# Added to a mean squared swing, so that a constant series has no endless say, nor endless weight.
_LEAST_SQUARE_FOR_SAY = 1e-4
_LEAST_SQUARE_FOR_WEIGHT = 1e-6


def steadiness_of(swing: Floats, weight: Floats) -> Floats:
    """Each series' say in a shared pattern: the less it swings, the more."""
    return np.asarray((weighted_mean(swing**2, weight) + _LEAST_SQUARE_FOR_SAY) ** -0.5)


def belief_in(patterns: list[Floats], swing: Floats, weight: Floats, prior: list[float]) -> Floats:
    """Each series' coefficients of its swings on the patterns, as (series, patterns).

    A ridge regression draws them towards those of all series together, and those towards the prior.
    """
    design = np.stack([pattern[:, : swing.shape[1]] for pattern in patterns], axis=1)
    weight = np.maximum(weight, 0)
    weighted = design * (weight / (weighted_mean(swing**2, weight) + _LEAST_SQUARE_FOR_WEIGHT))[:, None]
    gram = weighted @ design.transpose(0, 2, 1)
    moment = weighted @ swing[..., None]
    ridge = PRIOR_PERIODS * np.eye(len(patterns))
    pooled = np.linalg.solve(gram.sum(0) + ridge, moment.sum(0) + ridge @ np.array(prior)[:, None])
    own = np.linalg.solve(gram + 2 * ridge, moment + 2 * ridge @ np.clip(pooled, 0, _MOST_POOLED_BELIEF))
    return np.asarray(np.clip(own[..., 0], 0, _MOST_BELIEF))


def factors_of(patterns: list[Floats], belief: Floats) -> Floats:
    """1 + Σ belief · pattern."""
    swing = sum(pattern * share[:, None] for pattern, share in zip(patterns, belief.T, strict=True))
    return np.asarray(np.maximum(1 + swing, LEAST_FACTOR))
