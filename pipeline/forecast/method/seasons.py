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
from pipeline.forecast.method.smoothing import centred_sum, local_level, ratio, weighted_mean
from pipeline.linalg.arrays import Floats, Ints

# Each year further away counts this much of the one before.
_YEAR_DECAY = 0.75
_MAX_YEARS = 8
# Half-lives of the weekday patterns, in weeks.
_USUAL_WEEKS = 12
_RECENT_WEEKS = 3
# A prior belief in a pattern is worth this many periods.
_PRIOR_PERIODS = 8
_LEAST_FACTOR = 0.02
_MONTHLY_CYCLE_FROM_DAYS = 120
# A week is a peak from this many times the yearly pattern's usual miss, and wholly one from twice that.
_PEAK_MISSES = 3
# A series gets the others' season whole if its slope on it, plus so many standard errors, reaches a half.
_FOLLOWING_ERRORS = 3
_FOLLOWING_SLACK = 2
_LEAST_SAY = 1e-4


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
        yearly = _time_of_year(sales, exposure * plain[:, :history], calendar)
        variants |= {name: plain * factors for name, factors in yearly.items()}
        cycles["year"] = _swing(yearly["own season"])
    return Seasons(
        names=tuple(variants),
        priors=tuple(2.0 if name == "own season" else 1.0 for name in variants),
        factors=np.stack(list(variants.values())),
        cycles=cycles,
    )


def has_weekly_cycle(calendar: Calendar) -> bool:
    return 1 < calendar.periods_per_week < calendar.history


def has_yearly_cycle(calendar: Calendar) -> bool:
    year = calendar.periods_in(YEAR_DAYS)
    return year > 1 and calendar.history >= 1.05 * year


def weekday_factors(sales: Floats, exposure: Floats, calendar: Calendar) -> tuple[Floats, Floats]:
    """The usual pattern of the week, and that of the last few weeks."""
    week = calendar.periods_per_week
    expected = local_level(sales, exposure, week) * exposure
    sold = _other_weeks(sales, calendar, _USUAL_WEEKS)
    due = _other_weeks(expected, calendar, _USUAL_WEEKS)
    shared = ratio(sold.sum(0), due.sum(0), 1.0)
    own = (sold + 0.01 * shared) / (due + 0.01)
    patterns = [np.broadcast_to(shared - 1, own.shape), own - shared]
    belief = _belief(patterns, ratio(sales, expected, 1.0) - 1, expected, prior=[0.8, 0.5])
    usual = _factors(patterns, belief)
    recent = _other_weeks(sales, calendar, _RECENT_WEEKS) + 0.5 * usual
    return usual, recent / (_other_weeks(expected, calendar, _RECENT_WEEKS) + 0.5)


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


def _other_weeks(values: Floats, calendar: Calendar, half_life: float) -> Floats:
    week = calendar.periods_per_week
    weeks = np.arange(-(-len(calendar.days) // week))
    padded = np.zeros((len(values), len(weeks) * week))
    padded[:, : calendar.history] = values
    # The weeks of the horizon all see the history as the first of them does.
    place = np.minimum(weeks, -(-calendar.history // week))
    weights = np.exp2(-np.minimum(np.abs(place[:, None] - weeks) / half_life, 200))
    np.fill_diagonal(weights, 0)
    sums = weights @ padded.reshape(len(values), len(weeks), week)
    return sums.reshape(padded.shape)[:, : len(calendar.days)]


def _time_of_month(sales: Floats, exposure: Floats, calendar: Calendar) -> Floats:
    """Paydays and month ends. It is believed only as far as it is seen."""
    expected = local_level(sales, exposure, calendar.periods_in(MONTH_DAYS)) * exposure
    weight = np.sqrt(np.clip(expected, 0, 1))
    swing = ratio(sales, expected, 1.0) - 1
    # A few holidays must not pass for a pattern of every month.
    limit = 1.5 * weighted_mean(np.abs(swing), weight)
    swing = np.clip(swing, -limit, limit)
    swing -= weighted_mean(swing, weight)

    dates = calendar.days.astype("datetime64[D]")
    day_of_year, slot = np.unique((dates - dates.astype("datetime64[Y]")).astype(int), return_inverse=True)
    near = _same_time_of_other_months(day_of_year, width=1.2 if calendar.grain == "day" else 3.0)
    near = near[slot[: calendar.history]]
    sums = (weight * swing) @ near
    weights = weight @ near
    steadiness = _steadiness(swing, weight)
    shared = ratio((sums * steadiness).sum(0), (weights * steadiness).sum(0))
    own = (sums / (weights + 1) - shared)[:, slot]
    patterns = [np.broadcast_to(shared[slot], own.shape), own]
    return _factors(patterns, _belief(patterns, swing, weight, prior=[0.0, 0.0]))


def _same_time_of_other_months(day_of_year: Ints, width: float) -> Floats:
    """How much each of these days of the year says about each other: a bell curve, `width` days wide."""
    dates = np.datetime64("1970-01-01") + day_of_year
    months = dates.astype("datetime64[M]")
    phase = (dates - months) / ((months + 1).astype("datetime64[D]") - months)
    apart = np.abs(phase[:, None] - phase)
    days_apart = np.minimum(apart, 1 - apart) * MONTH_DAYS
    other_month = np.abs((day_of_year[:, None] - day_of_year + 182) % 365 - 182) > 20
    return np.asarray(np.exp(-0.5 * (days_apart / width) ** 2) * other_month)


def _time_of_year(sales: Floats, exposure: Floats, calendar: Calendar) -> dict[str, Floats]:
    expected = _trend(sales, exposure, calendar.periods_in(YEAR_DAYS)) * exposure
    weight = np.sqrt(np.clip(ratio(expected, weighted_mean(expected, np.sign(expected))), 0, 1))
    swing = np.clip(ratio(sales, expected, 1.0) - 1, -1, 20)
    evidence = np.stack([weight * swing, weight])
    say = _steadiness(swing, weight)
    # A series that goes its own way must not water down the season of the others.
    say *= np.maximum(_following(_of_others(evidence, say), swing, weight) ** 2, _LEAST_SAY)
    following = _following(_of_others(evidence, say), swing, weight)

    def shared_and_own(sums: Floats) -> tuple[Floats, Floats]:
        """The pattern of all the other series, and each series' departure from it."""
        shared = following * _of_others(sums, say)
        return shared, np.where(sums[1] > 0, ratio(*sums) - shared, 0.0)

    elsewhere = other_years(evidence, calendar)
    shared, own = shared_and_own(elsewhere)
    patterns = {"shared": (shared, 0.8), "own": (own, 0.6)}
    cautious = own / 2
    if calendar.step <= 7:
        width = calendar.periods_in(15 if calendar.grain == "day" else 35) | 1
        smoothed = centred_sum(centred_sum(evidence, width), width // 2 | 1)
        smooth_shared, smooth_own = shared_and_own(other_years(smoothed, calendar))
        cautious = smooth_own
        daily = calendar.grain == "day"
        patterns = {
            "shared, smooth": (smooth_shared, 0.8),
            "shared": (shared - smooth_shared, 0.2 if daily else 0.6),
            "own, smooth": (smooth_own, 0.5),
            "own": (own - smooth_own, 0.1 if daily else 0.3),
        }
        if daily:
            # Christmas keeps its date, where Thanksgiving keeps its weekday.
            dated_shared, dated_own = shared_and_own(other_years(evidence, calendar, same_weekday=False))
            patterns["shared, by date"] = (dated_shared - smooth_shared, 0.3)
            patterns["own, by date"] = (dated_own - smooth_own, 0.1)

    judged = weight * (elsewhere[1, :, : calendar.history] > 0)
    shapes = [shape for shape, _ in patterns.values()]
    belief = _belief(shapes, swing, judged, prior=[prior for _, prior in patterns.values()])
    alone = len(sales) == 1
    variants = {
        "shared season": np.maximum(1 + (cautious if alone else shared), _LEAST_FACTOR),
        "own season": _factors(shapes, belief),
        "full season": np.maximum(1 + shared + own, _LEAST_FACTOR),
    }
    if calendar.grain != "week":
        return variants
    # The blend is learned mostly on ordinary weeks, and would water Christmas down. So in a week that
    # stands far out of the noise, all variants agree.
    peak = _peaks(ratio(*(elsewhere * say).sum(1)), swing, judged * say)
    is_shared = [name.startswith("shared") or alone for name in patterns]
    whole = _factors(shapes, np.where(is_shared, 1.0, belief))
    variants["plain"] = np.ones_like(whole)
    return {name: factors + peak * (whole - factors) for name, factors in variants.items()}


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
    if len(judged) < _PRIOR_PERIODS:
        return np.zeros_like(pattern)
    miss = (ratio((weight * swing).sum(0), weight.sum(0)))[judged] - pattern[judged]
    usual_miss = np.sqrt(np.mean(miss**2)) + 1e-9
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
        change = np.clip(ratio(at(start + span), at(start), 1.0), 0.5, 2)
        return np.asarray(np.log(change) / np.maximum(span, year / 2))

    beyond = growth(first) * np.minimum(periods - first, 0)
    beyond += growth(last - span) * np.maximum(periods - last, 0)
    return np.asarray(np.maximum(at(np.clip(periods, first, last)), 0) * np.exp(beyond) * has_year)


def _steadiness(swing: Floats, weight: Floats) -> Floats:
    """Each series' say in a shared pattern: the less it swings, the more."""
    return np.asarray((weighted_mean(swing**2, weight) + 1e-4) ** -0.5)


def _belief(patterns: list[Floats], swing: Floats, weight: Floats, prior: list[float]) -> Floats:
    """Each series' coefficients of its swings on the patterns, as (series, patterns).

    A ridge regression draws them towards those of all series together, and those towards the prior.
    """
    design = np.stack([pattern[:, : swing.shape[1]] for pattern in patterns], axis=1)
    weight = np.maximum(weight, 0)
    weighted = design * (weight / (weighted_mean(swing**2, weight) + 1e-6))[:, None]
    gram = weighted @ design.transpose(0, 2, 1)
    moment = weighted @ swing[..., None]
    ridge = _PRIOR_PERIODS * np.eye(len(patterns))
    pooled = np.linalg.solve(gram.sum(0) + ridge, moment.sum(0) + ridge @ np.array(prior)[:, None])
    own = np.linalg.solve(gram + 2 * ridge, moment + 2 * ridge @ np.clip(pooled, 0, 1.1))
    return np.asarray(np.clip(own[..., 0], 0, 1.2))


def _factors(patterns: list[Floats], belief: Floats) -> Floats:
    swing = sum(pattern * share[:, None] for pattern, share in zip(patterns, belief.T, strict=True))
    return np.asarray(np.maximum(1 + swing, _LEAST_FACTOR))


def _swing(factors: Floats) -> Floats:
    return np.asarray(np.abs(factors - 1).mean(1))
