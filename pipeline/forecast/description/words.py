"""What the built-in forecaster leans on, in a few sentences."""

from collections.abc import Iterator

import numpy as np

from pipeline.dataset.columns import listed
from pipeline.forecast.description.drivers import CYCLES
from pipeline.forecast.description.learned import Learned
from pipeline.forecast.inputs import InputColumn, KnownInputs
from pipeline.forecast.method.effects import ANY_HOLIDAY
from pipeline.forecast.method.panel import Calendar
from pipeline.forecast.method.seasons import has_yearly_cycle
from pipeline.formatting import count, number, percent, short

# A cycle or a holiday that moves sales by less than this share goes unmentioned.
_NOTABLE_SHARE = 0.01
_NOTABLE_WEIGHT = 0.15
_NAMED = 3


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
        return followed or f"It finds no season of {percent(_NOTABLE_SHARE, 0)} or more."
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
