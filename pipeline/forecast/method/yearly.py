"""Seasonal factors by the time of the year. `seasons` has the shapes of the arrays."""

import numpy as np

from pipeline.forecast.method.panel import YEAR_DAYS, Calendar
from pipeline.forecast.method.patterns import (
    LEAST_FACTOR,
    PRIOR_PERIODS,
    belief_in,
    factors_of,
    steadiness_of,
)
from pipeline.forecast.method.smoothing import centred_sum, local_level, ratio, weighted_mean
from pipeline.linalg.arrays import Floats, Ints

# Each year further away counts this much of the one before.
_YEAR_DECAY = 0.75
_MAX_YEARS = 8
_MAX_SWING = 20
# The width of the smooth patterns, in days, by the series' grain.
_SMOOTHING_DAYS = {"day": 15, "week": 35}
# The prior belief in each pattern, by grain. What is not smooth is mostly noise in daily sales.
_PRIORS = {
    "day": {
        "shared, smooth": 0.8,
        "shared": 0.2,
        "own, smooth": 0.5,
        "own": 0.1,
        "shared, by date": 0.3,
        "own, by date": 0.1,
    },
    "week": {"shared, smooth": 0.8, "shared": 0.6, "own, smooth": 0.5, "own": 0.3},
    "longer": {"shared": 0.8, "own": 0.6},
}
# A week is a peak from this many times the yearly pattern's usual miss, and wholly one from twice that.
_PEAK_MISSES = 3
_LEAST_MISS = 1e-9
# A series gets the others' season whole if its slope on it, plus so many standard errors, reaches a half.
_FOLLOWING_ERRORS = 3
_FOLLOWING_SLACK = 2
_LEAST_SAY = 1e-4
# A level is taken to change by at most this factor in a year.
_MAX_GROWTH = 2


def time_of_year(sales: Floats, exposure: Floats, calendar: Calendar) -> dict[str, Floats]:
    """Rival sets of factors, by name."""
    expected = _trend(sales, exposure, calendar.periods_in(YEAR_DAYS)) * exposure
    weight = np.sqrt(np.clip(ratio(expected, weighted_mean(expected, np.sign(expected))), 0, 1))
    swing = np.clip(ratio(sales, expected, 1.0) - 1, -1, _MAX_SWING)
    evidence = np.stack([weight * swing, weight])
    say = steadiness_of(swing, weight)
    # A series that goes its own way must not water down the season of the others.
    say *= np.maximum(_following(_of_others(evidence, say), swing, weight) ** 2, _LEAST_SAY)
    following = _following(_of_others(evidence, say), swing, weight)

    def shared_and_own(sums: Floats) -> tuple[Floats, Floats]:
        """The pattern of all the other series, and each series' departure from it."""
        shared = following * _of_others(sums, say)
        return shared, np.where(sums[1] > 0, ratio(*sums) - shared, 0.0)

    elsewhere = other_years(evidence, calendar)
    shared, own = shared_and_own(elsewhere)
    patterns = {"shared": shared, "own": own}
    cautious = own / 2
    grain = "longer" if calendar.step > 7 else "day" if calendar.grain == "day" else "week"
    if grain != "longer":
        # Widths are odd, so that a window has a centre.
        width = calendar.periods_in(_SMOOTHING_DAYS[grain]) | 1
        smoothed = centred_sum(centred_sum(evidence, width), width // 2 | 1)
        smooth_shared, smooth_own = shared_and_own(other_years(smoothed, calendar))
        cautious = smooth_own
        patterns = {
            "shared, smooth": smooth_shared,
            "shared": shared - smooth_shared,
            "own, smooth": smooth_own,
            "own": own - smooth_own,
        }
        if grain == "day":
            # Christmas keeps its date, where Thanksgiving keeps its weekday.
            dated_shared, dated_own = shared_and_own(other_years(evidence, calendar, same_weekday=False))
            patterns["shared, by date"] = dated_shared - smooth_shared
            patterns["own, by date"] = dated_own - smooth_own

    judged = weight * (elsewhere[1, :, : calendar.history] > 0)
    shapes = list(patterns.values())
    belief = belief_in(shapes, swing, judged, prior=[_PRIORS[grain][name] for name in patterns])
    alone = len(sales) == 1
    variants = {
        "shared season": np.maximum(1 + (cautious if alone else shared), LEAST_FACTOR),
        "own season": factors_of(shapes, belief),
        "full season": np.maximum(1 + shared + own, LEAST_FACTOR),
    }
    if calendar.grain != "week":
        return variants
    # The blend is learned mostly on ordinary weeks, and would water Christmas down. So in a week that
    # stands far out of the noise, all variants agree.
    peak = _peaks(ratio(*(elsewhere * say).sum(1)), swing, judged * say)
    is_shared = [name.startswith("shared") or alone for name in patterns]
    whole = factors_of(shapes, np.where(is_shared, 1.0, belief))
    variants["plain"] = np.ones_like(whole)
    return {name: factors + peak * (whole - factors) for name, factors in variants.items()}


def other_years(values: Floats, calendar: Calendar, *, same_weekday: bool = True) -> Floats:
    """For each period, the sum of the values at that time of the other years, the nearer counting more."""
    sums = np.zeros((*values.shape[:-1], len(calendar.days)))
    reach = min(int((calendar.days[-1] - calendar.days[0]) / YEAR_DAYS) + 1, _MAX_YEARS)
    for years in (*range(-reach, 0), *range(1, reach + 1)):
        periods, sources = calendar.years_away(years, same_weekday=same_weekday)
        if len(periods):
            sums[..., _as_slice(periods)] += _YEAR_DECAY ** (abs(years) - 1) * values[..., _as_slice(sources)]
    return sums


def _as_slice(positions: Ints) -> slice | Ints:
    """Consecutive positions as a slice, which numpy reads several times faster."""
    return slice(positions[0], positions[-1] + 1) if (np.diff(positions) == 1).all() else positions


def _of_others(sums: Floats, say: Floats) -> Floats:
    """For each series, the mean swing of all the others. `sums` are the weighted swings, then the weights."""
    counted = sums * say
    return ratio(*(counted.sum(1, keepdims=True) - counted))


def _following(others: Floats, swing: Floats, weight: Floats) -> Floats:
    """(series, 1): the share of the other series' swings that each may be taken to have too.

    It is 1, unless the slope of its own swings on theirs is clearly less. So a steady seller does not get
    the season of a summer line beside it.
    """
    squares = (weight * others**2).sum(1, keepdims=True)
    slope = ratio((weight * others * swing).sum(1, keepdims=True), squares, 1.0)
    variance = ratio(weighted_mean((swing - slope * others) ** 2, weight), squares)
    return np.asarray(np.clip(_FOLLOWING_SLACK * (slope + _FOLLOWING_ERRORS * np.sqrt(variance)), 0, 1))


def _peaks(pattern: Floats, swing: Floats, weight: Floats) -> Floats:
    """From 0 to 1, how clearly the pattern of all series together stands out in each period."""
    judged = np.flatnonzero(weight.sum(0) > 0)
    if len(judged) < PRIOR_PERIODS:
        return np.zeros_like(pattern)
    miss = (ratio((weight * swing).sum(0), weight.sum(0)))[judged] - pattern[judged]
    usual_miss = np.sqrt(np.mean(miss**2)) + _LEAST_MISS
    return np.asarray(np.clip(np.abs(pattern) / (_PEAK_MISSES * usual_miss) - 1, 0, 1))


def _trend(sales: Floats, exposure: Floats, year: int) -> Floats:
    """The mean of the year around each period, or 0 for a series with less than a year.

    In the first and last half year, it goes on growing as it does in the nearest whole year.
    """
    level = local_level(sales, exposure, year)
    periods = np.arange(sales.shape[1])
    first = (exposure > 0).argmax(1)[:, None] + year // 2
    last = np.full_like(first, len(periods) - 1 - year // 2)
    has_year = first <= last
    first = np.minimum(first, last)
    span = np.minimum(last - first, year)

    def at(positions: Ints) -> Floats:
        return np.take_along_axis(level, positions, 1)

    def growth(start: Ints) -> Floats:
        change = np.clip(ratio(at(start + span), at(start), 1.0), 1 / _MAX_GROWTH, _MAX_GROWTH)
        return np.asarray(np.log(change) / np.maximum(span, year / 2))

    beyond = growth(first) * np.minimum(periods - first, 0)
    beyond += growth(last - span) * np.maximum(periods - last, 0)
    return np.asarray(np.maximum(at(np.clip(periods, first, last)), 0) * np.exp(beyond) * has_year)
