"""Fits a formula to rows: survey, fold, solve."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pipeline.dataset.columns import Columns
from pipeline.dataset.rows import Batch, Dataset
from pipeline.fit.accumulate import Training, add_each, encode
from pipeline.fit.learn_design import RowFilter, TooFewRows, learn_design, with_fills
from pipeline.fit.solve import Moments, Solution, solve
from pipeline.formula.binding import bind
from pipeline.linalg.arrays import Floats, sums_by
from pipeline.model.encoder import Encoder, Segments
from pipeline.model.fit import Fit
from pipeline.model.inputs import InputReader
from pipeline.model.model import Model
from pipeline.options.job import Job


@dataclass(frozen=True)
class Trained:
    """`solutions` has the pooled fit, then that of the segments."""

    training: Training
    solutions: list[Solution]
    model: Model


def learn_encoder(rows: Dataset, job: Job, segments: Segments, row_filter: RowFilter | None) -> Encoder:
    reader = InputReader(bind(job.formula or "", rows.columns), job.weights)
    if job.missing == "mean":
        reader = with_fills(rows, reader, row_filter)
    return Encoder(reader, learn_design(rows, reader, row_filter), segments)


def train(rows: Dataset, job: Job, segments: Segments, row_filter: RowFilter | None = None) -> Trained:
    encoder = learn_encoder(rows, job, segments, row_filter)
    training, formula = Training.of(rows, encoder, row_filter), encoder.design.formula
    solutions = solve_all(training, job)
    pooled = solutions[0].fit
    if not pooled.solved[0]:
        terms = encoder.design.width + (
            0 if pooled.fixed_effects is None else np.count_nonzero(pooled.fixed_effects.leverage)
        )
        raise TooFewRows(
            f"{rows.columns.owner} has fewer usable rows ({pooled.rows[0]:,.0f}) than the model has terms "
            f"({terms:,}). Name fewer, with --features or --formula."
        )
    if job.ridge or formula.target.function:
        solutions = _from_residuals(training, solutions, job)
    names = rows.columns.names([formula.target.column, *formula.inputs, *segments.by, job.weights])
    columns = Columns("the model", (rows.columns[name] for name in names))
    return Trained(
        training, solutions, Model(columns, encoder, solutions[0].fit, solutions[1].fit if segments else None)
    )


def solve_all(training: Training, job: Job | None) -> list[Solution]:
    """Without a `job`: unweighted, unpenalised and exact."""
    cross_products = zip(training.accumulate(weighted=job is not None), training.groupings, strict=True)
    design = training.encoder.design
    return [solve(Moments(design, *pair), training.rows.columns, job) for pair in cross_products]


def _from_residuals(training: Training, solutions: list[Solution], job: Job) -> list[Solution]:
    """What only the rows can tell: the smearing factor, and a ridge fit's effective degrees of freedom."""
    fits = [solution.fit for solution in solutions]
    totals = training.rows.map_reduce(
        partial(_residual_sums, training.encoder, training.row_filter, fits), add_each
    )
    for i, (fit, (squares, smeared, leverage)) in enumerate(zip(fits, totals, strict=True)):
        if training.encoder.design.formula.target.function:
            fit = replace(fit, smearing=smeared / fit.weight)
        if job.ridge:
            fit = replace(fit, df_resid=fit.rows - leverage, variance=squares / (fit.rows - leverage))
        fits[i] = fit
    return [replace(solution, fit=fit) for solution, fit in zip(solutions, fits, strict=True)]


def _residual_sums(
    encoder: Encoder, row_filter: RowFilter | None, fits: list[Fit], batch: Batch
) -> list[Floats]:
    encoded, chosen = encode(encoder, row_filter, batch)
    sums = []
    for by_segment, fit in enumerate(fits):
        sample = encoded.sample(chosen, bool(by_segment))
        residual = sample.response - fit.predict(sample)
        values = [sample.weighted(v) for v in (residual**2, np.exp(residual), fit.leverage(sample)[0])]
        sums.append(sums_by(sample.group, len(fit.solved), values).T)
    return sums
