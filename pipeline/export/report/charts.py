"""The drawings. Each takes its data, and last the axes to draw on."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy.special import ndtri

from pipeline.evaluate.forecast_summary import StepError
from pipeline.export.report.canvas import BLUE, MUTED, ORANGE, as_dates, as_logarithm, legend
from pipeline.export.report.curve import Curve
from pipeline.export.report.evidence import DRAWN_POINTS, Points
from pipeline.formatting import short
from pipeline.linalg.arrays import Floats

_QUANTILES = 400


def predicted_against_actual(points: Points, target: str, axes: Axes) -> None:
    x, y = points.predicted[:DRAWN_POINTS], points.actual[:DRAWN_POINTS]
    _dots(axes, x, y)
    low, high = min(x.min(), y.min()), max(x.max(), y.max())
    axes.plot([low, high], [low, high], color=ORANGE, linewidth=1.2)
    for axis in (axes.xaxis, axes.yaxis) if points.on_log_scale else ():
        as_logarithm(axis, low, high)
    axes.set(xlabel=f"predicted {target}", ylabel=f"actual {target}")


def histogram(points: Points, axes: Axes) -> None:
    residual = points.residual
    # A few far misses would squeeze all the others into one bar.
    low, high = (
        np.quantile(residual, [0.002, 0.998]) if len(residual) > 500 else (min(residual), max(residual))
    )
    bins = int(np.clip(2 * len(residual) ** (1 / 3), 5, 50))
    counts, edges = np.histogram(
        residual, bins, (low, high) if high - low > 1e-9 * abs(high) else (low - 1, high + 1)
    )
    width = edges[1] - edges[0]
    axes.bar(edges[:-1] + width / 2, counts / len(residual), 0.9 * width, color=BLUE, alpha=0.75)
    if spread := residual.std():
        x = np.linspace(edges[0], edges[-1], 120)
        bell = np.exp(-(((x - residual.mean()) / spread) ** 2) / 2) / (spread * np.sqrt(2 * np.pi))
        axes.plot(x, bell * width, color=ORANGE, linewidth=1.2)
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.grid(False, axis="x")
    axes.set(xlabel=points.label, ylabel="share of rows")


def quantiles(points: Points, axes: Axes) -> None:
    ordered = np.sort(points.residual)
    normal = ndtri((np.arange(len(ordered)) + 0.5) / len(ordered))
    # Even steps along the normal scale keep each point of the tails, and thin the middle.
    kept = np.unique(np.searchsorted(normal, np.linspace(normal[0], normal[-1], _QUANTILES)))
    _dots(axes, normal[kept], ordered[kept])
    axes.plot(normal[[0, -1]], ordered.mean() + ordered.std() * normal[[0, -1]], color=ORANGE, linewidth=1.2)
    axes.set(xlabel="normal quantile", ylabel=points.label)


def residuals_against_fitted(points: Points, target: str, axes: Axes) -> None:
    x = points.predicted[:DRAWN_POINTS]
    _dots(axes, x, points.residual[:DRAWN_POINTS])
    axes.axhline(0, color=ORANGE, linewidth=1.2)
    if points.on_log_scale:
        as_logarithm(axes.xaxis, x.min(), x.max())
    axes.set(xlabel=f"predicted {target}", ylabel=points.label)


def curve(line: Curve, target: str, axes: Axes) -> None:
    _dots(axes, line.x, line.y, "rows")
    axes.plot(line.grid, line.value, color=ORANGE, linewidth=2, label="model")
    if not np.isnan(line.low).all():
        axes.fill_between(
            line.grid, line.low, line.high, color=ORANGE, alpha=0.15, linewidth=0, label="95% range"
        )
    if line.dated:
        as_dates(axes)
    axes.set(xlabel=short(line.name, 40), ylabel=target)
    legend(axes)


def costs(table: pl.DataFrame, axes: Axes) -> None:
    steps, cost = table["iteration"].to_numpy(), table["cost"].to_numpy()
    axes.plot(steps, cost, color=BLUE, marker="o", markersize=4, markevery=[-1])
    as_logarithm(axes.yaxis, cost.min(), cost.max())
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.set(xlabel="step", ylabel="cost")


def series(dated: bool, label: str, table: pl.DataFrame, axes: Axes) -> None:
    past = table.filter(~pl.col("forecast"))
    ahead = table.slice(max(past.height - 1, 0)) if past.height < table.height else table.clear()
    thin = 0.8 if table.height > 300 else 1.3
    if past["actual"].count():
        axes.plot(past["period"], past["actual"], color=MUTED, linewidth=thin, alpha=0.8, label="actual")
    for part, colour, name, width in ((past, BLUE, "model", thin + 0.2), (ahead, ORANGE, "forecast", 1.8)):
        if part.height:
            # A line through one point cannot be seen.
            shape = "o" if part.height == 1 else "-"
            axes.plot(part["period"], part["predicted"], shape, color=colour, linewidth=width, label=name)
            low, high = part["predicted_low"].to_numpy(), part["predicted_high"].to_numpy()
            if not np.isnan(low).all():
                band = "95% range" if part is ahead or not ahead.height else None
                alpha = 0.22 if part is ahead else 0.1
                axes.fill_between(
                    part["period"], low, high, color=colour, alpha=alpha, linewidth=0, label=band
                )
    if dated:
        as_dates(axes)
    axes.margins(x=0.01)
    axes.set(ylabel=label)
    legend(axes)


def steps_ahead(steps: Sequence[StepError], axes: Axes) -> None:
    ahead = [step.steps_ahead for step in steps]
    model = np.array([step.wape for step in steps], float)
    baseline = np.array([step.baseline_wape for step in steps], float)
    axes.plot(ahead, baseline, "o--", color=MUTED, linewidth=1.1, markersize=3, label="simple guess")
    axes.plot(ahead, model, "o-", color=BLUE, markersize=4, label="model")
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set(xlabel="steps ahead", ylabel="miss (WAPE)", ylim=(0, 1.1 * abs(axes.get_ylim()[1])))
    legend(axes)


def history(runs: pl.DataFrame, shown: int, axes: Axes) -> None:
    places, rmse = np.arange(runs.height), runs["rmse"].to_numpy()
    kept = (runs["status"] == "published").to_numpy()
    axes.plot(places, runs["baseline_rmse"], "--", color=MUTED, linewidth=1.1, label="simple guess")
    axes.plot(places[kept], rmse[kept], "o-", color=BLUE, markersize=4, label="model")
    if not kept.all():
        axes.plot(places[~kept], rmse[~kept], "x", color=ORANGE, label="rejected")
    this = (runs["run_id"] == shown).to_numpy()
    axes.plot(places[this], rmse[this], "o", color=BLUE, markersize=10, markerfacecolor="none")
    ticks = places[:: -(-runs.height // 8)]
    axes.set_xticks(ticks, [str(run) for run in runs["run_id"].gather(ticks)])
    axes.set(xlabel="run", ylabel="test RMSE", ylim=(0, 1.08 * axes.get_ylim()[1]))
    legend(axes)


def _dots(axes: Axes, x: Floats, y: Floats, label: str | None = None) -> None:
    size, alpha = (5.5, 0.85) if len(x) < 100 else (4, 0.55) if len(x) < 600 else (3.2, 0.3)
    axes.plot(x, y, "o", color=BLUE, markersize=size, alpha=alpha, markeredgewidth=0, label=label)
