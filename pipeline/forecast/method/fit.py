"""The built-in forecaster, on one panel: effects, seasons, candidates, their blend, and its intervals."""

from dataclasses import dataclass

import numpy as np

from pipeline.forecast.intervals import error_quantiles
from pipeline.forecast.method.blend import (
    HALF_LIVES,
    LEVELS,
    TRENDS,
    Candidates,
    blend_weights,
    prior_weights,
)
from pipeline.forecast.method.breaks import closed_days, step_factors, stopped_series
from pipeline.forecast.method.effects import KnownEffects, learn_effects
from pipeline.forecast.method.panel import Calendar, Panel
from pipeline.forecast.method.seasons import (
    Seasons,
    has_weekly_cycle,
    has_yearly_cycle,
    learn_seasons,
    weekday_factors,
)
from pipeline.forecast.method.smoothing import decayed_sums, ratio, weighted_mean
from pipeline.forecast.method.spikes import WithoutSpikes, lone_refunds
from pipeline.linalg.arrays import Floats, Ints, Mask
from pipeline.model.prediction import Prediction

# The blend is learned from origins in so many recent periods, and from every n-th of them.
_TRAINING_PERIODS = {"day": 365, "week": 104, "month": 72, "quarter": 48}
_TRAINING_STRIDE = {"day": 3, "week": 1, "month": 1, "quarter": 1}
# A forecast from fewer periods than this teaches nothing about the others.
_LEAST_PERIODS = 3
# A series is lifted above zero if this share of its volume is negative, as profits can be.
_NEGATIVE_SHARE = 0.02
# The error expected of a series that has no record, and no other series to go by, as a share of its size.
_UNKNOWN_ERROR = 0.25
# Errors grow with the season, though less than in proportion.
_ERROR_POWER = 0.6


@dataclass(frozen=True)
class PanelFit:
    """All that the forecaster made of a panel. Every array has a row for each series.

    `past` has the one-step-ahead forecasts of the history, if they were asked for. `weights` is
    (series, variants, levels + trends), averaged over the steps ahead. `lift` was added to a series with
    negative values, so the factors of its effects apply to the forecast plus the lift.
    """

    ahead: Prediction
    past: Prediction | None
    weights: Floats
    variants: tuple[str, ...]
    cycles: dict[str, Floats]
    effects: KnownEffects
    lift: Floats
    stopped: Mask
    stepped: Mask


def fit_panel(panel: Panel, *, with_past: bool = False) -> PanelFit:
    calendar = panel.calendar
    history = calendar.history
    is_known = ~np.isnan(panel.sales) & ~lone_refunds(panel.sales, calendar)
    raw = np.where(is_known, panel.sales, 0.0)
    lift = _lift(raw)
    # Each series is worked on in units of its own mean.
    scale = weighted_mean(np.abs(raw + lift), is_known.astype(np.float64))
    scale = np.where(scale > 0, scale, 1.0)
    sales = (raw + lift) * is_known / scale

    is_open = ~closed_days(sales, is_known, calendar)
    known = (is_known & is_open[:, :history]).astype(np.float64)
    effects = _first_effects(panel, sales, known)
    cleaned = WithoutSpikes.of(sales, known * effects.factors()[:, :history], calendar)
    effects, seasons = _effects_and_seasons(effects, cleaned.for_seasons, known, calendar)
    sales = cleaned.for_levels
    factors = seasons.factors * (effects.factors() * is_open)
    typical = np.average(factors, axis=0, weights=seasons.priors)
    steps = step_factors(sales, known * typical[:, :history], calendar)
    factors[..., :history] *= steps
    typical[:, :history] *= steps

    training = _Training(sales, known, factors, typical, calendar, scale)
    prior = prior_weights(seasons.priors)
    lessons = [training.lesson(band, prior) for band in _bands(calendar.horizon)]
    anchors = [lesson.steps for lesson in lessons]
    share = np.array(
        [np.interp(np.arange(calendar.horizon) + 1, anchors, row) for row in np.eye(len(anchors))]
    )
    weights = np.stack([lesson.weights for lesson in lessons], -1)
    predicted = np.empty((len(sales), calendar.horizon))
    for step in range(calendar.horizon):
        rivals = training.candidates.forecasts(step + 1, slice(-1, None))[:, 0]
        predicted[:, step] = (rivals * (weights @ share[:, step])).sum(1)

    unit = training.error_unit(lessons[0])
    below, above = training.error_range(lessons, unit)
    seasonal = typical**_ERROR_POWER
    spread = unit[:, -1:] * seasonal[:, history:]
    stopped = stopped_series(sales, known > 0, calendar)
    predicted[stopped] = 0
    predicted[~is_known.any(1)] = np.nan

    def in_target_units(middle: Floats, low: Floats, high: Floats) -> Prediction:
        return Prediction(value=middle * scale - lift, below=low * scale, above=high * scale)

    past = None
    if with_past:
        latest_origin = np.maximum(np.searchsorted(training.candidates.origins, np.arange(history)) - 1, 0)
        past_spread = unit[:, latest_origin] * seasonal[:, :history]
        one_step = _one_step_ahead(sales, known, factors, calendar, lessons[0].weights)
        past = in_target_units(one_step, below[:, :1] * past_spread, above[:, :1] * past_spread)
    return PanelFit(
        ahead=in_target_units(predicted, below @ share * spread, above @ share * spread),
        past=past,
        weights=(weights @ share.mean(1)).reshape(len(sales), len(seasons.names), len(LEVELS + TRENDS)),
        variants=seasons.names,
        cycles=seasons.cycles,
        effects=effects,
        lift=lift[:, 0],
        stopped=stopped,
        stepped=(steps != 1).any(1),
    )


def _lift(sales: Floats) -> Floats:
    """What to add to each series to put it well above zero, where its factors act like sums."""
    negative = -np.minimum(sales, 0).sum(1, keepdims=True)
    is_signed = negative > _NEGATIVE_SHARE * np.abs(sales).sum(1, keepdims=True)
    return np.where(is_signed, np.ptp(sales, axis=1, keepdims=True) - 2 * sales.min(1, keepdims=True), 0.0)


def _first_effects(panel: Panel, sales: Floats, known: Floats) -> KnownEffects:
    """The effects of inputs and holidays, before any season but the week's is known."""
    calendar = panel.calendar
    effects = KnownEffects.none_yet(panel)
    if not effects:
        return effects
    exposure = known
    if has_weekly_cycle(calendar):
        exposure = known * weekday_factors(sales, known, calendar)[0][:, : calendar.history]
    return learn_effects(effects, sales, exposure, calendar, across_years=False)


def _effects_and_seasons(
    effects: KnownEffects, sales: Floats, known: Floats, calendar: Calendar
) -> tuple[KnownEffects, Seasons]:
    """Each is learned with the other taken out, in turn."""
    past = slice(calendar.history)
    seasons = learn_seasons(sales, known * effects.factors()[:, past], calendar)
    # Among days, the level of the month around an effect already holds the time of the year.
    if effects and calendar.grain != "day" and has_yearly_cycle(calendar):
        exposure = known * seasons.factors[seasons.names.index("full season")][:, past]
        effects = learn_effects(effects, sales, exposure, calendar, across_years=True)
        seasons = learn_seasons(sales, known * effects.factors()[:, past], calendar)
    return effects, seasons


def _bands(horizon: int) -> list[Ints]:
    """Runs of steps ahead that learn their weights together: 1, 2 to 3, 4 to 7, and so on."""
    firsts = [2**power for power in range(horizon.bit_length())]
    return [np.arange(first, min(2 * first, horizon + 1)) for first in firsts]


@dataclass(frozen=True)
class _Lesson:
    """The blend for a band around so many steps ahead, and its errors at the origins whose outcome is known.

    The errors have their season taken out, and `counted` is 0 where there is none.
    """

    steps: float
    chosen: Ints
    weights: Floats
    errors: Floats
    counted: Floats


class _Training:
    """Forecasts from past origins, beside what then happened."""

    def __init__(
        self,
        sales: Floats,
        known: Floats,
        factors: Floats,
        typical: Floats,
        calendar: Calendar,
        scale: Floats,
    ) -> None:
        last = calendar.history - 1
        span = _TRAINING_PERIODS[calendar.grain]
        stride = _TRAINING_STRIDE[calendar.grain] if calendar.history > span / 3 else 1
        # A stride that divides the week would see only some of its days.
        stride += stride > 1 and calendar.periods_per_week % stride == 0
        origins: Ints = np.arange(last, max(last - span, -1), -stride)[::-1]
        half_lives = np.array(HALF_LIVES[calendar.grain][-2:], float)
        self.sales = sales
        self.known = known
        self.typical = typical
        self.scale = scale
        self.half_life = half_lives.prod() ** 0.5 / stride
        self.candidates = Candidates.at(origins, sales, known, factors, calendar)
        self.recency = np.exp2((origins - last) / (span / 2))
        self.seen = np.cumsum(known, axis=1)[:, origins]
        sold = decayed_sums(np.abs(sales), half_lives, origins)
        self.size = ratio(sold, decayed_sums(known, half_lives, origins)).mean(-1)

    def lesson(self, band: Ints, prior: Floats) -> _Lesson:
        origins = self.candidates.origins
        # The origins take the band's steps in turn.
        steps = np.resize(band, len(origins))[::-1]
        chosen = np.flatnonzero(origins + steps < self.sales.shape[1])
        steps = steps[chosen]
        targets = origins[chosen] + steps
        errors = self.candidates.forecasts(steps, chosen) - self.sales[:, targets, None]
        counted = self.known[:, targets] * (self.seen[:, chosen] >= _LEAST_PERIODS)
        size = self.size[:, chosen]
        relative_size = np.maximum(ratio(size, weighted_mean(size, counted)), 0.3)
        weight = counted * self.recency[chosen] / relative_size**2
        # In the target's own units, so that large series have more say in the pooled weights.
        errors_in_units = errors * (self.scale / self.scale.mean())[..., None]
        weights = blend_weights(errors_in_units, weight, prior, band.mean())
        seasonal = self.typical[:, targets] ** _ERROR_POWER
        blended = ratio(-np.einsum("soc,sc->so", errors, weights), seasonal)
        return _Lesson(
            steps=band.mean(),
            chosen=chosen,
            weights=weights,
            errors=blended,
            counted=counted * (seasonal > 0.05),
        )

    def error_unit(self, first: _Lesson) -> Floats:
        """(series, origins): the mean size of the recent one-step errors that were known at each origin."""
        sizes = np.zeros((2, *self.size.shape))
        sizes[:, :, first.chosen + 1] = np.abs(first.errors) * first.counted, first.counted
        every = np.arange(self.size.shape[1])
        total, count = decayed_sums(sizes, np.array([self.half_life]), every)[..., 0]
        # A series with few errors is taken to be like the others, in proportion to its size.
        usual = (sizes[0].sum() + _UNKNOWN_ERROR) / ((self.size * sizes[1]).sum() + 1)
        borrowed = 2 / (1 + count)
        return np.asarray((total + borrowed * usual * self.size) / (count + borrowed))

    def error_range(self, lessons: list[_Lesson], unit: Floats) -> tuple[Floats, Floats]:
        """(series, lessons): how many units the interval reaches below the forecast, and above it."""
        scaled = [ratio(lesson.errors, unit[:, lesson.chosen]) for lesson in lessons]
        pairs = list(zip(scaled, lessons, strict=True))
        # Errors grow faster with the horizon in a series whose level wanders. Its own growth counts half.
        sizes = np.hstack([weighted_mean(np.minimum(np.abs(each), 10), at.counted) for each, at in pairs])
        growth = np.sqrt(np.clip(ratio(sizes, sizes[:, :1], 1.0), 1, 25))
        reach = np.array(
            [
                error_quantiles((each / own[:, None])[at.counted > 0], at.steps)
                for (each, at), own in zip(pairs, growth.T, strict=True)
            ]
        )
        below, above = (np.maximum.accumulate(growth * side, axis=1) for side in reach.T)
        return below, above


def _one_step_ahead(
    sales: Floats, known: Floats, factors: Floats, calendar: Calendar, weights: Floats
) -> Floats:
    """Each past period's forecast from the levels of the period before. A series' first period has none."""
    predicted = np.full(sales.shape, np.nan)
    # A few series at a time, since every candidate is held at every origin.
    rows_at_once = max(100_000 // calendar.history, 1)
    origins = np.arange(calendar.history - 1)
    for start in range(0, len(sales) if len(origins) else 0, rows_at_once):
        rows = slice(start, start + rows_at_once)
        candidates = Candidates.at(origins, sales[rows], known[rows], factors[:, rows], calendar)
        predicted[rows, 1:] = np.einsum("soc,sc->so", candidates.forecasts(1, slice(None)), weights[rows])
    predicted[np.cumsum(known, axis=1) - known == 0] = np.nan
    return predicted
