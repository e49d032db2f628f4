"""Simple rival forecasts, and the least-squares weights that blend them.

A candidate is a level, or a level with its trend, times one variant of the seasons. The weights for a
step ahead minimise the squared error of the blend over past origins. They are not negative and sum to
one, so the blend is as unbiased as its candidates.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pipeline.forecast.method.panel import MONTH_DAYS, Calendar
from pipeline.forecast.method.smoothing import decayed_sums, ratio, weighted_mean
from pipeline.linalg.arrays import Floats, Ints

LEVELS = ("latest level", "recent level", "medium-term level", "long-run level")
TRENDS = ("long-run trend", "long-run drift", "recent trend")
# The half-life of each of the levels, in periods.
HALF_LIVES = {
    "day": (1, 7, 28, 112),
    "week": (0.7, 3, 10, 40),
    "month": (0.4, 2, 6, 24),
    "quarter": (0.3, 1, 3, 10),
}
_LATEST, _RECENT, _MEDIUM, _LONG = range(len(LEVELS))
# The prior weight of a trend, beside 1 for a level.
_TREND_PRIOR = 0.2
# A level leans on the longest one where its seasonal factors average less than this.
_LEAST_EXPOSURE = 0.1
# Keeps a division, or a comparison with zero, clear of rounding.
_TINY = 1e-6
# A slope is taken over at least this share of the slower half-life, which flattens that of a young series.
_LEAST_SPAN = 0.25
# The share of a recent trend that is left after a month.
_DAMPING = 0.95
# A series' own record counts as much as that of all series once it has this many errors.
_POOL_ERRORS = 30
# How hard its weights are drawn towards the pooled ones, beside errors of variance 1.
_OWN_PULL = 0.3
# Errors beyond this many times a series' usual one count less than their square.
_OUTLIER_ERRORS = 2
# The pull of the pooled weights towards the prior is _LEAST_PULL + _PRIOR_ERRORS / (evidence + 1).
_LEAST_PULL = 0.02
_PRIOR_ERRORS = 10
# The rounds of `on_simplex` in which a weight may come back.
_FREE_ROUNDS = 4


@dataclass(frozen=True)
class Candidates:
    """The state of every candidate at some origins, each from the periods up to and including it.

    `starts` and `slopes` are (series, origins, variants, levels + trends), without the season.
    `factors` is (variants, series, history + horizon).
    """

    calendar: Calendar
    origins: Ints
    starts: Floats
    slopes: Floats
    factors: Floats

    @classmethod
    def at(cls, origins: Ints, sales: Floats, known: Floats, factors: Floats, calendar: Calendar) -> Self:
        """A level is the decayed sum of sales over the decayed sum of their factors."""
        half_lives = np.array(HALF_LIVES[calendar.grain], float)
        exposure = (factors[..., : calendar.history] * known).transpose(1, 0, 2)
        sold = decayed_sums(sales, half_lives, origins)[:, :, None]
        due = decayed_sums(exposure, half_lives, origins).transpose(0, 2, 1, 3)
        aged = decayed_sums(exposure, half_lives, origins, by_age=True).transpose(0, 2, 1, 3)
        # Out of season, or after unknown periods, a short memory holds next to nothing. It then leans on
        # the longest.
        lean = np.maximum(_LEAST_EXPOSURE * decayed_sums(known, half_lives, origins)[:, :, None] - due, _TINY)
        levels = (sold + lean * ratio(sold[..., _LONG:], due[..., _LONG:])) / (due + lean)
        ages = ratio(aged, due)

        def trend(fast: int, slow: int) -> tuple[Floats, Floats]:
            """Two levels are two points on a line, each at the mean age of what it averages."""
            apart = np.maximum(ages[..., slow] - ages[..., fast], half_lives[slow] * _LEAST_SPAN)
            slope = (levels[..., fast] - levels[..., slow]) / apart
            return levels[..., fast] + slope * ages[..., fast], slope

        starts, slopes = zip(
            trend(_RECENT, _LONG), trend(_LATEST, _LONG), trend(_LATEST, _MEDIUM), strict=True
        )
        return cls(
            calendar=calendar,
            origins=origins,
            starts=np.concatenate([levels, np.stack(starts, -1)], -1),
            slopes=np.stack(slopes, -1),
            factors=factors,
        )

    def forecasts(self, steps: Ints | int, chosen: Ints | slice) -> Floats:
        """(series, origins, candidates): the forecasts so many steps after the chosen origins."""
        kept = _DAMPING ** (self.calendar.step / MONTH_DAYS)
        reach = np.stack([steps, steps, (1 - kept**steps) / (1 - kept)], -1)[..., None, :]
        values = self.starts[:, chosen].copy()
        trends = values[..., len(LEVELS) :]
        np.maximum(trends + self.slopes[:, chosen] * reach, 0, out=trends)
        values *= self.factors[..., self.origins[chosen] + steps].transpose(1, 2, 0)[..., None]
        return values.reshape(*values.shape[:2], values.shape[2] * values.shape[3])


def prior_weights(variant_priors: tuple[float, ...]) -> Floats:
    weights = np.outer(variant_priors, [1.0] * len(LEVELS) + [_TREND_PRIOR] * len(TRENDS)).ravel()
    return np.asarray(weights / weights.sum())


def blend_weights(errors: Floats, weight: Floats, prior: Floats, steps: float) -> Floats:
    """The weights, (series, candidates), from the candidates' errors, (series, origins, candidates).

    With E the errors' cross products, they minimise w'Ew. A series' own E is added to that of all
    series, so its weights leave the pooled ones only as far as its own record warrants.
    """
    prior_error = errors @ prior
    usual = np.sqrt(weighted_mean(prior_error**2, weight))
    weight = weight / np.maximum(ratio(np.abs(prior_error), _OUTLIER_ERRORS * usual), 1)
    count = weight.sum(1)
    products = (errors * weight[..., None]).transpose(0, 2, 1) @ errors
    prior_squares = products @ prior @ prior

    # Errors of forecasts that overlap are partly the same error.
    overlap = np.sqrt(steps)
    # In the pool, a series has a say in proportion to the size of its errors, and not to their square.
    prior_variance = ratio(prior_squares, count)
    say = ratio(np.sqrt(prior_variance), np.sqrt(prior_variance).mean())
    pooled = ratio(np.tensordot(ratio(say, prior_variance), products, 1), say @ count)
    evidence = ratio((say @ count) ** 2, say**2 @ count) / overlap
    pull = _LEAST_PULL + _PRIOR_ERRORS / (evidence + 1)

    # On its own, it is measured by its best candidate, so that one that is nearly exact gets all the weight.
    best = np.minimum(prior_squares, np.einsum("sii->si", products).min(1))
    variance = ratio(best + _TINY * np.einsum("sii->s", products), count)
    products *= ratio(1.0, variance)[:, None, None]
    identity = np.eye(len(prior))
    pooled += pull * identity
    shared = on_simplex(pooled[None], pull * prior[None])
    return on_simplex(
        products / (overlap * _POOL_ERRORS) + pooled + _OWN_PULL * identity,
        np.broadcast_to(pull * prior + _OWN_PULL * shared, (len(errors), len(prior))),
    )


def on_simplex(quadratic: Floats, linear: Floats) -> Floats:
    """For each of a stack of problems, the w >= 0 with sum 1 that minimises w'Qw / 2 - l'w.

    An active set method. After a few rounds weights may only leave the set, so it always ends.
    """
    size = linear.shape[1]
    weights = np.zeros(linear.shape)
    free = np.ones(linear.shape, bool)
    unsolved = np.arange(len(linear))
    for attempt in range(_FREE_ROUNDS + size):
        matrix = quadratic[unsolved]
        inside = free[unsolved]
        sides = np.stack([linear[unsolved] * inside, inside], -1)
        solved = np.linalg.solve(np.where(inside[:, None] & inside[..., None], matrix, np.eye(size)), sides)
        multiplier = ((1 - solved[..., 0].sum(1)) / solved[..., 1].sum(1))[:, None]
        weights[unsolved] = trial = solved[..., 0] + multiplier * solved[..., 1]
        wanted = trial > 0
        if attempt < _FREE_ROUNDS:
            gain = linear[unsolved] + multiplier - np.einsum("sij,sj->si", matrix, trial)
            wanted |= ~inside & (gain > _TINY)
        free[unsolved] = wanted
        unsolved = unsolved[(wanted != inside).any(1)]
        if not len(unsolved):
            break
    return weights
