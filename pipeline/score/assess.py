"""Scores every row with the fitted model, and gathers in the same pass what its metrics and checks need."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from pipeline.dataset import hashing
from pipeline.dataset.rows import Batch, Dataset
from pipeline.dataset.spool import Part
from pipeline.linalg.arrays import Floats, Mask, sums_by
from pipeline.model.encoder import EncodedBatch, RegressionData
from pipeline.model.fit import Fit
from pipeline.model.model import POOLED, Model, Prediction, Scores
from pipeline.model.per_fit import PerFit
from pipeline.score.error_sums import ErrorSums
from pipeline.score.predictions import FORECAST, SCORED, Tally, counted, kinds, prediction_rows

# A row whose leverage is this close to 1 has a term to itself, and no other row predicts it.
_ALONE = 1e-9
# The columns of an assessment's parts that hold each fit's standardised residuals.
RESIDUALS = PerFit("pooled_residual", "segment_residual")


@dataclass(frozen=True)
class Residuals:
    """Sums over a fit's residuals r, each weighted and in units of the group's standard error."""

    powers: Floats  # shape (groups, 4): of r, r^2, r^3, r^4
    spread: Floats  # shape (groups, width): X'(r^2 - 1)
    cell_spread: Floats

    def __add__(self, other: "Residuals") -> "Residuals":
        return Residuals(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))


@dataclass(frozen=True)
class Assessment:
    """Beside the stored columns, `parts` hold each fit's r (`RESIDUALS`), `segment`, and perhaps `day`."""

    parts: list[Part]
    tally: Tally
    unfit: Counter[str]
    lowest: float
    train: ErrorSums
    loo_errors: ErrorSums
    residuals: PerFit[Residuals]

    def __add__(self, other: "Assessment") -> "Assessment":
        return Assessment(
            self.parts + other.parts,
            self.tally + other.tally,
            self.unfit + other.unfit,
            min(self.lowest, other.lowest),
            self.train + other.train,
            self.loo_errors + other.loo_errors,
            self.residuals + other.residuals,
        )


@dataclass(frozen=True)
class Scored:
    """Rows that the model was not fitted on."""

    parts: list[Part]
    tally: Tally
    errors: ErrorSums

    def __add__(self, other: "Scored") -> "Scored":
        return Scored(self.parts + other.parts, self.tally + other.tally, self.errors + other.errors)


def assess(rows: Dataset, model: Model, carried: Sequence[str], time: str | None) -> Assessment:
    return rows.map_reduce(partial(_assess, rows.spool.folder, model, carried, time), Assessment.__add__)


def score_new(rows: Dataset, model: Model, carried: Sequence[str], forecast: bool = False) -> Scored:
    kind = FORECAST if forecast else SCORED
    return rows.map_reduce(partial(_score, rows.spool.folder, model, carried, kind), Scored.__add__)


def _score(folder: Path, model: Model, carried: Sequence[str], kind: int, batch: Batch) -> Scored:
    encoded = model.encoder.encode(batch)
    scores, everything = model.score(encoded), np.ones(batch.height, bool)
    frame, tally = prediction_rows(
        model, batch, carried, encoded.inputs.actual, scores, everything * float(kind)
    )
    errors = ErrorSums.of(model, encoded, everything, scores.prediction, model.baseline[encoded.segment])
    return Scored([Part.write(folder, frame)], tally, errors)


def _assess(folder: Path, model: Model, carried: Sequence[str], time: str | None, batch: Batch) -> Assessment:
    encoded = model.encoder.encode(batch)
    inputs, scores = encoded.inputs, model.score(encoded)
    fitted = inputs.usable
    frame, tally = prediction_rows(model, batch, carried, inputs.actual, scores, kinds(fitted))
    extra = {}

    def of_fit(fit: Fit, by_segment: bool, column: str) -> Residuals:
        sample = encoded.sample(fitted, by_segment)
        own = by_segment or not model.segmented
        r = sample.response - (sample.take(scores.centred) if own else fit.predict(sample))
        r *= (1 if sample.weight is None else np.sqrt(sample.weight)) / np.sqrt(fit.variance)[sample.group]
        extra[column] = np.full(batch.height, np.nan)
        sample.put(extra[column], r)
        return _residuals(fit, sample, r)

    residuals = model.fits.map(of_fit, model.fits.by_segment, RESIDUALS)
    frame = frame.with_columns(**extra)
    if model.segmented:
        frame = frame.with_columns(segment=encoded.segment)
    if time:
        tie = hashing.stable(batch.raw(column.name) for column in model.columns)
        frame = frame.with_columns(day=pl.Series(batch.days(time), nan_to_null=True), tie=tie)
    return Assessment(
        [Part.write(folder, frame)],
        tally,
        counted(inputs.unfit),
        float(np.fmin.reduce(inputs.actual, initial=np.inf)),
        ErrorSums.of(model, encoded, fitted, scores.prediction, model.baseline[encoded.segment]),
        ErrorSums.of(model, encoded, *_leave_one_out(model, encoded, scores, fitted)),
        residuals,
    )


def _residuals(fit: Fit, sample: RegressionData, r: Floats) -> Residuals:
    squares, cell = r * r, fit.cell(sample)
    by_cell = (
        np.zeros(0)
        if fit.fixed_effects is None or cell is None
        else np.bincount(cell, squares - 1, len(fit.fixed_effects.keys))
    )
    powers = sums_by(sample.group, len(fit.solved), [r, squares, squares * r, squares * squares])
    return Residuals(powers, sample.matrix.transposed_dot(squares - 1), by_cell.astype(np.float64))


def _leave_one_out(
    model: Model, encoded: EncodedBatch, scores: Scores, fitted: Mask
) -> tuple[Mask, Prediction, Floats]:
    """What the model and the baseline would predict for each row, had they been fitted on all the others."""
    inputs, weight = encoded.inputs, scores.weight
    variance, df_resid, total, smearing = (
        model.by_fit(name)[scores.fit] for name in ("variance", "df_resid", "weight", "smearing")
    )
    response = inputs.response - model.encoder.design.target_centre
    residual, rest = response - scores.centred, 1 - weight * scores.leverage
    miss = residual / rest
    variance = np.maximum(variance * df_resid - weight * residual * miss, 0) / (df_resid - 1)
    margin = model.quantiles[1, scores.fit] * np.sqrt(variance / (weight * rest))
    if model.is_log:
        smearing = (smearing * total - weight * np.exp(residual)) / (total - weight)
    own = np.where(model.by_fit("rows") > 1, np.arange(len(model.baseline)), POOLED)[encoded.segment]
    mean, total = model.by_fit("mean")[own], model.by_fit("weight")[own]
    baseline = mean + (mean - inputs.actual) * weight / (total - weight)
    return fitted & (rest > _ALONE), model.on_target_scale(response - miss, margin, smearing), baseline
