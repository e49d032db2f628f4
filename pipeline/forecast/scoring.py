"""The built-in forecaster's prediction rows: of the history, and of rows that come later."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from pipeline.dataset.rows import Batch, Dataset
from pipeline.dataset.spool import Part
from pipeline.evaluate.forecast_summary import FIRST_PERIOD
from pipeline.forecast.blocks import SeriesGrid, gather
from pipeline.forecast.fitting import FittedForecaster
from pipeline.forecast.model import OUTSIDE, AnyModel, Forecaster
from pipeline.linalg.arrays import Floats
from pipeline.model.inputs import Causes, flag
from pipeline.model.prediction import Prediction, SegmentCentres
from pipeline.prepare.plan import Plan
from pipeline.score import assess
from pipeline.score.assess import Scored
from pipeline.score.error_sums import ErrorSums
from pipeline.score.predictions import counted, kinds, prediction_rows


@dataclass(frozen=True, kw_only=True)
class ScoredHistory:
    scored: Scored
    fitted: int
    unfit: Counter[str]  # how many rows each cause kept out of the fit
    lowest: float  # of the target

    def __add__(self, other: "ScoredHistory") -> "ScoredHistory":
        return ScoredHistory(
            scored=self.scored + other.scored,
            fitted=self.fitted + other.fitted,
            unfit=self.unfit + other.unfit,
            lowest=min(self.lowest, other.lowest),
        )


def score_history(fitted: FittedForecaster, plan: Plan) -> ScoredHistory:
    """Each period gets its forecast from the period before."""
    scorer = _HistoryScorer(
        folder=plan.rows.spool.folder,
        grid=fitted.layout.grid,
        periods=fitted.layout.calendar.history,
        past=fitted.past,
        target=plan.target,
        floor=plan.spec.floor,
        centres=fitted.model.centres,
        carried=plan.carried,
    )
    return plan.rows.map_reduce(scorer.score, ScoredHistory.__add__)


def score_new(rows: Dataset, model: AnyModel, carried: Sequence[str]) -> Scored:
    """Rows that the model, of either kind, was not fitted on."""
    if not isinstance(model, Forecaster):
        return assess.score_new(rows, model, carried)
    return rows.map_reduce(partial(_score_new, rows.spool.folder, model, carried), Scored.__add__)


@dataclass(frozen=True, kw_only=True)
class _HistoryScorer:
    folder: Path
    grid: SeriesGrid
    periods: int
    past: list[Part]
    target: str
    floor: float | None
    centres: SegmentCentres
    carried: Sequence[str]

    def score(self, batch: Batch) -> ScoredHistory:
        series, period = self.grid.locate(batch)
        value, above, below = gather(self.past, self.periods, series, period)
        prediction = Prediction(value=value, above=above, below=below).at_least(self.floor)
        actual = batch.number(self.target)
        is_past = (period >= 0) & (period < self.periods)
        undated = np.isnan(batch.days(self.grid.time))
        notes: Causes = {}
        flag(notes, f"{self.grid.time} is missing", undated)
        flag(notes, OUTSIDE, ~is_past & ~undated)
        flag(notes, FIRST_PERIOD, is_past & np.isnan(value))
        unfit: Causes = {}
        flag(unfit, f"{self.grid.time} is missing", undated)
        flag(unfit, f"{self.target} is missing", is_past & np.isnan(actual))
        fitted = is_past & ~np.isnan(actual)
        frame, tally = prediction_rows(
            batch, self.carried, actual=actual, prediction=prediction, notes=notes, kind=kinds(fitted)
        )
        errors = _errors(self.grid, self.centres, batch, actual, prediction)
        return ScoredHistory(
            scored=Scored([Part.write(self.folder, frame)], tally, errors),
            fitted=int(fitted.sum()),
            unfit=counted(unfit),
            lowest=float(np.fmin.reduce(actual, initial=np.inf)),
        )


def _score_new(folder: Path, model: Forecaster, carried: Sequence[str], batch: Batch) -> Scored:
    prediction, notes = model.predict(batch)
    actual = batch.number(model.target) if batch.columns.get(model.target) else np.full(batch.height, np.nan)
    kind = kinds(np.zeros(batch.height, bool))
    frame, tally = prediction_rows(
        batch, carried, actual=actual, prediction=prediction, notes=notes, kind=kind
    )
    errors = _errors(model.grid, model.centres, batch, actual, prediction)
    return Scored([Part.write(folder, frame)], tally, errors)


def _errors(
    grid: SeriesGrid, centres: SegmentCentres, batch: Batch, actual: Floats, prediction: Prediction
) -> ErrorSums:
    """Beside each segment's mean."""
    segment = grid.segments.of(batch)
    return ErrorSums.of(
        actual=actual,
        prediction=prediction,
        baseline=centres.values[segment],
        segment=segment,
        centres=centres,
    )
