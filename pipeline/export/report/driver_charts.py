"""Drawings of a run's "effects" document. Each takes its data, and last the axes to draw on."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from pipeline.export.report.canvas import BLUE, INK, ORANGE, as_dates, legend
from pipeline.formatting import short

COLOURS = (BLUE, ORANGE, "#2c8c6b", "#8a56ac", "#b8962e", "#5d6b7a")
# Of more levels than this, the lowest and the highest are drawn.
MAX_LEVELS = 12


def importance(drivers: Sequence[Mapping[str, Any]], axes: Axes) -> None:
    places = np.arange(len(drivers))
    axes.barh(places, [driver["importance"] for driver in drivers], 0.6, color=BLUE, alpha=0.8)
    axes.set_yticks(places, [short(driver["input"], 24) for driver in drivers], color=INK)
    axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
    axes.grid(False, axis="y")
    axes.set(xlabel="importance", ylim=(len(drivers) - 0.5, -0.5))


def effect(driver: Mapping[str, Any], target: str, axes: Axes) -> None:
    """The mean prediction at each value of the input, with its band: by group, if the driver has groups."""
    curves = [curve for curve in driver["curves"] if curve["group"] is not None] or driver["curves"]
    if driver["kind"] == "category":
        _levels(curves, axes)
        axes.set(xlabel=f"predicted {target}")
    else:
        _lines(curves, driver["kind"] == "date", axes)
        axes.set(xlabel=short(driver["input"], 40), ylabel=f"predicted {target}")
    if curves[0]["group"] is not None:
        legend(axes, columns=3)


def _lines(curves: Sequence[Mapping[str, Any]], dated: bool, axes: Axes) -> None:
    for curve, colour in zip(curves, COLOURS, strict=False):
        x = np.array(curve["x"], "datetime64[m]").astype(float) / (24 * 60) if dated else curve["x"]
        low, high = np.array(curve["low"], float), np.array(curve["high"], float)
        axes.plot(x, curve["y"], color=colour, label=short(curve["group"], 14))
        axes.fill_between(x, low, high, color=colour, alpha=0.15, linewidth=0)
    if dated:
        as_dates(axes)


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
        axes.plot(y, places, "o", color=colour, markersize=4, label=short(curve["group"], 14))
    axes.set_yticks(range(len(levels)), [short(level, 24) for level in levels], color=INK)
    axes.set(ylim=(-0.5, len(levels) - 0.5))
