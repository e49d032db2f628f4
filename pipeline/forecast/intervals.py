"""Intervals of forecasts, from the errors that forecasts so many steps ahead have had."""

import numpy as np

from pipeline.linalg.arrays import Floats
from pipeline.model.prediction import Prediction

COVERAGE = 0.95
NORMAL_REACH = 1.96
# What is assumed without errors to go by counts as much as this many errors.
_PRIOR_ERRORS = 20
# A few backtest errors are enough to widen an interval, since one that is too narrow does more harm.
_PRIOR_BACKTEST_ERRORS = 5
# In finding how errors grow with the horizon, none counts for more than this many times the mean.
_LARGEST_MISS = 5
# A miss counts for at most so many times the one that this share of them stays under.
_FREAK_MISS = 3
_USUAL_SHARE = 0.9
# A series with so many backtest errors is widened to at most so many times the worst of them.
_OWN_RECORD_ERRORS = 8
_BEYOND_WORST = 2
# A correlation that is seen at about four origins is doubled, as Student's t would widen its band.
_FEW_ORIGINS = 2


def error_quantiles(errors: Floats, steps: float) -> tuple[float, float]:
    """How far an interval must reach below and above, for errors in units of the mean one-step error.

    Few errors are eked out with those of a level that wanders a little, under normal noise.
    """
    assumed = 1.5 * NORMAL_REACH * np.sqrt(1 + 0.1 * (steps - 1))
    if not len(errors):
        return assumed, assumed
    tail = (1 - COVERAGE) / 2
    low, high = np.quantile(errors, [tail, 1 - tail], method="weibull")
    trust = len(errors) / (len(errors) + _PRIOR_ERRORS * np.sqrt(steps))
    return trust * max(-low, 0) + (1 - trust) * assumed, trust * max(high, 0) + (1 - trust) * assumed


def widening(forecasts: Prediction, actual: Floats, horizon: int) -> Floats:
    """(series, horizon): how many times wider these intervals had to be to hold 95% of the actual values.

    The arrays are (series, origins, steps). The factor is at least 1, and is a line that never falls.
    All series share it, but none is widened far beyond its own worst miss.
    """
    excess = actual - forecasts.value
    margin = np.where(excess > 0, forecasts.above, forecasts.below)
    judged = ~np.isnan(excess) & (margin > 1e-9 * np.abs(forecasts.value))
    misses = np.abs(excess[judged]) / margin[judged]
    if not misses.any():
        return np.ones((len(actual), horizon))
    # One freak among a few errors must not set the width.
    misses = np.minimum(misses, _FREAK_MISS * max(np.quantile(misses, _USUAL_SHARE), 1))
    series, _, steps = np.nonzero(judged)
    sizes = np.minimum(misses / misses.mean(), _LARGEST_MISS)
    slope = np.mean((steps - steps.mean()) * sizes) / steps.var() if steps.var() else 0.0
    # The line starts at no less than a quarter of its mean.
    slope = np.clip(slope / sizes.mean(), 0, 0.75 / max(steps.mean(), 0.5))
    needed = np.quantile(misses / (1 + slope * (steps - steps.mean())), COVERAGE)
    line = needed * (1 + slope * (np.arange(horizon) - steps.mean()))
    trust = len(misses) / (len(misses) + _PRIOR_BACKTEST_ERRORS)

    worst = np.zeros(len(actual))
    np.maximum.at(worst, series, misses)
    most = np.where(judged.sum((1, 2)) >= _OWN_RECORD_ERRORS, _BEYOND_WORST * worst, np.inf)
    return np.asarray(np.maximum(np.minimum(1 + trust * (line - 1), most[:, None]), 1))


def widened(forecasts: Prediction, factor: Floats) -> Prediction:
    return Prediction(value=forecasts.value, above=forecasts.above * factor, below=forecasts.below * factor)


def error_products(forecasts: Prediction, actual: Floats) -> tuple[float, float]:
    """The sum of the products of different series' errors, and what it would be if they all went together.

    With errors e and their standard deviations s: Σ((Σe)² - Σe²) and Σ((Σs)² - Σs²), the inner sums being
    over the arrays' first axis, the series.
    """
    error = actual - forecasts.value
    deviation = (forecasts.above + forecasts.below) / (2 * NORMAL_REACH)
    judged = ~np.isnan(error + deviation)

    def between_series(values: Floats) -> float:
        values = np.where(judged, values, 0)
        return float((values.sum(0) ** 2).sum() - (values**2).sum())

    return between_series(error), between_series(deviation)


def error_correlation(seen: float, most: float) -> float:
    """How far the series' errors go together, from 0 to 1, by the sums of `error_products`."""
    return float(np.clip(_FEW_ORIGINS * seen / most, 0, 1)) if most > 0 else 1.0


def total_margin(sums: Floats, squares: Floats, correlation: float) -> Floats:
    """The margin of a total, from the sum of its parts' margins and the sum of their squares."""
    return np.asarray(np.sqrt((1 - correlation) * squares + correlation * sums**2))
