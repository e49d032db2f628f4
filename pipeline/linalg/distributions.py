"""Tail probabilities and quantiles. NaN where the degrees of freedom are not positive."""

from typing import Any

import numpy as np

from pipeline.linalg.arrays import Floats


def special() -> Any:
    """Imported late, as it takes a tenth of a second that a read can hide."""
    import scipy.special

    return scipy.special


def t_quantile(df: Floats) -> Floats:
    """For a 95% interval."""
    distinct, places = np.unique(df, return_inverse=True)
    return np.asarray(special().stdtrit(_positive(distinct), 0.975)[places])


def t_tails(t: Floats, df: Floats) -> Floats:
    return np.asarray(2 * special().stdtr(_positive(df), -np.abs(t)))


def f_tail(f: Floats, above: Floats, below: Floats) -> Floats:
    return np.asarray(special().fdtrc(_positive(above), _positive(below), f))


def chi2_tail(statistic: Floats, df: Floats) -> Floats:
    return np.asarray(special().chdtrc(_positive(df), statistic))


def _positive(df: Floats) -> Floats:
    return np.where(df > 0, df, np.nan)
