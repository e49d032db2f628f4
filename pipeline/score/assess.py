"""Scores every row with the fitted model, and gathers in the same pass what its metrics and checks need."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from pipeline.dataset.rows import Batch, Dataset
from pipeline.dataset.spool import Part
from pipeline.linalg.arrays import Floats, Mask
from pipeline.model.encoder import EncodedBatch
from pipeline.model.fit import Fit
from pipeline.model.model import Model, Scores
from pipeline.model.per_fit import PerFit
from pipeline.score.error_sums import ErrorSums
from pipeline.score.model_errors import LeftOutErrors, error_sums, row_hashes
from pipeline.score.predictions import SCORED, Tally, counted, kinds, prediction_rows
from pipeline.score.residuals import RESIDUALS, Residuals, standardised


@dataclass(frozen=True, kw_only=True)
class Assessment:
    """The rows that a model was fitted from, scored."""

    # Beside the stored columns: each fit's `RESIDUALS`, under --by `segment`, under --time `day` and `tie`.
    parts: list[Part]
    tally: Tally
    unfit: Counter[str]  # how many rows each cause kept out of the fit
    lowest: float  # of the target
    train: ErrorSums
    left_out: LeftOutErrors | None  # None where a split tests the model
    residuals: PerFit[Residuals]

    def __add__(self, other: "Assessment") -> "Assessment":
        return Assessment(
            parts=self.parts + other.parts,
            tally=self.tally + other.tally,
            unfit=self.unfit + other.unfit,
            lowest=min(self.lowest, other.lowest),
            train=self.train + other.train,
            left_out=self.left_out + other.left_out if self.left_out and other.left_out else None,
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


def assess(
    rows: Dataset, model: Model, carried: Sequence[str], time: str | None, *, leave_out: bool
) -> Assessment:
    of_batch = partial(_assess, rows.spool.folder, model, carried, time, leave_out)
    return rows.map_reduce(of_batch, Assessment.__add__)


def score_new(rows: Dataset, model: Model, carried: Sequence[str]) -> Scored:
    return rows.map_reduce(partial(_score, rows.spool.folder, model, carried), Scored.__add__)


def _score(folder: Path, model: Model, carried: Sequence[str], batch: Batch) -> Scored:
    encoded = model.encoder.encode(batch)
    scores = model.score(encoded)
    frame, tally = _rows(model, batch, carried, encoded, scores, np.full(batch.height, float(SCORED)))
    errors = error_sums(model, encoded, np.ones(batch.height, bool), scores.prediction)
    return Scored([Part.write(folder, frame)], tally, errors)


def _assess(
    folder: Path, model: Model, carried: Sequence[str], time: str | None, leave_out: bool, batch: Batch
) -> Assessment:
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

    return Assessment(
        parts=[Part.write(folder, frame)],
        tally=tally,
        unfit=counted(encoded.inputs.unfit),
        lowest=float(np.fmin.reduce(encoded.inputs.actual, initial=np.inf)),
        train=error_sums(model, encoded, encoded.inputs.measured, scores.prediction),
        left_out=LeftOutErrors.of(model, batch, encoded, scores.estimate) if leave_out else None,
        residuals=residuals,
    )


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
