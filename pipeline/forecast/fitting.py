"""Fits the built-in forecaster to a plan's series, a block at a time."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from pipeline.dataset.columns import Columns
from pipeline.dataset.spool import Part
from pipeline.forecast.backtest import Backtest, Windows, mean_of
from pipeline.forecast.description.learned import Learned
from pipeline.forecast.inputs import KnownInputs
from pipeline.forecast.layout import SeriesLayout
from pipeline.forecast.method.fit import fit_panel
from pipeline.forecast.method.panel import Panel
from pipeline.forecast.model import Forecaster
from pipeline.linalg.arrays import Floats, Mask
from pipeline.model.prediction import Prediction, SegmentCentres
from pipeline.prepare.plan import Plan


@dataclass(frozen=True, kw_only=True)
class FittedForecaster:
    """The model's intervals are its own, not yet widened by a backtest.

    `past` has a part for each block, with the one-step-ahead `Prediction` of each series and period.
    """

    model: Forecaster
    layout: SeriesLayout
    past: list[Part]
    learned: Learned


def fit_forecaster(plan: Plan) -> FittedForecaster:
    layout = SeriesLayout.of(plan)
    blocks = list(layout.blocks.map(partial(_BlockFit.of, plan.rows.spool.folder, layout.inputs)))
    learned = Learned.joined([block.learned for block in blocks])
    means = np.concatenate([block.means for block in blocks])
    ended = plan.ended | np.concatenate([block.stopped for block in blocks])
    forecasts = Prediction(
        value=np.concatenate([block.ahead.value for block in blocks]),
        above=np.concatenate([block.ahead.above for block in blocks]),
        below=np.concatenate([block.ahead.below for block in blocks]),
    )
    names = [plan.target, *plan.segments.by, layout.grid.time, *plan.known_ahead]
    labels = plan.segments.levels.labels
    model = Forecaster(
        columns=Columns("the model", (plan.rows.columns[name] for name in names)),
        target=plan.target,
        grid=layout.ahead,
        inputs=layout.inputs,
        centres=SegmentCentres(labels=labels, values=np.append(means[: len(labels)], means.mean())),
        floor=plan.spec.floor,
        forecasts=after_the_end(forecasts, plan.ended[:, None], value_after_the_end(plan)),
        planned=np.concatenate([block.planned for block in blocks]),
        # No plan brings a series back that has ended.
        coefficients=np.where(ended[:, None], 0.0, learned.input_coefficients),
        standard_errors=np.where(ended[:, None], 0.0, learned.input_errors),
        lift=np.concatenate([block.lift for block in blocks]),
        ended=ended,
    )
    return FittedForecaster(
        model=model, layout=layout, past=[block.past for block in blocks], learned=learned
    )


def value_after_the_end(plan: Plan) -> float:
    """The sum of no rows is 0. Any other value of a series that has no more rows is unknown."""
    return 0.0 if plan.every and plan.definition.get("aggregate", "sum") == "sum" else np.nan


def after_the_end(forecasts: Prediction, ended: Mask, value: float) -> Prediction:
    """With this value, and an interval of no width, where the series has ended."""
    no_margin = 0.0 * value
    return replace(
        forecasts,
        value=np.where(ended, value, forecasts.value),
        above=np.where(ended, no_margin, forecasts.above),
        below=np.where(ended, no_margin, forecasts.below),
    )


def backtest_forecaster(layout: SeriesLayout, floor: float | None, windows: Windows) -> Backtest:
    return Backtest.joined(list(layout.blocks.map(partial(_backtest_block, windows, floor))))


def forecasts_in(windows: Windows, panel: Panel) -> Prediction:
    """(series, origins, steps). Each is from a whole new fit, which is given no sales after its origin."""
    forecasts = windows.no_forecasts(len(panel.sales))
    for i, origin in enumerate(windows.origins):
        steps = min(windows.steps, windows.history - origin)
        ahead = fit_panel(panel.at(origin, steps)).ahead
        forecasts.value[:, i, :steps] = ahead.value
        forecasts.above[:, i, :steps] = ahead.above
        forecasts.below[:, i, :steps] = ahead.below
    return forecasts


def _backtest_block(windows: Windows, floor: float | None, panel: Panel) -> Backtest:
    return Backtest.of(panel, windows, forecasts_in(windows, panel), floor)


@dataclass(frozen=True, kw_only=True)
class _BlockFit:
    """What is kept of a panel's fit. Nothing in memory grows with the length of the history."""

    ahead: Prediction
    past: Part
    planned: Floats
    lift: Floats
    stopped: Mask
    means: Floats
    learned: Learned

    @classmethod
    def of(cls, folder: Path, inputs: KnownInputs, panel: Panel) -> Self:
        fit = fit_panel(panel, with_past=True)
        assert fit.past
        past = {"value": fit.past.value, "above": fit.past.above, "below": fit.past.below}
        planned = fit.effects.inputs[..., panel.calendar.history :].transpose(1, 2, 0)
        return cls(
            ahead=fit.ahead,
            past=Part.write(folder, pl.DataFrame({name: values.ravel() for name, values in past.items()})),
            planned=planned + fit.effects.input_centres[:, None],
            lift=fit.lift,
            stopped=fit.stopped,
            means=np.nan_to_num(mean_of(panel.sales)),
            learned=Learned.of(fit, panel, inputs),
        )
