"""The three stages of a run that forecasts with a formula: a regression, with backtests."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pipeline.dataset.rows import Batch
from pipeline.evaluate import regression
from pipeline.evaluate.drift import DriftProfile
from pipeline.evaluate.evaluation import Evaluation
from pipeline.fitting.learn_design import TooFewRows
from pipeline.fitting.train import Trained, train
from pipeline.forecast.backtest import Backtest, Windows
from pipeline.forecast.blocks import SeriesGrid
from pipeline.forecast.fitting import after_the_end, value_after_the_end
from pipeline.forecast.horizon import Horizon, forecast_summary
from pipeline.forecast.intervals import widened
from pipeline.forecast.layout import SeriesLayout
from pipeline.forecast.model import ENDED
from pipeline.forecast.validation import ForecastTest
from pipeline.linalg.arrays import Floats, Ints, Mask
from pipeline.model.inputs import Causes, flag
from pipeline.model.model import Model
from pipeline.model.prediction import Prediction
from pipeline.prepare.plan import Plan
from pipeline.prepare.timeline import period_of
from pipeline.score import scoring
from pipeline.score.assess import Assessment
from pipeline.score.predictions import Predictions


@dataclass(frozen=True, kw_only=True)
class ScoredFormula:
    assessment: Assessment
    test: ForecastTest
    horizon: Horizon


def score(trained: Trained, plan: Plan) -> tuple[Predictions, ScoredFormula]:
    predictions, assessment = scoring.score(trained.model, plan)
    layout = SeriesLayout.of(plan)
    test = ForecastTest.of(plan, layout.calendar, partial(_backtest, plan, layout))
    ahead = _FormulaAhead(
        model=trained.model,
        grid=layout.ahead,
        widening=test.rolling.widening,
        floor=plan.spec.floor,
        ended=plan.ended,
        ended_value=value_after_the_end(plan),
    )
    horizon = Horizon.of(plan, layout.ahead, ahead.predict, test.correlation)
    return horizon.after(predictions), ScoredFormula(assessment=assessment, test=test, horizon=horizon)


def evaluate(
    trained: Trained,
    plan: Plan,
    predictions: Predictions,
    scored: ScoredFormula,
    previous_profile: DriftProfile,
) -> Evaluation:
    test = scored.test
    evaluation = regression.evaluate(
        trained, plan, predictions, scored.assessment, previous_profile, test.validation, test.baseline
    )
    summary = replace(
        evaluation.summary,
        test=test.description,
        baseline=test.baseline,
        # After a search, the plain model is measured on one split, which is no match for backtests.
        plain=None,
        forecast=forecast_summary(test, scored.horizon),
    )
    return replace(evaluation, summary=summary)


@dataclass(frozen=True, kw_only=True)
class _FormulaAhead:
    """A regression's predictions in the horizon, with the intervals that its backtests call for."""

    model: Model
    grid: SeriesGrid
    widening: Floats
    floor: float | None
    ended: Mask
    ended_value: float

    def predict(self, batch: Batch) -> tuple[Prediction, Causes]:
        scores = self.model.score(self.model.encoder.encode(batch))
        series, step = self.grid.locate(batch)
        notes = dict(scores.notes)
        flag(notes, ENDED, self.ended[series])
        prediction = after_the_end(scores.prediction, self.ended[series], self.ended_value)
        return widened(prediction, self.widening[series, step]).at_least(self.floor), notes


def forecasts_in(windows: Windows, plan: Plan, grid: SeriesGrid) -> tuple[Prediction, Floats]:
    """The forecasts and the rows' weights, as (series, origins, steps). Each origin has a fit of its own."""
    forecasts, weights = windows.no_forecasts(grid.series), windows.blank(grid.series)
    for i, origin in enumerate(windows.origins):
        # An origin that comes too early for the formula has no forecasts.
        with suppress(TooFewRows):
            is_known = partial(_is_before, grid.time, grid.days[origin])
            model = train(plan.rows, plan.spec, plan.segments, is_known).model
            window = replace(grid, days=grid.days[origin : min(origin + windows.steps, windows.history)])
            for rows in plan.rows.map(partial(_predict_window, model, window)):
                at = rows.series, i, rows.step
                forecasts.value[at] = rows.prediction.value
                forecasts.above[at] = rows.prediction.above
                forecasts.below[at] = rows.prediction.below
                weights[at] = rows.weight
    return forecasts, weights


def _backtest(plan: Plan, layout: SeriesLayout, windows: Windows) -> Backtest:
    forecasts, weights = forecasts_in(windows, plan, layout.grid)
    of_blocks = [
        partial(
            Backtest.of,
            windows=windows,
            forecasts=Prediction(
                value=forecasts.value[at], above=forecasts.above[at], below=forecasts.below[at]
            ),
            floor=plan.spec.floor,
            weights=weights[at],
        )
        for at in (block.place for block in layout.blocks.blocks)
    ]
    return Backtest.joined(list(layout.blocks.map_each(of_blocks)))


def _is_before(time: str, day: int, batch: Batch) -> Mask:
    return period_of(batch, time) < day


@dataclass(frozen=True, kw_only=True)
class _WindowRows:
    series: Ints
    step: Ints
    prediction: Prediction
    weight: Floats | float


def _predict_window(model: Model, window: SeriesGrid, batch: Batch) -> _WindowRows:
    target = model.encoder.design.formula.target.column
    tested = np.isin(period_of(batch, window.time), window.days) & ~np.isnan(batch.number(target))
    batch = Batch(batch.columns, batch.whole.filter(tested))
    series, step = window.locate(batch)
    encoded = model.encoder.encode(batch)
    weight = 1.0 if encoded.inputs.weight is None else encoded.inputs.weight
    return _WindowRows(series=series, step=step, prediction=model.score(encoded).prediction, weight=weight)
