"""What is known of one driver's effect, and the sentence that tells it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pipeline.dataset.columns import listed
from pipeline.explanation.totals import Band
from pipeline.formatting import number, percent, short

NAMED_GROUPS = 10
# A curve turns if both of its ends fall short of its extreme by this share of its whole height.
_TURN = 0.2


@dataclass(frozen=True, kw_only=True)
class Slope:
    """What one step of a number does, in a group or (None) in all rows, with its 95% interval."""

    group: str | None
    value: float
    low: float
    high: float

    def to_document(self) -> dict[str, Any]:
        return {"group": self.group, "value": self.value, "low": _known(self.low), "high": _known(self.high)}


@dataclass(frozen=True, kw_only=True)
class EffectCurve:
    """The mean prediction of a group's rows, or (None) of all rows, if the input had each value of `x`."""

    group: str | None
    x: Sequence[float] | Sequence[str]
    y: Band

    def to_document(self) -> dict[str, Any]:
        return {
            "group": self.group,
            "x": self.x,
            "y": self.y.value.tolist(),
            "low": [_known(end) for end in self.y.low.tolist()],
            "high": [_known(end) for end in self.y.high.tolist()],
        }


@dataclass(frozen=True, kw_only=True)
class Effect:
    input: str
    kind: str  # number, date, category or fixed effects
    size: float  # the mean absolute effect, in the target's units
    nested: Sequence[str]  # the inputs that change with this one
    by: str | None = None  # what divides the rows into groups
    groups: int = 0
    measure: str | None = None  # of the slopes: units, percent or elasticity
    step: str | None = None  # the change that they are of, in words
    goes_both_ways: bool = False  # whether that change raises many predictions and lowers many
    slopes: Sequence[Slope] = ()
    curves: Sequence[EffectCurve] = ()


def sentence(effect: Effect, target: str, is_log: bool) -> str:
    name, target = short(effect.input, 40), short(target, 40)
    overall = next((curve for curve in effect.curves if curve.group is None), None)
    if effect.slopes:
        words = _of_number(effect, overall, name, target)
    elif effect.kind == "category" and overall and len(overall.x) > 1:
        words = _of_levels(overall, name, target, is_log)
    elif effect.kind == "date" and overall and len(overall.x) > 1:
        highest, lowest = overall.x[int(overall.y.value.argmax())], overall.x[int(overall.y.value.argmin())]
        words = f"By {name}, {target} is highest at times like {highest}, and lowest at times like {lowest}."
    else:
        words = f"{name} moves {target} by {number(effect.size)} on average, up or down."
    if effect.by and not effect.slopes:
        words += f" That differs by {short(effect.by, 40)}."
    if effect.nested:
        words += (
            f" This includes what goes with it: {listed((short(other, 40) for other in effect.nested), 4)}."
        )
    return words


def amount(value: float) -> str:
    return number(float(value), 4)


def _of_number(effect: Effect, curve: EffectCurve | None, name: str, target: str) -> str:
    overall, *groups = effect.slopes
    if curve and not groups and (turn := _turn(curve, name, target)):
        return turn
    if overall.low < 0 < overall.high and not groups:
        return f"{name} has no clear {'direction of ' if effect.goes_both_ways else ''}effect on {target}."
    side = "higher" if overall.value > 0 else "lower"
    if effect.measure == "elasticity":
        change = f"{percent(abs(1.1**overall.value - 1), 1)} {side} (elasticity {overall.value:z.2f})"
    elif effect.measure == "percent":
        change = f"{number(abs(overall.value))}% {side}"
    else:
        change = f"{number(abs(overall.value))} {side}"
    hedge = f" on average, but not {side} for every row" if effect.goes_both_ways else ""
    words = f"With {effect.step}, {target} is {change}{hedge}."
    if not groups:
        return words
    named = sorted(groups[:NAMED_GROUPS], key=lambda slope: slope.value)
    # A figure straight after a label such as 12 would read as part of it.
    layout = "{} ({})" if any(str(slope.group)[-1:].isdigit() for slope in named) else "{} {}"
    figures = ", ".join(layout.format(short(s.group, 30), _figure(s.value, effect.measure)) for s in named)
    which = f" (the {len(named)} commonest of {effect.groups:,})" if effect.groups > len(named) else ""
    lead = "Elasticity by" if effect.measure == "elasticity" else "By"
    return f"{words} {lead} {short(effect.by, 40)}{which}: {figures}."


def _figure(value: float, measure: str | None) -> str:
    if measure == "elasticity":
        return f"{value:z.2f}"
    return f"{'+' if value > 0 else ''}{number(value)}{'%' if measure == 'percent' else ''}"


def _turn(curve: EffectCurve, name: str, target: str) -> str | None:
    """A mean slope says little of a curve that clearly rises and then falls, or the reverse."""
    y = curve.y
    least = _TURN * np.ptp(y.value)
    for sign, word in ((1, "highest"), (-1, "lowest")):
        extreme = int(np.argmax(sign * y.value))
        gap = min(sign * (y.value[extreme] - y.value[end]) for end in (0, -1))
        if gap > least and not gap < y.high[extreme] - y.low[extreme]:
            return f"{target} is {word} where {name} is near {amount(float(curve.x[extreme]))}."
    return None


def _of_levels(curve: EffectCurve, name: str, target: str, is_log: bool) -> str:
    y = curve.y
    lowest, highest = int(y.value.argmin()), int(y.value.argmax())
    if y.low[highest] < y.high[lowest]:
        return f"{name} has no clear effect on {target}."
    if is_log and y.value[lowest] > 0:
        change = percent(y.value[highest] / y.value[lowest] - 1)
    else:
        change = number(y.value[highest] - y.value[lowest])
    first, last = short(curve.x[lowest], 30), short(curve.x[highest], 30)
    if len(curve.x) > 2:
        first, last = f"{first} (the lowest)", f"{last} (the highest)"
    return f"From {name} {first} to {last}, {target} is {change} higher."


def _known(value: float) -> float | None:
    return value if math.isfinite(value) else None
