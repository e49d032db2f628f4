"""From a summary of the rows to a fit: by elimination, with a ridge penalty, or by gradient descent."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pipeline.dataset.columns import Columns
from pipeline.fitting.accumulate import CrossProducts, Grouping
from pipeline.linalg.arrays import Floats, Ints, Mask, sums_by, times_groups
from pipeline.linalg.descent import descend
from pipeline.linalg.double import Double
from pipeline.linalg.eliminate import Elimination, absorb, centred, eliminate
from pipeline.model.design import Design
from pipeline.model.fit import Fit, FixedEffects
from pipeline.model.levels import MAX_LEVELS
from pipeline.model.spec import ModelSpec

# A margin for the arithmetic's own rounding, relative to a shifted column's norm.
_ARITHMETIC = 1e-13


@dataclass(frozen=True)
class Moments:
    """What a summary says of each column. Arrays of shape (groups, width + 1) end with the response."""

    design: Design
    cross_products: CrossProducts
    grouping: Grouping

    @cached_property
    def products(self) -> Double:
        return self.cross_products.gram.products[:, : self.design.width + 1, : self.design.width + 1]

    @cached_property
    def weight(self) -> Floats:
        return self.cross_products.gram.products.hi[:, self._ones, self._ones]

    @cached_property
    def about_mean(self) -> Floats:
        products = self.cross_products.gram.products
        sums = products[:, self._ones, : self.design.width + 1]
        return centred(self.products, sums, products[:, self._ones, self._ones])

    @cached_property
    def squares(self) -> Floats:
        return np.diagonal(self.products.hi, axis1=1, axis2=2)

    @cached_property
    def target_variation(self) -> Floats:
        """The response's sum of squares about its mean; zero where that is only rounding."""
        total = self.about_mean[:, -1, -1]
        return np.where(total > _ARITHMETIC**2 * self.squares[:, -1], total, 0.0)

    @cached_property
    def cell_group(self) -> Ints:
        cells = self.grouping.cells
        return np.zeros(0, np.int64) if cells is None else cells // MAX_LEVELS

    @cached_property
    def cell_variation(self) -> Floats:
        """Each cell's indicator's sum of squares about its mean."""
        weight = self.cross_products.gram.cell_weight.hi
        return weight * (1 - weight / self.weight[self.cell_group])

    @cached_property
    def raw_variation(self) -> Floats:
        """Shape (groups, width): each unshifted column's sum of squares about its mean."""
        return np.maximum(np.diagonal(self.unshifted(self.about_mean), axis1=1, axis2=2), 0)

    def unshifted(self, products: Floats) -> Floats:
        inverse = shift_matrix(self.design, +1)
        return np.asarray(inverse.T @ products[:, :-1, :-1] @ inverse)

    def sum_cells(self, values: Floats | Mask) -> Floats:
        return sums_by(self.cell_group, self.grouping.groups, [values])[:, 0]

    @property
    def _ones(self) -> int:
        return 0 if self.design.formula.has_intercept else -1


@dataclass(frozen=True)
class Solution:
    """`basis` is the elimination's, with the solver's own coefficients, negated, in the response's column."""

    moments: Moments
    fit: Fit
    basis: Double
    pivots: Floats
    rank: Floats
    costs: list[tuple[int, float]]


def shift_matrix(design: Design, sign: int) -> Floats:
    matrix = np.eye(design.width)
    for row, column, entry in design.shift(sign):
        matrix[row, column] = entry
    return matrix


def solve(moments: Moments, columns: Columns, spec: ModelSpec | None = None) -> Solution:
    """Without a `spec`, by plain least squares."""
    design, gram, grouping = moments.design, moments.cross_products.gram, moments.grouping
    width, ridge = design.width, spec.ridge if spec else 0.0
    rows, weight = moments.cross_products.totals[:, 0], moments.weight
    products = moments.products
    cell_products = gram.cell_products[:, : width + 1]
    # A reference cell has no rows of its own, and a weight of one leaves its zeros as they are.
    cell_weight = gram.cell_weight + Double.of(grouping.reference.astype(np.float64))
    if ridge:
        products = products + Double.of(ridge * _penalty(moments))
        cell_weight += Double.of(ridge * moments.cell_variation / weight[moments.cell_group])
    products = absorb(products, cell_products, cell_weight, moments.cell_group)
    result = eliminate(products, _noise(moments, columns))

    kept, cells = result.estimable[:, :-1], moments.sum_cells(~grouping.reference)
    rank = kept.sum(axis=1) + cells
    # A combination of levels that no row has is no term, whereas a number that never varies is one.
    numeric = np.array([not span.codes for span in design.spans for _ in range(span.size)], bool)
    enough = rows >= (numeric | (moments.squares[:, :-1] > 0)).sum(axis=1) + cells
    solved = enough & (rows > rank) if grouping.by_segment else enough | (bool(ridge) & (rows > 1))
    squared_error, costs = result.pivots[:, -1], list[tuple[int, float]]()
    if spec and spec.solver == "gd":
        squared_error, costs = _descend(products, result, solved, moments, spec)
    factor = _factor(result, moments, rows)
    fit = Fit(
        solved,
        -result.basis.hi[:, :-1, -1],
        factor,
        kept,
        rows,
        weight,
        moments.cross_products.totals[:, 1] / weight,
        rows - rank,
        np.where(rows > rank, squared_error / (rows - rank), np.nan),
        np.ones(grouping.groups),
        _cells(moments, cell_products / cell_weight[:, None], cell_weight.hi, result.basis, factor),
    )
    return Solution(moments, fit, result.basis, result.pivots, rank, costs)


def _noise(moments: Moments, columns: Columns) -> Floats:
    """The norm of the error that each column may carry from the rounding of the values it is made of."""
    design, norms = moments.design, np.sqrt(moments.squares)
    noise = _ARITHMETIC * norms
    starts = {span.term: span.start for span in design.spans}

    def rounding(column: str, function: str) -> float:
        return max(columns[column].rounding, 1e-15 * bool(function))

    for span in design.spans:
        for variable, power in span.term.numbers.items():
            size = norms[:, span.columns]
            if span.shifted:
                lower = norms[:, starts[span.term.without(variable)], None]
                size = size + abs(design.centres[variable]) * lower
            noise[:, span.columns] += power * rounding(variable.column, variable.function) * size
    target = design.formula.target
    size = norms[:, -1] + abs(design.target_centre) * np.sqrt(moments.weight)
    noise[:, -1] += rounding(target.column, target.function) * size
    return noise


def _penalty(moments: Moments) -> Floats:
    """The sum of the squared standardised slopes, as a quadratic form in the shifted coefficients."""
    shift = shift_matrix(moments.design, -1)
    variance = moments.raw_variation / np.where(moments.weight > 0, moments.weight, 1)[:, None]
    return np.pad(shift.T @ (variance[:, :, None] * shift), ((0, 0), (0, 1), (0, 1)))


def _descend(
    products: Double, result: Elimination, solved: Mask, moments: Moments, spec: ModelSpec
) -> tuple[Floats, list[tuple[int, float]]]:
    """Replace the exact coefficients with gradient descent's. The intercept follows from the means."""
    free, within = result.estimable[:, :-1] & solved[:, None], products.hi
    if has_intercept := moments.design.formula.has_intercept:
        within = centred(products, products[:, 0], products[:, 0, 0])
        free[:, 0] = False
    exact, least = -result.basis.hi[:, :-1, -1], result.pivots[:, -1] * solved
    descent = descend(
        within, free, moments.weight * solved, (exact, least), spec.learning_rate, spec.iterations
    )
    step = (descent.slopes - exact) * free
    if has_intercept:
        step[:, 0] = -(step * products.hi[:, 0, :-1]).sum(axis=1) / np.where(solved, products.hi[:, 0, 0], 1)
    result.basis[:, :-1, -1] = Double.of(-(exact + step))
    return np.where(least > 0, least + descent.excess, 0.0), descent.costs


def _factor(result: Elimination, moments: Moments, rows: Floats) -> Floats:
    basis, weight = result.basis.hi[:, :-1, :-1], np.where(rows > 0, moments.weight, 1)[:, None]
    # A new row may stray from a dependency by as much as rounding, or a hundred-millionth of its terms.
    typical = (np.sqrt(moments.squares[:, :-1] / weight)[:, :, None] * np.abs(basis)).sum(axis=1)
    rounding = 4 * result.tolerance[:, :-1] * np.sqrt(rows[:, None] / weight)
    slack = np.maximum(np.maximum(rounding, 1e-8 * typical), 1e-150)
    return np.asarray(
        basis / np.where(result.estimable[:, :-1], np.sqrt(result.pivots[:, :-1]), slack)[:, None, :]
    )


def _cells(
    moments: Moments, means: Double, weight: Floats, basis: Double, factor: Floats
) -> FixedEffects | None:
    keys, group = moments.grouping.cells, moments.cell_group
    if keys is None:
        return None
    effect = Double.zeros(len(keys))
    for column in range(moments.design.width + 1):
        effect += means[:, column] * basis[group, column, -1]
    return FixedEffects(
        keys, effect.hi, ~moments.grouping.reference / weight, times_groups(means.hi[:, :-1], group, factor)
    )
