"""The built-in forecaster as it is published: its forecasts, and how its inputs move them."""

from dataclasses import dataclass

import numpy as np

from pipeline.dataset.columns import Columns
from pipeline.dataset.rows import Batch
from pipeline.forecast.blocks import SeriesGrid
from pipeline.forecast.inputs import KnownInputs
from pipeline.forecast.method.effects import input_factor
from pipeline.linalg.arrays import Floats, Ints, Mask
from pipeline.model.encoder import Segments
from pipeline.model.inputs import Causes, flag
from pipeline.model.model import Model
from pipeline.model.prediction import Prediction, SegmentCentres
from pipeline.model.ranges import FittedRange
from pipeline.model.roles import ColumnRoles

ENDED = "the series has ended"
OUTSIDE = "the date is outside the run's horizon"


@dataclass(frozen=True, kw_only=True)
class Forecaster:
    """`forecasts`, (series, horizon), are under the `planned` inputs, (series, horizon, columns).

    A row with other inputs x gets (forecast + lift) * exp((x - planned) · coefficients) - lift.
    The grid's days are those of the horizon.
    """

    columns: Columns
    target: str
    grid: SeriesGrid
    inputs: KnownInputs
    centres: SegmentCentres
    floor: float | None
    forecasts: Prediction
    planned: Floats
    coefficients: Floats  # (series, columns)
    standard_errors: Floats  # (series, columns)
    lift: Floats
    ended: Mask

    has_symmetric_intervals = False
    is_log = False

    @property
    def time(self) -> str:
        return self.grid.time

    @property
    def segments(self) -> Segments:
        return self.grid.segments

    @property
    def roles(self) -> ColumnRoles:
        return ColumnRoles(
            columns=self.columns,
            target=self.target,
            weights=None,
            inputs=(self.time, *self.inputs.names),
            numbers=tuple(name for name in self.inputs.names if name not in self.inputs.levels),
            dates=(self.time,),
            segments=self.segments,
        )

    def predict(self, batch: Batch) -> tuple[Prediction, Causes]:
        """Only a row of a known segment, dated in the horizon, has a forecast."""
        rows = self._rows(batch)
        at = rows.series, rows.step
        factor = input_factor((rows.changes * self.coefficients[rows.series]).sum(1))
        factor = np.where(rows.found, factor, np.nan)
        lift = self.lift[rows.series]
        prediction = Prediction(
            value=(self.forecasts.value[at] + lift) * factor - lift,
            above=self.forecasts.above[at] * factor,
            below=self.forecasts.below[at] * factor,
        )
        notes: Causes = {}
        predicted = ~np.isnan(prediction.value)
        ended = rows.found & self.ended[rows.series]
        flag(notes, "the segment is new", rows.series < 0)
        flag(notes, OUTSIDE, (rows.series >= 0) & (rows.step < 0))
        flag(notes, "the segment has no history", rows.found & ~predicted & ~ended)
        flag(notes, ENDED, ended)
        for name in self.inputs.names:
            missing = rows.missing[:, self.inputs.columns_of(name)].any(1) & predicted & ~ended
            flag(notes, f"{name} is not known, so its recent mean stands in", missing)
        for name, ends in self.inputs.ranges.items():
            fitted = FittedRange(*ends)
            is_far = fitted.is_far_from(batch.number(name)) & predicted & ~ended
            flag(notes, f"{name} is outside its fitted range, {fitted}", is_far)
        return prediction.at_least(self.floor), notes

    def sensitivity(self, batch: Batch) -> Floats:
        """(rows, columns): how far each forecast moves if a coefficient is off by one standard error."""
        rows = self._rows(batch)
        lifted = self.predict(batch)[0].value + self.lift[rows.series]
        return np.asarray(lifted[:, None] * self._from_mean(rows) * self.standard_errors[rows.series])

    def _from_mean(self, rows: "_Rows") -> Floats:
        planned = self.planned[rows.series, rows.step]
        return np.asarray(rows.changes + planned - self.planned.mean(1)[rows.series])

    def _rows(self, batch: Batch) -> "_Rows":
        series, step = self.grid.locate(batch)
        changes = self.inputs.encode(batch).T - self.planned[series, step]
        return _Rows(series=series, step=step, changes=np.nan_to_num(changes), missing=np.isnan(changes))


@dataclass(frozen=True, kw_only=True)
class _Rows:
    """A batch's places in the grid, and how its inputs differ from those planned, as (rows, columns)."""

    series: Ints
    step: Ints
    changes: Floats
    missing: Mask

    @property
    def found(self) -> Mask:
        return (self.series >= 0) & (self.step >= 0)


AnyModel = Model | Forecaster
