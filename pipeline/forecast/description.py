"""What the built-in forecaster learned: as the rows of NAME_coefficients, and in words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from pipeline.dataset.columns import listed
from pipeline.forecast.drivers import CYCLES, driver_effects
from pipeline.forecast.inputs import InputColumn, KnownInputs
from pipeline.forecast.method.blend import LEVELS, TRENDS
from pipeline.forecast.method.effects import ANY_HOLIDAY
from pipeline.forecast.method.fit import PanelFit
from pipeline.forecast.method.panel import Calendar, Panel
from pipeline.forecast.method.seasons import has_yearly_cycle
from pipeline.formatting import count, number, percent, short
from pipeline.linalg.arrays import Floats, Mask

# Beyond this many rows, NAME_coefficients has only the means over all segments.
MAX_ROWS = 250_000
# A cycle or a holiday that moves sales by less than this share goes unmentioned.
_NOTABLE_SHARE = 0.01
_NOTABLE_WEIGHT = 0.15
_NAMED = 3
_NORMAL_REACH = 1.96
_EFFECT_NOTES = {
    "nonzero": "multiplies the forecast by exp(estimate)",
    "level": "multiplies the forecast by exp(estimate)",
    "log": "an elasticity",
    "linear": "each unit multiplies the forecast by exp(estimate)",
}


@dataclass(frozen=True, kw_only=True)
class Learned:
    """Every array has a row for each series. `volume` is its say in a mean over all of them."""

    volume: Floats
    levels: dict[str, Floats]  # the blend's weight on each level and trend
    variants: dict[str, Floats]  # and on each variant of the seasons
    cycles: dict[str, Floats]
    holidays: dict[str, Floats]
    input_coefficients: Floats
    input_errors: Floats
    stepped: Mask
    drivers: dict[str, Floats]

    @classmethod
    def of(cls, fit: PanelFit, panel: Panel, inputs: KnownInputs) -> Self:
        effects = fit.effects
        return cls(
            volume=np.nansum(np.abs(panel.sales), axis=1),
            levels=dict(zip(LEVELS + TRENDS, fit.weights.sum(1).T, strict=True)),
            variants=dict(zip(fit.variants, fit.weights.sum(2).T, strict=True)),
            cycles=fit.cycles,
            holidays=dict(zip(effects.holiday_names, effects.holiday_coefficients.T, strict=True)),
            input_coefficients=effects.input_coefficients,
            input_errors=effects.input_errors,
            stepped=fit.stepped,
            drivers=driver_effects(fit, panel, inputs),
        )

    @classmethod
    def joined(cls, blocks: Sequence[Self]) -> Self:
        def by_name(each: list[dict[str, Floats]]) -> dict[str, Floats]:
            return {name: np.concatenate([block[name] for block in each]) for name in each[0]}

        return cls(
            volume=np.concatenate([block.volume for block in blocks]),
            levels=by_name([block.levels for block in blocks]),
            variants=by_name([block.variants for block in blocks]),
            cycles=by_name([block.cycles for block in blocks]),
            holidays=by_name([block.holidays for block in blocks]),
            input_coefficients=np.concatenate([block.input_coefficients for block in blocks]),
            input_errors=np.concatenate([block.input_errors for block in blocks]),
            stepped=np.concatenate([block.stepped for block in blocks]),
            drivers=by_name([block.drivers for block in blocks]),
        )

    def overall(self, values: Floats) -> float:
        """The mean over the series, in which larger ones count more."""
        return float(np.average(values, weights=self.volume if self.volume.any() else None))


def coefficient_rows(learned: Learned, inputs: KnownInputs, labels: Sequence[str]) -> pl.DataFrame:
    """The means over all series as the segment '', then each segment's own."""
    no_errors = np.full(len(learned.volume), np.nan)
    terms = [
        _Term(inputs.label(column), estimates, errors, _EFFECT_NOTES[column.form])
        for column, estimates, errors in zip(
            inputs.columns, learned.input_coefficients.T, learned.input_errors.T, strict=True
        )
    ]
    for figures, note in (
        (learned.levels, "a weight among the levels and trends"),
        (learned.variants, "a weight among the seasons"),
        (learned.holidays, "adds this share to the forecast"),
    ):
        terms += [_Term(name, values, no_errors, note) for name, values in figures.items()]
    listed_series = len(labels) if len(labels) * len(terms) <= MAX_ROWS else 0

    def by_row(columns: list[Floats]) -> Floats:
        return np.array([[learned.overall(values), *values[:listed_series]] for values in columns]).T.ravel()

    estimate = by_row([term.estimates for term in terms])
    error = by_row([term.errors for term in terms])
    segment, term = np.divmod(np.arange(len(estimate)), len(terms))
    table = pl.DataFrame(
        {
            "segment": pl.Series(["", *labels[:listed_series]]).gather(segment),
            "term": pl.Series([term.name for term in terms]).gather(term),
            "estimate": estimate,
            "std_error": error,
            "estimate_low": estimate - _NORMAL_REACH * error,
            "estimate_high": estimate + _NORMAL_REACH * error,
            "note": pl.Series([term.note for term in terms]).gather(term),
        },
        nan_to_null=True,
    )
    nothing = pl.lit(None, pl.Float64)
    return table.with_columns(t_value=nothing, p_value=nothing, vif=nothing)


@dataclass(frozen=True)
class _Term:
    name: str
    estimates: Floats
    errors: Floats
    note: str


def leans_on(learned: Learned, inputs: KnownInputs, calendar: Calendar) -> str:
    sentences = [_about_levels(learned), _about_seasons(learned, calendar)]
    sentences += _about_inputs(learned, inputs)
    sentences += _about_holidays(learned, calendar)
    if steps := int(learned.stepped.sum()):
        where = f" in {count(steps, 'segment')}" if len(learned.stepped) > 1 else ""
        sentences.append(f"It follows a lasting step in the level{where}.")
    return " ".join(filter(None, sentences))


def _about_levels(learned: Learned) -> str:
    weights = {name: learned.overall(values) for name, values in learned.levels.items()}
    first, *others = sorted(weights, key=weights.__getitem__, reverse=True)[:_NAMED]
    named = [first, *(name for name in others if weights[name] >= _NOTABLE_WEIGHT)]
    return f"It leans on {_in_a_list([f'the {name} ({percent(weights[name], 0)})' for name in named])}."


def _about_seasons(learned: Learned, calendar: Calendar) -> str:
    swings = {name: learned.overall(values) for name, values in learned.cycles.items()}
    cycles = [
        f"the {CYCLES[name]} (by {percent(swing, 0)} on average)"
        for name, swing in swings.items()
        if swing >= _NOTABLE_SHARE
    ]
    followed = f"It moves with {_in_a_list(cycles)}." if cycles else ""
    if has_yearly_cycle(calendar):
        return followed or "It finds no season."
    if calendar.unit == "period":
        return followed
    return f"{followed} A yearly season needs more than a year of history.".strip()


def _about_inputs(learned: Learned, inputs: KnownInputs) -> Iterator[str]:
    effects = [
        _effect(inputs, column, learned.overall(values))
        for column, values in zip(inputs.columns, learned.input_coefficients.T, strict=True)
    ]
    if effects:
        yield f"Inputs: {listed(effects, 2 * _NAMED)}."
    if constant := [name for name in inputs.names if not inputs.columns_of(name)]:
        yield f"The history has only one value of {listed(constant)}, and so shows no effect."


def _effect(inputs: KnownInputs, column: InputColumn, coefficient: float) -> str:
    if column.form == "log":
        return f"{_change(1.1**coefficient - 1)} for 10% more {column.input}"
    if column.form == "linear":
        low, high = inputs.ranges[column.input]
        step = 10 ** np.floor(np.log10((high - low) / 2))
        return f"{_change(np.expm1(step * coefficient))} for {number(step)} more {column.input}"
    return f"{_change(np.expm1(coefficient))} where {short(inputs.label(column))}"


def _about_holidays(learned: Learned, calendar: Calendar) -> Iterator[str]:
    if not calendar.holidays:
        return
    shares = {name: learned.overall(values) for name, values in learned.holidays.items()}
    common = shares.pop(ANY_HOLIDAY, 0.0)
    shares = {
        name: max(share + common, -1) if name in calendar.holidays else share
        for name, share in shares.items()
    }
    largest = sorted(shares, key=lambda name: -abs(shares[name]))[:_NAMED]
    named = [f"{name} {_change(shares[name])}" for name in largest if abs(shares[name]) >= _NOTABLE_SHARE]
    yield f"The holidays that matter most: {', '.join(named)}." if named else "No holiday shows an effect."


def _change(share: float) -> str:
    return f"+{percent(share)}" if share > 0 else percent(share)


def _in_a_list(words: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))
