"""Drawings of a run's "effects" document. Each takes its data, and last the axes to draw on."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from pipeline.export.report.canvas import BLUE, INK, ORANGE, as_dates, as_logarithm, legend
from pipeline.formatting import short

COLOURS = (BLUE, ORANGE, "#2c8c6b", "#8a56ac", "#b8962e", "#5d6b7a")
# Of more levels than this, the lowest and the highest are drawn.
MAX_LEVELS = 12
# In characters: the room for a name, and for a row of the legend.
_NAME_LENGTH = 24
_LEGEND_LENGTH = 48


def importance(drivers: Sequence[Mapping[str, Any]], axes: Axes) -> None:
    places = np.arange(len(drivers))
    axes.barh(places, [driver["importance"] for driver in drivers], 0.6, color=BLUE, alpha=0.8)
    axes.set_yticks(places, [_name(driver["input"]) for driver in drivers], color=INK)
    axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
    axes.grid(False, axis="y")
    axes.set(xlabel="importance", ylim=(len(drivers) - 0.5, -0.5))


def drawn_curves(driver: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """Those of the groups, or else the one of all rows."""
    return [curve for curve in driver["curves"] if curve["group"] is not None] or driver["curves"]


def effect(driver: Mapping[str, Any], target: str, axes: Axes) -> None:
    """The mean prediction at each value of the input, with its band: by group, if the driver has groups."""
    curves = drawn_curves(driver)
    if driver["kind"] == "category":
        _levels(curves, axes)
        axes.set(xlabel=f"predicted {target}")
    else:
        _lines(curves, driver["kind"] == "date", axes)
        axes.set(xlabel=short(driver["input"], 40), ylabel=f"predicted {target}")
    if driver["measure"] == "elasticity":
        # Otherwise the units at the lowest prices would flatten every other curve.
        for axis, name in ((axes.xaxis, "x"), (axes.yaxis, "y")):
            values = [value for curve in curves for value in curve[name]]
            as_logarithm(axis, min(values), max(values))
    if curves[0]["group"] is not None:
        longest = max(len(_name(curve["group"])) for curve in curves)
        legend(axes, columns=min(_LEGEND_LENGTH // max(longest, 1), 3))


def _name(value: object) -> str:
    """Shortened in the middle, since names often differ only at the end: Supermarket Type1 and Type2."""
    text = short(value, 10 * _NAME_LENGTH)
    half = (_NAME_LENGTH - 1) // 2
    return text if len(text) <= _NAME_LENGTH else f"{text[:half]}…{text[-half:]}"


def _lines(curves: Sequence[Mapping[str, Any]], dated: bool, axes: Axes) -> None:
    for curve, colour in zip(curves, COLOURS, strict=False):
        x = np.array(curve["x"], "datetime64[m]").astype(float) / (24 * 60) if dated else curve["x"]
        low, high = np.array(curve["low"], float), np.array(curve["high"], float)
        axes.plot(x, curve["y"], color=colour, label=_name(curve["group"]))
        axes.fill_between(x, low, high, color=colour, alpha=0.15, linewidth=0)
    values = {x for curve in curves for x in curve["x"]}
    if dated:
        as_dates(axes)
    elif len(values) == 2:
        # A flag has no values in between.
        axes.set_xticks(sorted(values))


def _levels(curves: Sequence[Mapping[str, Any]], axes: Axes) -> None:
    heights = {
        level: y for curve in reversed(curves) for level, y in zip(curve["x"], curve["y"], strict=True)
    }
    levels = sorted(heights, key=heights.__getitem__)
    if len(levels) > MAX_LEVELS:
        levels = levels[: MAX_LEVELS // 2] + levels[-MAX_LEVELS // 2 :]
    nudges = (np.arange(len(curves)) - (len(curves) - 1) / 2) * 0.7 / len(curves)
    for curve, colour, nudge in zip(curves, COLOURS, nudges, strict=False):
        drawn = [place for place, level in enumerate(curve["x"]) if level in levels]
        places = [levels.index(curve["x"][place]) + nudge for place in drawn]
        y, low, high = (np.array(curve[name], float)[drawn] for name in ("y", "low", "high"))
        axes.hlines(places, low, high, colour, linewidth=1.6)
        axes.plot(y, places, "o", color=colour, markersize=4, label=_name(curve["group"]))
    axes.set_yticks(range(len(levels)), [_name(level) for level in levels], color=INK)
    axes.set(ylim=(-0.5, len(levels) - 0.5))
