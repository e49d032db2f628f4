"""The effects of inputs known ahead and of holidays, as factors on what a series would otherwise sell.

    factor = exp(inputs · b) * max(1 + holidays · c, 0)

Each is measured against the level of the periods around it. A series' coefficients are drawn towards
those of all series, the more so the less its own history says, so a new series borrows them whole.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pipeline.forecast.method.panel import Calendar, Panel
from pipeline.forecast.method.smoothing import centred_sum, local_level, ratio, weighted_mean
from pipeline.forecast.method.yearly import other_years
from pipeline.linalg.arrays import Floats, Ints

# The periods around each, against which an effect is measured.
_WINDOW = {"day": 29, "week": 13, "month": 13, "quarter": 5}
_MAX_ROUNDS = 10
_SETTLED = 0.01
_LARGEST_LOG_FACTOR = np.log(50)
# No series is taken to be steadier than this share of its level, so exact data stay solvable.
_LEAST_NOISE = 0.003
ANY_HOLIDAY = "any holiday"


@dataclass(frozen=True)
class KnownEffects:
    """`inputs` is (columns, series, periods), less each series' mean. `holidays` is (columns, periods).

    Centres, coefficients and their standard errors are (series, columns).
    """

    inputs: Floats
    input_centres: Floats
    input_coefficients: Floats
    input_errors: Floats
    holiday_names: tuple[str, ...]
    holidays: Floats
    holiday_coefficients: Floats

    @classmethod
    def none_yet(cls, panel: Panel) -> Self:
        past = panel.inputs[..., : panel.calendar.history]
        centres = weighted_mean(np.nan_to_num(past), 1.0 * ~np.isnan(past + panel.sales))
        # A series without a past value of its own is measured from the first value that it has.
        first = np.take_along_axis(panel.inputs, (~np.isnan(panel.inputs)).argmax(-1)[..., None], -1)
        centres = np.where(np.isnan(past + panel.sales).all(-1, keepdims=True), np.nan_to_num(first), centres)
        inputs = panel.inputs - centres
        # A value that is not planned is taken to be as it has lately been.
        history = panel.calendar.history
        lately = inputs[..., max(history - _WINDOW[panel.calendar.grain], 0) : history]
        ahead = inputs[..., history:]
        np.copyto(ahead, weighted_mean(np.nan_to_num(lately), 1.0 * ~np.isnan(lately)), where=np.isnan(ahead))
        holidays = holiday_columns(panel.calendar)
        return cls(
            inputs=np.nan_to_num(inputs),
            input_centres=centres[..., 0].T,
            input_coefficients=np.zeros((len(panel.sales), len(panel.inputs))),
            input_errors=np.zeros((len(panel.sales), len(panel.inputs))),
            holiday_names=tuple(holidays),
            holidays=np.array(list(holidays.values())).reshape(len(holidays), len(panel.calendar.days)),
            holiday_coefficients=np.zeros((len(panel.sales), len(holidays))),
        )

    def __bool__(self) -> bool:
        return bool(len(self.inputs) or len(self.holidays))

    def input_factors(self) -> Floats:
        return input_factor(np.einsum("cst,sc->st", self.inputs, self.input_coefficients))

    def holiday_factors(self) -> Floats:
        return np.maximum(1 + self.holiday_coefficients @ self.holidays, 0)

    def factors(self) -> Floats:
        return self.input_factors() * self.holiday_factors()


def input_factor(log_factor: Floats) -> Floats:
    return np.asarray(np.exp(np.minimum(log_factor, _LARGEST_LOG_FACTOR)))


def holiday_columns(calendar: Calendar) -> dict[str, Floats]:
    """For each holiday, its days in each period, and the same for the periods before and after it."""
    if not calendar.holidays or calendar.grain == "quarter":
        return {}
    starts = calendar.days
    if calendar.grain == "month":
        starts = starts.astype("datetime64[D]").astype("datetime64[M]").astype("datetime64[D]").astype(int)
    length = 31 if calendar.grain == "month" else int(calendar.step)
    ends = np.minimum(starts + length, np.append(starts[1:], starts[-1] + length))

    def count(days: Ints) -> Floats:
        days = np.sort(days)
        return np.asarray(np.searchsorted(days, ends) - np.searchsorted(days, starts), float)

    columns = {}
    for name, days in calendar.holidays.items():
        months = days.astype("datetime64[D]").astype("datetime64[M]").astype(int) % 12
        # A holiday that never leaves its month is part of that month's season.
        if calendar.grain != "month" or len(set(months)) > 1:
            columns[name] = count(days)
            columns[f"before {name}"] = count(days - int(calendar.step))
            if calendar.grain != "month":
                columns[f"after {name}"] = count(days + int(calendar.step))
    if calendar.grain != "month":
        columns[ANY_HOLIDAY] = count(np.unique(np.concatenate(list(calendar.holidays.values()))))
    if calendar.grain == "day":
        ordinary = columns[ANY_HOLIDAY] == 0
        for name in calendar.holidays:
            columns[f"before {name}"] *= ordinary
            columns[f"after {name}"] *= ordinary
    return {name: column for name, column in columns.items() if column[: calendar.history].any()}


def learn_effects(
    start: KnownEffects, sales: Floats, exposure: Floats, calendar: Calendar, *, across_years: bool
) -> KnownEffects:
    """Improves on `start`, by Gauss-Newton steps on the quasi-Poisson likelihood.

    With `across_years`, the exposure holds a yearly season that was learned under `start`. Only what
    differs from the same time of the other years is then evidence.
    """
    history = calendar.history
    window = _WINDOW[calendar.grain]

    def contrast(columns: Floats, weight: Floats) -> Floats:
        """What is left of the columns once the level, and the season if any, have taken their part."""
        columns = columns[..., :history]
        if across_years:
            usual = ratio(other_years(columns * weight, calendar), other_years(weight, calendar))
            columns = columns - usual[..., :history]
        return columns - ratio(centred_sum(columns * weight, window), centred_sum(weight, window))

    def misses(effects: KnownEffects) -> tuple[Floats, Floats, Floats]:
        """The level without effects, the errors, and each series' variance for a unit of sales."""
        factors = effects.factors()[:, :history]
        level = np.maximum(local_level(sales, exposure * factors, window), 0) * exposure
        error = sales - level * factors
        dispersion = ratio((error**2).sum(1), (level * factors).sum(1)) + _LEAST_NOISE**2
        # A few periods can fit well by luck.
        return level, error, dispersion[:, None] * (1 + window / np.maximum((level > 0).sum(1), 1))[:, None]

    effects = start
    holidays = contrast(start.holidays, np.ones(history))
    pairs = (holidays[:, None] * holidays).reshape(-1, history).T
    spread = np.sqrt(np.mean(start.inputs[..., :history] ** 2, axis=(1, 2)))
    # One step is all that is exact across years, since the season would have to follow.
    for _ in range(1 if across_years else _MAX_ROUNDS):
        before = effects.factors()
        if len(start.inputs):
            level, error, dispersion = misses(effects)
            expected = level * effects.factors()[:, :history]
            design = contrast(start.inputs, expected).transpose(1, 0, 2)
            change, errors = _pooled_step(
                information=(design * (expected / dispersion)[:, None]) @ design.transpose(0, 2, 1),
                score=np.einsum("sct,st->sc", design, error / dispersion),
                so_far=effects.input_coefficients - start.input_coefficients,
                prior_variance=ratio(1.0, spread**2, 1.0),
            )
            # A long step can overshoot where the factor is far from 1.
            reach = np.abs(np.einsum("cst,sc->st", start.inputs[..., :history], change)).max(1, keepdims=True)
            change /= np.maximum(reach / 2, 1)
            effects = replace(
                effects, input_coefficients=effects.input_coefficients + change, input_errors=errors
            )
        if len(holidays):
            level, error, dispersion = misses(effects)
            weight = level * effects.input_factors()[:, :history] / dispersion
            change, _ = _pooled_step(
                information=(weight @ pairs).reshape(len(sales), len(holidays), len(holidays)),
                score=(error / dispersion) @ holidays.T,
                so_far=effects.holiday_coefficients - start.holiday_coefficients,
                prior_variance=None,
            )
            effects = replace(effects, holiday_coefficients=effects.holiday_coefficients + change)
        if np.abs(effects.factors() - before).max(1).mean() < _SETTLED:
            break
    return effects


def _pooled_step(
    *, information: Floats, score: Floats, so_far: Floats, prior_variance: Floats | None
) -> tuple[Floats, Floats]:
    """The change in each series' coefficients b, and their standard errors.

        b ~ N(m, between)        m ~ N(0, prior variance)

    `information` is (series, columns, columns). The variance between series is estimated by moments,
    and so is the prior variance if none is given.
    """
    identity = np.eye(score.shape[1])
    moment = score + np.einsum("sij,sj->si", information, so_far)
    total = information.sum(0)
    if prior_variance is None:
        variance = _excess_variance(moment.sum(0), np.diag(total))
        prior_variance = np.full(len(total), np.clip(variance, 1e-4, 1))
    common = np.linalg.solve(total + identity / prior_variance, moment.sum(0))
    between = _excess_variance(moment - information @ common, np.einsum("sii->si", information))
    between = np.minimum(between + (0.1 * common) ** 2, prior_variance)
    damping = np.linalg.inv(identity + information * between)
    covariance = np.linalg.inv((damping @ information).sum(0) + identity / prior_variance)
    common = covariance @ np.einsum("sij,sj->i", damping, moment)
    own = between * np.einsum("sij,sj->si", damping, moment - information @ common)
    borrowed = np.einsum("sii->si", damping)
    variance = borrowed * between + borrowed**2 * np.diag(covariance)
    return common + own - so_far, np.sqrt(np.maximum(variance, 0))


def _excess_variance(score: Floats, information: Floats) -> Floats:
    """Over the first axis, the true effects' variance v, by E[score²] = information + v information²."""
    excess = ratio(score**2, information, 1.0) - 1
    return np.maximum(ratio(excess.sum(0), information.sum(0)), 0)
