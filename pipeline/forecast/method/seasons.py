"""Seasonal factors: by the day of the week, the time of the month and the time of the year.

A period's factor comes from the *other* cycles only, so no period explains itself, and how well the
factors fit the past says how well they will forecast. Each cycle offers patterns, such as that of the
other series and the series' own departure from it. A small regression decides how much of each to believe.

`sales` and `exposure` are (series, history). Exposure is 0 in an unknown period, and otherwise the
factor that is already accounted for. Factors are (series, history + horizon).
"""

from dataclasses import dataclass

import numpy as np

from pipeline.forecast.method.panel import MONTH_DAYS, YEAR_DAYS, Calendar
from pipeline.forecast.method.patterns import belief_in, factors_of, steadiness_of
from pipeline.forecast.method.smoothing import local_level, ratio, weighted_mean
from pipeline.forecast.method.yearly import time_of_year
from pipeline.linalg.arrays import Floats, Ints

# The prior weight of a series' own yearly season, beside 1 for each other variant.
_OWN_SEASON_PRIOR = 2.0
_YEARLY_CYCLE_FROM_YEARS = 1.05
_MONTHLY_CYCLE_FROM_DAYS = 120
# Half-lives of the weekday patterns, in weeks. After so many of them a weight is as good as 0.
_USUAL_WEEKS = 12
_RECENT_WEEKS = 3
_MAX_HALF_LIVES = 200
# The prior belief in the weekdays of all series, and in a series' own departure from them.
_WEEKDAY_PRIORS = [0.8, 0.5]
# The expected sales by which a series' own weekdays lean on the shared ones, and its recent on its usual.
_OWN_LEAN = 0.01
_RECENT_LEAN = 0.5
# Swings count towards a monthly pattern up to this many times their mean size.
_MONTHLY_SWING_LIMIT = 1.5
# The width of the bell curve over the days of a month, for daily and for weekly sales.
_DAILY_WIDTH = 1.2
_WEEKLY_WIDTH = 3.0
# Days that are further apart than this are in different months.
_OTHER_MONTH_DAYS = 20


@dataclass(frozen=True)
class Seasons:
    """Rival sets of factors, (variants, series, history + horizon), each with a name and a prior weight.

    `cycles` has, for each cycle that the history can show, each series' typical swing as a share.
    """

    names: tuple[str, ...]
    priors: tuple[float, ...]
    factors: Floats
    cycles: dict[str, Floats]


def learn_seasons(sales: Floats, exposure: Floats, calendar: Calendar) -> Seasons:
    history = calendar.history
    cycles = {}
    variants = {"plain": np.ones((len(sales), len(calendar.days)))}
    if has_weekly_cycle(calendar):
        variants["plain"], variants["recent weekdays"] = weekday_factors(sales, exposure, calendar)
        cycles["week"] = _swing(variants["plain"])
    if calendar.step <= 7 and history >= calendar.periods_in(_MONTHLY_CYCLE_FROM_DAYS):
        monthly = _time_of_month(sales, exposure * variants["plain"][:, :history], calendar)
        variants = {name: factors * monthly for name, factors in variants.items()}
        cycles["month"] = _swing(monthly)
    if has_yearly_cycle(calendar):
        plain = variants["plain"]
        yearly = time_of_year(sales, exposure * plain[:, :history], calendar)
        variants |= {name: plain * factors for name, factors in yearly.items()}
        cycles["year"] = _swing(yearly["own season"])
    return Seasons(
        names=tuple(variants),
        priors=tuple(_OWN_SEASON_PRIOR if name == "own season" else 1.0 for name in variants),
        factors=np.stack(list(variants.values())),
        cycles=cycles,
    )


def has_weekly_cycle(calendar: Calendar) -> bool:
    return 1 < calendar.periods_per_week < calendar.history


def has_yearly_cycle(calendar: Calendar) -> bool:
    year = calendar.periods_in(YEAR_DAYS)
    return year > 1 and calendar.history >= _YEARLY_CYCLE_FROM_YEARS * year


def weekday_factors(sales: Floats, exposure: Floats, calendar: Calendar) -> tuple[Floats, Floats]:
    """The usual pattern of the week, and that of the last few weeks."""
    week = calendar.periods_per_week
    expected = local_level(sales, exposure, week) * exposure
    sold = _other_weeks(sales, calendar, _USUAL_WEEKS)
    due = _other_weeks(expected, calendar, _USUAL_WEEKS)
    shared = ratio(sold.sum(0), due.sum(0), 1.0)
    own = (sold + _OWN_LEAN * shared) / (due + _OWN_LEAN)
    patterns = [np.broadcast_to(shared - 1, own.shape), own - shared]
    belief = belief_in(patterns, ratio(sales, expected, 1.0) - 1, expected, prior=_WEEKDAY_PRIORS)
    usual = factors_of(patterns, belief)
    recent = _other_weeks(sales, calendar, _RECENT_WEEKS) + _RECENT_LEAN * usual
    return usual, recent / (_other_weeks(expected, calendar, _RECENT_WEEKS) + _RECENT_LEAN)


def _other_weeks(values: Floats, calendar: Calendar, half_life: float) -> Floats:
    week = calendar.periods_per_week
    weeks = np.arange(-(-len(calendar.days) // week))
    padded = np.zeros((len(values), len(weeks) * week))
    padded[:, : calendar.history] = values
    # The weeks of the horizon all see the history as the first of them does.
    place = np.minimum(weeks, -(-calendar.history // week))
    weights = np.exp2(-np.minimum(np.abs(place[:, None] - weeks) / half_life, _MAX_HALF_LIVES))
    np.fill_diagonal(weights, 0)
    sums = weights @ padded.reshape(len(values), len(weeks), week)
    return sums.reshape(padded.shape)[:, : len(calendar.days)]


def _time_of_month(sales: Floats, exposure: Floats, calendar: Calendar) -> Floats:
    """Paydays and month ends. It is believed only as far as it is seen."""
    expected = local_level(sales, exposure, calendar.periods_in(MONTH_DAYS)) * exposure
    weight = np.sqrt(np.clip(expected, 0, 1))
    swing = ratio(sales, expected, 1.0) - 1
    # A few holidays must not pass for a pattern of every month.
    limit = _MONTHLY_SWING_LIMIT * weighted_mean(np.abs(swing), weight)
    swing = np.clip(swing, -limit, limit)
    swing -= weighted_mean(swing, weight)

    dates = calendar.days.astype("datetime64[D]")
    day_of_year, slot = np.unique((dates - dates.astype("datetime64[Y]")).astype(int), return_inverse=True)
    near = _same_time_of_other_months(
        day_of_year, width=_DAILY_WIDTH if calendar.grain == "day" else _WEEKLY_WIDTH
    )
    near = near[slot[: calendar.history]]
    sums = (weight * swing) @ near
    weights = weight @ near
    steadiness = steadiness_of(swing, weight)
    shared = ratio((sums * steadiness).sum(0), (weights * steadiness).sum(0))
    own = (sums / (weights + 1) - shared)[:, slot]
    patterns = [np.broadcast_to(shared[slot], own.shape), own]
    return factors_of(patterns, belief_in(patterns, swing, weight, prior=[0.0, 0.0]))


def _same_time_of_other_months(day_of_year: Ints, width: float) -> Floats:
    """How much each of these days of the year says about each other: a bell curve, `width` days wide."""
    dates = np.datetime64("1970-01-01") + day_of_year
    months = dates.astype("datetime64[M]")
    phase = (dates - months) / ((months + 1).astype("datetime64[D]") - months)
    apart = np.abs(phase[:, None] - phase)
    days_apart = np.minimum(apart, 1 - apart) * MONTH_DAYS
    other_month = np.abs((day_of_year[:, None] - day_of_year + 182) % 365 - 182) > _OTHER_MONTH_DAYS
    return np.asarray(np.exp(-0.5 * (days_apart / width) ** 2) * other_month)


def _swing(factors: Floats) -> Floats:
    return np.asarray(np.abs(factors - 1).mean(1))
