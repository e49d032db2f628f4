"""The rows of a run's horizon, whichever model forecasts them, and their total."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np

from pipeline.dataset.rows import Batch
from pipeline.dataset.spool import Part
from pipeline.evaluate.forecast_summary import ForecastSummary, TotalForecast
from pipeline.forecast.blocks import SeriesGrid
from pipeline.forecast.intervals import total_margin
from pipeline.forecast.validation import ForecastTest
from pipeline.linalg.arrays import Floats, Ints
from pipeline.model.inputs import Causes
from pipeline.model.prediction import Prediction
from pipeline.prepare.plan import Plan
from pipeline.prepare.timeline import shown
from pipeline.score.predictions import FORECAST, Predictions, Tally, prediction_rows

Predict = Callable[[Batch], tuple[Prediction, Causes]]


@dataclass(frozen=True, kw_only=True)
class _Totals:
    """For each step ahead, sums over the segments."""

    value: Floats
    above: Floats
    above_squared: Floats
    below: Floats
    below_squared: Floats

    @classmethod
    def of(cls, prediction: Prediction, step: Ints, horizon: int) -> Self:
        def total(values: Floats) -> Floats:
            return np.asarray(np.bincount(step, np.nan_to_num(values), horizon), np.float64)

        return cls(
            value=total(prediction.value),
            above=total(prediction.above),
            above_squared=total(prediction.above**2),
            below=total(prediction.below),
            below_squared=total(prediction.below**2),
        )

    def __add__(self, other: "_Totals") -> "_Totals":
        return _Totals(**{name: sums + getattr(other, name) for name, sums in vars(self).items()})


@dataclass(frozen=True, kw_only=True)
class Horizon:
    """The forecasts as prediction rows, and their total in each period."""

    parts: list[Part]
    tally: Tally
    total: tuple[TotalForecast, ...]

    @classmethod
    def of(cls, plan: Plan, grid: SeriesGrid, predict: Predict, correlation: float) -> Self:
        """`correlation` is that between the errors of different segments."""
        assert plan.future
        of_batch = partial(_ForecastPart.of, plan.rows.spool.folder, grid, plan.carried, predict)
        first, *others = pieces = list(plan.future.map(of_batch))
        sums = sum((piece.totals for piece in others), first.totals)
        low = sums.value - total_margin(sums.below, sums.below_squared, correlation)
        high = sums.value + total_margin(sums.above, sums.above_squared, correlation)
        return cls(
            parts=[piece.part for piece in pieces],
            tally=sum((piece.tally for piece in others), first.tally),
            total=tuple(
                TotalForecast(
                    date=shown(day), predicted=float(sums.value[i]), low=float(low[i]), high=float(high[i])
                )
                for i, day in enumerate(grid.days)
            ),
        )

    def after(self, history: Predictions) -> Predictions:
        return Predictions(history.parts + self.parts, history.tally + self.tally)


def forecast_summary(test: ForecastTest, horizon: Horizon | None, leans_on: str = "") -> ForecastSummary:
    return ForecastSummary(
        leans_on=leans_on, origins=test.origins, steps=test.by_step(), total=horizon.total if horizon else ()
    )


@dataclass(frozen=True, kw_only=True)
class _ForecastPart:
    part: Part
    tally: Tally
    totals: _Totals

    @classmethod
    def of(
        cls, folder: Path, grid: SeriesGrid, carried: Sequence[str], predict: Predict, batch: Batch
    ) -> Self:
        prediction, notes = predict(batch)
        frame, tally = prediction_rows(
            batch,
            carried,
            actual=np.full(batch.height, np.nan),
            prediction=prediction,
            notes=notes,
            kind=np.full(batch.height, float(FORECAST)),
        )
        _, step = grid.locate(batch)
        return cls(
            part=Part.write(folder, frame),
            tally=tally,
            totals=_Totals.of(prediction, step, len(grid.days)),
        )
