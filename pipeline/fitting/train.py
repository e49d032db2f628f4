"""Fits a formula to rows: learn the design, accumulate the cross products, solve."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pipeline.dataset.columns import Columns
from pipeline.dataset.rows import Batch, Dataset, RowFilter
from pipeline.fitting.accumulate import CrossProducts, Training, encode
from pipeline.fitting.calibration.calibrate import CalibrationRows, is_calibrated
from pipeline.fitting.calibration.sample import draw_rows
from pipeline.fitting.grouping import Grouping, Portion
from pipeline.fitting.learn_design import MAX_WIDTH, TooFewRows, learn_encoder
from pipeline.fitting.smearing import with_smearing
from pipeline.fitting.solve import Solution, join, solve
from pipeline.formula.binding import bind
from pipeline.formula.spline import DEFAULT_BENDS
from pipeline.formula.terms import Variable
from pipeline.linalg.arrays import Floats, sums_by
from pipeline.model.encoder import Encoder, Segments
from pipeline.model.fit import Fit
from pipeline.model.model import Model
from pipeline.model.per_fit import PerFit
from pipeline.model.spec import ModelSpec
from pipeline.prepare.plan import Plan

# The most rows times terms in a partition.
_PARTITION_VALUES = 1 << 22


@dataclass(frozen=True)
class Trained:
    """A model, with what its standard errors and diagnostics are computed from."""

    training: Training
    solutions: PerFit[Solution]
    model: Model
    calibration: CalibrationRows | None  # the sample that a calibrated interval was learned from


def in_narrow_parts(plan: Plan) -> Plan:
    """Partitions are sized for the source's columns, but a formula can make hundreds of terms of a few."""
    if not plan.spec.formula:
        return plan

    def parts(variable: Variable) -> int:
        return (variable.count or DEFAULT_BENDS) + 1 if variable.definition.learns else 1

    terms = bind(plan.spec.formula, plan.rows.columns).terms
    width = sum(math.prod(parts(variable) for variable, _ in term.powers) for term in terms)
    # A formula with more terms than that is refused.
    return replace(plan, rows=plan.rows.in_parts_of(_PARTITION_VALUES // min(max(width, 1), MAX_WIDTH)))


def fit(plan: Plan) -> Trained:
    """The model that a run publishes: fitted on all of the plan's rows."""
    return train(plan.rows, plan.spec, plan.segments)


def train(rows: Dataset, spec: ModelSpec, segments: Segments, row_filter: RowFilter | None = None) -> Trained:
    encoder = learn_encoder(rows, spec, segments, row_filter)
    training, formula = Training.of(rows, encoder, row_filter), encoder.design.formula
    # A fit to some of the rows is only tested, so it needs nothing for robust standard errors.
    solutions = solve_all(training, replace(spec, robust=False) if row_filter else spec)
    pooled = solutions.pooled.fit
    if not pooled.solved[0]:
        effects = 0 if pooled.fixed_effects is None else np.count_nonzero(pooled.fixed_effects.leverage)
        raise TooFewRows(
            f"{rows.columns.owner} has fewer usable rows ({pooled.rows[0]:,.0f}) than the model has terms "
            f"({encoder.design.width + effects:,}). Name fewer, with --features or --formula."
        )
    if spec.ridge:
        solutions = _from_residuals(training, solutions)
    names = rows.columns.names([formula.target.column, *formula.inputs, *segments.by, spec.weights])
    fits = solutions.map(lambda solution: solution.fit)
    columns = Columns("the model", (rows.columns[name] for name in names))
    model = Model(
        columns=columns, encoder=encoder, pooled=fits.pooled, segmented=fits.segmented, floor=spec.floor
    )
    if model.is_log:
        model = with_smearing(model, training)
    calibration = None
    if is_calibrated(spec, pooled.rows[0]):
        calibration = CalibrationRows.of(model, draw_rows(rows, model, row_filter))
        model = calibration.calibrated()
    return Trained(training=training, solutions=solutions, model=model, calibration=calibration)


def solve_all(training: Training, spec: ModelSpec) -> PerFit[Solution]:
    design, groupings, portions = training.encoder.design, training.groupings, training.portions
    accumulate = partial(training.accumulate, weighted=spec.weights is not None)
    solve_one = partial(solve, design=design, columns=training.rows.columns, spec=spec)

    def of_portions(portions: list[Portion], grouping: Grouping) -> Solution:
        return join((solve_one(accumulate(portion), portion.grouping) for portion in portions), grouping)

    if groupings.segmented is None or design.absorbed:
        return portions.map(of_portions, groupings)
    # Without fixed effects the segments' cross products add up to the pooled ones, which saves a pass.
    pooled = CrossProducts.zeros(design, groupings.pooled)

    def of_segments(portion: Portion) -> Solution:
        cross_products = accumulate(portion)
        pooled.add(cross_products.pooled())
        return solve_one(cross_products, portion.grouping)

    segmented = join(map(of_segments, portions.own), groupings.segmented)
    return PerFit(solve_one(pooled, groupings.pooled), segmented)


def _from_residuals(training: Training, solutions: PerFit[Solution]) -> PerFit[Solution]:
    """What only the rows can tell: a ridge fit's effective degrees of freedom."""
    fits = solutions.map(lambda solution: solution.fit)
    of_batch = partial(_residual_sums, training.encoder, training.row_filter, fits)

    def completed(solution: Solution, sums: Floats) -> Solution:
        squares, leverage = sums
        df_resid = solution.fit.rows - leverage
        fit = replace(solution.fit, df_resid=df_resid, variance=squares / df_resid)
        return replace(solution, fit=fit)

    return solutions.map(completed, training.rows.map_reduce(of_batch, PerFit.__add__))


def _residual_sums(
    encoder: Encoder, row_filter: RowFilter | None, fits: PerFit[Fit], batch: Batch
) -> PerFit[Floats]:
    encoded, chosen = encode(encoder, row_filter, batch)

    def of_fit(fit: Fit, by_segment: bool) -> Floats:
        sample = encoded.sample(chosen, by_segment)
        residual = sample.response - fit.predict(sample)
        values = [sample.weighted(v) for v in (residual**2, fit.leverage(sample)[0])]
        return sums_by(sample.group, len(fit.solved), values).T

    return fits.map(of_fit, fits.by_segment)
