"""Scores every row with the fitted model, and gathers in the same pass what its metrics and checks need."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from pipeline.dataset import hashing
from pipeline.dataset.rows import Batch, Dataset
from pipeline.dataset.spool import Part
from pipeline.linalg.arrays import Floats, Mask
from pipeline.model.encoder import EncodedBatch
from pipeline.model.fit import Fit
from pipeline.model.leave_one_out import leave_one_out
from pipeline.model.model import Model, Scores
from pipeline.model.per_fit import PerFit
from pipeline.model.prediction import Prediction
from pipeline.score.error_sums import ErrorSums
from pipeline.score.level_coverage import LevelCounts
from pipeline.score.predictions import FORECAST, SCORED, Tally, counted, kinds, prediction_rows
from pipeline.score.residuals import RESIDUALS as RESIDUALS
from pipeline.score.residuals import Residuals as Residuals
from pipeline.score.residuals import standardised


@dataclass(frozen=True, kw_only=True)
class Assessment:
    """The rows that a model was fitted from, scored."""

    # Beside the stored columns: each fit's `RESIDUALS`, under --by `segment`, under --time `day` and `tie`.
    parts: list[Part]
    tally: Tally
    unfit: Counter[str]  # how many rows each cause kept out of the fit
    lowest: float  # of the target
    train: ErrorSums
    loo_errors: ErrorSums
    loo_levels: LevelCounts
    remote: list[int]  # the `row_hashes` of the rows that are too far out for leave-one-out's formulas
    residuals: PerFit[Residuals]

    def __add__(self, other: "Assessment") -> "Assessment":
        return Assessment(
            parts=self.parts + other.parts,
            tally=self.tally + other.tally,
            unfit=self.unfit + other.unfit,
            lowest=min(self.lowest, other.lowest),
            train=self.train + other.train,
            loo_errors=self.loo_errors + other.loo_errors,
            loo_levels=self.loo_levels + other.loo_levels,
            remote=self.remote + other.remote,
            residuals=self.residuals + other.residuals,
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


def error_sums(
    model: Model, encoded: EncodedBatch, rows: Mask, prediction: Prediction, baseline: Floats | None = None
) -> ErrorSums:
    """A regression's errors on `rows`. Unless another is given, the baseline is the segment's mean."""
    return ErrorSums.of(
        actual=encoded.inputs.actual,
        prediction=prediction,
        baseline=model.baseline[encoded.segment] if baseline is None else baseline,
        segment=encoded.segment,
        centres=model.centres,
        weight=encoded.inputs.weight,
        rows=rows,
    )


def _score(folder: Path, model: Model, carried: Sequence[str], kind: int, batch: Batch) -> Scored:
    encoded = model.encoder.encode(batch)
    scores = model.score(encoded)
    frame, tally = _rows(model, batch, carried, encoded, scores, np.full(batch.height, float(kind)))
    errors = error_sums(model, encoded, np.ones(batch.height, bool), scores.prediction)
    return Scored([Part.write(folder, frame)], tally, errors)


def _assess(folder: Path, model: Model, carried: Sequence[str], time: str | None, batch: Batch) -> Assessment:
    encoded = model.encoder.encode(batch)
    scores = model.score(encoded)
    fitted = encoded.inputs.usable
    frame, tally = _rows(model, batch, carried, encoded, scores, kinds(fitted))

    residuals, residual_columns = _residuals(model, encoded, scores, fitted)
    frame = frame.with_columns(**residual_columns)
    if model.segmented:
        frame = frame.with_columns(segment=encoded.segment)
    if time:
        tie = row_hashes(model, batch)
        frame = frame.with_columns(day=pl.Series(batch.days(time), nan_to_null=True), tie=tie)

    loo = leave_one_out(model, encoded, scores.estimate)
    loo_prediction = model.with_interval(encoded, loo.estimate)
    return Assessment(
        parts=[Part.write(folder, frame)],
        tally=tally,
        unfit=counted(encoded.inputs.unfit),
        lowest=float(np.fmin.reduce(encoded.inputs.actual, initial=np.inf)),
        train=error_sums(model, encoded, encoded.inputs.measured, scores.prediction),
        loo_errors=error_sums(model, encoded, loo.tested, loo_prediction, loo.baseline),
        loo_levels=LevelCounts.of(model, encoded, loo.tested, loo_prediction),
        remote=_remote_hashes(model, batch, encoded, loo.alone),
        residuals=residuals,
    )


def row_hashes(model: Model, batch: Batch) -> hashing.Hashes:
    return hashing.stable(batch.raw(column.name) for column in model.columns)


def _remote_hashes(model: Model, batch: Batch, encoded: EncodedBatch, alone: Mask) -> list[int]:
    """Of the rows that are `alone`, those with a number beyond the others' range by more than its width.

    The rest have a level to themselves, or the like, and no refit could predict them.
    """
    others = encoded.inputs.usable & ~alone
    if not alone.any() or not others.any():
        return []
    remote = np.zeros_like(alone)
    for values in encoded.inputs.numbers.values():
        low, high = values[others].min(), values[others].max()
        remote |= alone & (np.abs(values - np.clip(values, low, high)) > high - low)
    return row_hashes(model, batch)[remote].tolist() if remote.any() else []


def _rows(
    model: Model, batch: Batch, carried: Sequence[str], encoded: EncodedBatch, scores: Scores, kind: Floats
) -> tuple[pl.DataFrame, Tally]:
    return prediction_rows(
        batch,
        carried,
        actual=encoded.inputs.actual,
        prediction=scores.prediction,
        notes=scores.notes,
        kind=kind,
        symmetric=model.has_symmetric_intervals,
        typical=model.centres.overall,
    )


def _residuals(
    model: Model, encoded: EncodedBatch, scores: Scores, fitted: Mask
) -> tuple[PerFit[Residuals], dict[str, Floats]]:
    """The sums over each fit's standardised residuals, and those residuals as columns."""
    columns = {name: np.full(len(fitted), np.nan) for name in model.fits.map(lambda _, name: name, RESIDUALS)}

    def of_fit(fit: Fit, by_segment: bool, name: str) -> Residuals:
        sample = encoded.sample(fitted, by_segment)
        is_scored = fit is model.fits.own
        r = standardised(
            fit, sample, sample.take(scores.estimate.centred) if is_scored else fit.predict(sample)
        )
        sample.put(columns[name], r)
        return Residuals.of(fit, sample, r)

    return model.fits.map(of_fit, model.fits.by_segment, RESIDUALS), columns
