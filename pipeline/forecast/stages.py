"""The built-in forecaster's three stages of a run: fit, score and evaluate."""

from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from pipeline.evaluate import drift
from pipeline.evaluate.checks import outcomes
from pipeline.evaluate.evaluation import Evaluation
from pipeline.evaluate.metrics import metrics_table
from pipeline.evaluate.summary import RunSummary
from pipeline.forecast.description.coefficients import coefficient_rows
from pipeline.forecast.description.drivers import driver_rows
from pipeline.forecast.description.words import leans_on
from pipeline.forecast.fitting import FittedForecaster, backtest_forecaster, fit_forecaster
from pipeline.forecast.horizon import Horizon, forecast_summary
from pipeline.forecast.intervals import widened
from pipeline.forecast.model import Forecaster
from pipeline.forecast.scoring import ScoredHistory, score_history
from pipeline.forecast.validation import ForecastTest
from pipeline.prepare.plan import Plan
from pipeline.score.predictions import Predictions
from pipeline.score.scoring import in_key_order


@dataclass(frozen=True, kw_only=True)
class TestedForecaster:
    """`model` is the fitted one, with intervals as wide as the test has shown that they have to be."""

    model: Forecaster
    fitted: FittedForecaster
    test: ForecastTest


@dataclass(frozen=True)
class ScoredSeries:
    history: ScoredHistory
    horizon: Horizon | None


def fit(plan: Plan) -> TestedForecaster:
    fitted = fit_forecaster(plan)
    backtest = partial(backtest_forecaster, fitted.layout, plan.spec.floor)
    test = ForecastTest.of(plan, fitted.layout.calendar, backtest)
    forecasts = widened(fitted.model.forecasts, test.rolling.widening)
    return TestedForecaster(model=replace(fitted.model, forecasts=forecasts), fitted=fitted, test=test)


def score(tested: TestedForecaster, plan: Plan) -> tuple[Predictions, ScoredSeries]:
    history = score_history(tested.fitted, plan)
    predictions = Predictions(in_key_order(plan, history.scored.parts), history.scored.tally)
    if not plan.future:
        return predictions, ScoredSeries(history, None)
    horizon = Horizon.of(plan, tested.model.grid, tested.model.predict, tested.test.correlation)
    return horizon.after(predictions), ScoredSeries(history, horizon)


def evaluate(
    tested: TestedForecaster,
    plan: Plan,
    predictions: Predictions,
    scored: ScoredSeries,
    previous_profile: drift.DriftProfile,
) -> Evaluation:
    model, test, learned, history = tested.model, tested.test, tested.fitted.learned, scored.history
    validation = test.validation
    variables = {name: name in model.inputs.levels for name in (plan.target, *plan.known_ahead)}
    profile, shifts = drift.measure(plan.rows, variables, previous_profile)
    summary = RunSummary.of(
        plan,
        predictions.tally,
        fitted=history.fitted,
        not_fitted=dict(history.unfit.most_common()),
        remarks=validation.remarks,
        coverage=validation.coverage,
        findings=[
            *outcomes.against_baseline(plan, validation.metrics, test.baseline),
            *outcomes.negative_predictions(plan.target, predictions.tally, history.lowest),
            *outcomes.drifted(shifts),
        ],
    )
    forecast = forecast_summary(test, scored.horizon, leans_on(learned, model.inputs, test.calendar))
    train = metrics_table(history.scored.errors, model.centres, "train", "one step ahead")
    return Evaluation(
        metrics=pl.concat([train, validation.metrics]),
        coefficients=coefficient_rows(learned, model.inputs, plan.segments.levels.labels),
        diagnostics=shifts,
        summary=replace(summary, test=test.description, baseline=test.baseline, forecast=forecast),
        profile=profile,
        drivers=driver_rows(learned.drivers, learned.volume, plan.segments.levels.labels),
    )
