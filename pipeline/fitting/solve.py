"""From cross products to a fit: add any penalty, take out the fixed effects, eliminate, and estimate.

Every function works on many groups at once: arrays have the groups first. The fixed effects' arrays have
the cells first, a cell being one level of the absorbed factor in one group.
"""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np

from pipeline.dataset.columns import Columns
from pipeline.fitting.accumulate import CrossProducts
from pipeline.fitting.grouping import Grouping, extended
from pipeline.fitting.moments import ARITHMETIC_ROUNDING, Moments, raw_products, shift_matrix
from pipeline.fitting.solvers import Minimum, NormalEquations, solver_for
from pipeline.fitting.unshift import RawSolution, unshift
from pipeline.formula.terms import Variable
from pipeline.linalg.arrays import Floats, Mask, chunks, times_groups
from pipeline.linalg.double import Double
from pipeline.linalg.eliminate import Elimination, absorb, eliminate
from pipeline.model.design import Design
from pipeline.model.fit import Fit, FixedEffects
from pipeline.model.spec import ModelSpec

# The relative error of a function's result, such as a logarithm.
_FUNCTION_ROUNDING = 1e-15
# A new row may stray from a dependency by this many times the fitted rows' rounding, or by this share of
# the dependency's terms, and still be predicted.
_ROUNDINGS_ALLOWED = 4
_SHARE_ALLOWED = 1e-8
_LEAST_ALLOWED = 1e-150


@dataclass(frozen=True, kw_only=True)
class Solution:
    """A fit, with what its standard errors and diagnostics need."""

    design: Design
    grouping: Grouping
    moments: Moments
    fit: Fit
    raw: RawSolution
    rank: Floats  # shape (groups,): how many coefficients were estimated, fixed effects included
    costs: list[tuple[int, float]]


def solve(
    cross_products: CrossProducts, grouping: Grouping, design: Design, columns: Columns, spec: ModelSpec
) -> Solution:
    unshifting = shift_matrix(design, +1)
    moments = Moments.of(design, cross_products, grouping, unshifting)
    gram, width = cross_products.gram, design.width
    products = gram.products[:, : width + 1, : width + 1]
    cell_products = gram.cell_products[:, : width + 1]
    # A reference cell has no rows of its own, and a weight of one leaves its zeros as they are.
    cell_weight = gram.cell_weight + Double.of(grouping.reference.astype(np.float64))
    if spec.ridge:
        products += Double.of(spec.ridge * _ridge_penalty(design, moments))
        cell_weight += Double.of(spec.ridge * moments.cell_variation / moments.weight[grouping.cell_group])
    products = absorb(products, cell_products, cell_weight, grouping.cell_group)

    enough_rows = _has_enough_rows(design, moments, grouping, penalised=bool(spec.ridge))
    elimination = eliminate(products, _rounding_noise(design, moments, columns), enough_rows)
    estimable = elimination.estimable[:, :width]
    rank = estimable.sum(axis=1) + grouping.fixed_effects
    # A segment needs a row to spare, since the pooled fit can stand in.
    solved = enough_rows & (moments.rows > rank) if grouping.by_segment else enough_rows
    equations = NormalEquations(
        products=products,
        estimable=estimable,
        solved=solved,
        weight=moments.weight,
        has_intercept=design.formula.has_intercept,
        exact=Minimum(coefficients=elimination.solution, squared_error=elimination.pivots[:, width]),
    )
    minimum = solver_for(spec).estimate(equations, spec)

    inverse_root = _inverse_root(elimination, moments)
    df_resid = moments.rows - rank
    fit = Fit(
        solved=solved,
        coefficients=minimum.coefficients.hi.copy(),
        inverse_root=inverse_root,
        estimable=estimable,
        rows=moments.rows,
        weight=moments.weight,
        mean=cross_products.target_sum / moments.weight,
        df_resid=df_resid,
        variance=np.where(df_resid > 0, minimum.squared_error / df_resid, np.nan),
        smearing=np.ones(grouping.groups),
        fixed_effects=_fixed_effects(grouping, cell_products, cell_weight, minimum, inverse_root),
    )
    raw = unshift(
        design=design,
        grouping=grouping,
        moments=moments,
        fit=fit,
        elimination=elimination,
        coefficients=minimum.coefficients,
        raw_products=raw_products(unshifting, gram.products.hi),
        keep_roots=spec.robust,
    )
    return Solution(
        design=design, grouping=grouping, moments=moments, fit=fit, raw=raw, rank=rank, costs=minimum.costs
    )


def join(solutions: Iterator[Solution], grouping: Grouping) -> Solution:
    """The portions' solutions, as that of the whole `grouping`. Only one is held at a time."""
    first = next(solutions)
    if first.grouping.groups == grouping.groups:
        return first
    # Each array gets a copy of its own to grow, since a fit shares some with its moments.
    moments = deepcopy(first.moments)
    fit = deepcopy(first.fit)
    raw = deepcopy(first.raw)
    rank = first.rank.copy()
    curves = [(first.costs, first.moments.weight.sum())]
    for solution in solutions:
        moments = extended(moments, solution.moments)
        fit = extended(fit, solution.fit)
        raw = extended(raw, solution.raw)
        rank = extended(rank, solution.rank)
        curves.append((solution.costs, solution.moments.weight.sum()))
    if fit.fixed_effects is not None and grouping.cells is not None:
        fit = replace(fit, fixed_effects=replace(fit.fixed_effects, keys=grouping.cells))
    return replace(
        first, grouping=grouping, moments=moments, fit=fit, raw=raw, rank=rank, costs=_mean_costs(curves)
    )


def _mean_costs(curves: list[tuple[list[tuple[int, float]], float]]) -> list[tuple[int, float]]:
    """From each portion's costs and weight. A portion that stopped early stays at its last cost."""
    longest = max((costs for costs, _ in curves), key=len)
    if not longest:
        return []
    steps = [step for step, _ in longest]
    at_steps = [np.interp(steps, *np.array(costs).T) for costs, _ in curves]
    mean = np.average(at_steps, axis=0, weights=[weight for _, weight in curves])
    return list(zip(steps, mean.tolist(), strict=True))


def _ridge_penalty(design: Design, moments: Moments) -> Floats:
    """Σ (raw slope · its column's standard deviation)², as a matrix P to add to the cross products.

    The raw slopes are T b, so P = T' diag(variance) T. The target's row and column of P are zero.
    """
    shift = shift_matrix(design, -1)
    variance = moments.raw_variation / np.where(moments.weight > 0, moments.weight, 1)[:, None]
    return np.pad(shift.T @ (variance[:, :, None] * shift), ((0, 0), (0, 1), (0, 1)))


def _rounding_noise(design: Design, moments: Moments, columns: Columns) -> Floats:
    """The norm of the error that each column, then the response, may carry from rounding.

    A value stored with relative error u gives its p-th power an error of p · u. That is relative to the
    value as it was stored, so a shifted column's centre counts too. Shape (groups, width + 1).
    """

    def relative_error(variable: Variable) -> float:
        stored = columns[variable.column].rounding
        return max(stored, _FUNCTION_ROUNDING) if variable.function else stored

    norms = np.sqrt(moments.squares)
    noise = ARITHMETIC_ROUNDING * norms
    starts = {span.term: span.start for span in design.spans}
    for span in design.spans:
        for variable, power in span.term.numbers.items():
            size = norms[:, span.columns]
            if span.shifted:
                next_lower_power = norms[:, starts[span.term.without(variable)], None]
                size = size + abs(design.centres[variable]) * next_lower_power
            noise[:, span.columns] += power * relative_error(variable) * size

    target_norm = np.sqrt(moments.target_squares)
    target_size = target_norm + abs(design.target_centre) * np.sqrt(moments.weight)
    target_noise = ARITHMETIC_ROUNDING * target_norm + relative_error(design.formula.target) * target_size
    return np.column_stack([noise, target_noise])


def _has_enough_rows(design: Design, moments: Moments, grouping: Grouping, penalised: bool) -> Mask:
    """A fit needs a row for each term, unless it is the pooled one and has a penalty."""
    # A combination of levels that no row has is no term, whereas a number that never varies is one.
    numeric = np.array([not span.term.factors for span in design.spans for _ in range(span.size)], bool)
    terms = (numeric | (moments.squares > 0)).sum(axis=1) + grouping.fixed_effects
    enough: Mask = moments.rows >= terms
    return enough | (moments.rows > 1) if penalised and not grouping.by_segment else enough


def _inverse_root(elimination: Elimination, moments: Moments) -> Floats:
    """`Fit.inverse_root`: each column of the basis B, divided by a scale.

    X B has orthogonal columns, so dividing by their norms, √pivot, gives F with F F' = (X'WX)⁻¹.
    A dropped column of B is a dependency, and is divided by how far a new row may stray from it.
    """
    basis = elimination.basis.hi[:, :-1, :-1]
    weight = np.where(moments.rows > 0, moments.weight, 1)[:, None]
    typical_value = np.sqrt(moments.squares / weight)
    typical_terms = (typical_value[:, :, None] * np.abs(basis)).sum(axis=1)
    rounding = _ROUNDINGS_ALLOWED * elimination.tolerance[:, :-1] * np.sqrt(moments.rows[:, None] / weight)
    allowed = np.maximum(np.maximum(rounding, _SHARE_ALLOWED * typical_terms), _LEAST_ALLOWED)
    scale = np.where(elimination.estimable[:, :-1], np.sqrt(elimination.pivots[:, :-1]), allowed)
    return np.asarray(basis / scale[:, None, :])


def _fixed_effects(
    grouping: Grouping, cell_products: Double, cell_weight: Double, minimum: Minimum, inverse_root: Floats
) -> FixedEffects | None:
    """A cell's effect is mean(y) - mean(x)'b over its rows. `cell_products` has shape (cells, width + 1)."""
    if grouping.cells is None:
        return None
    effect = np.empty(len(grouping.cells))
    offset = np.empty((len(grouping.cells), inverse_root.shape[1]))
    for cells in chunks(*offset.shape):
        group = grouping.cell_group[cells]
        means = cell_products[cells] / cell_weight[cells, None]
        terms = means.copy()
        terms[:, :-1] *= minimum.coefficients[group].scaled(-1.0)
        effect[cells] = terms.transpose(1, 0).total().hi[0]
        offset[cells] = times_groups(means.hi[:, :-1], group, inverse_root)
    return FixedEffects(
        keys=grouping.cells,
        effect=effect,
        leverage=np.where(grouping.reference, 0.0, 1 / cell_weight.hi),
        offset=offset,
    )
