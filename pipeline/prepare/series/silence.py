"""Whether a series that has gone quiet has ended, or only sells rarely."""

import math

import numpy as np

from pipeline.linalg.arrays import Ints, Mask

# Of ten thousand slow sellers, about one is taken to have ended by mistake.
_CHANCE = 1e-4
_log_gamma = np.vectorize(math.lgamma, otypes=[float])


def is_too_long(silence: Ints, *, active: Ints, missed: Ints) -> Mask:
    """Whether so many steps without a sale are beyond chance, after so many with one and without.

    A few sales say little about their rate, so the chance is the beta-binomial one:

        B(m + silence, a) / B(m, a)        m = missed + 1/2        a = active - 1/2
    """
    m = missed + 0.5
    a = np.maximum(active - 0.5, 0.5)
    log_chance = _log_gamma(m + silence) - _log_gamma(m + silence + a) - _log_gamma(m) + _log_gamma(m + a)
    return np.asarray(log_chance < math.log(_CHANCE))
