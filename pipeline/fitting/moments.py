"""The size and the variation of each column, read off the cross products."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pipeline.fitting.accumulate import CrossProducts
from pipeline.fitting.grouping import Grouping
from pipeline.linalg.arrays import Floats
from pipeline.linalg.eliminate import centred
from pipeline.model.design import Design

# A margin for the arithmetic's own rounding, relative to a shifted column's norm.
ARITHMETIC_ROUNDING = 1e-13


@dataclass(frozen=True, kw_only=True)
class Moments:
    """Weighted sums for each group. A column's `squares` are Σw x², and its `variation` is Σw (x - mean)².

    The fit works on columns that are shifted towards their means. `raw` figures are of the unshifted ones.
    """

    rows: Floats  # shape (groups,)
    weight: Floats  # shape (groups,): Σw
    target_squares: Floats  # shape (groups,): of the shifted response
    target_variation: Floats  # shape (groups,): zero where it is only rounding
    squares: Floats  # shape (groups, width)
    raw_squares: Floats  # shape (groups, width)
    raw_variation: Floats  # shape (groups, width)
    cell_weight: Floats  # shape (cells,): the squares of each fixed effect's indicator
    cell_variation: Floats  # shape (cells,)

    @classmethod
    def of(
        cls, design: Design, cross_products: CrossProducts, grouping: Grouping, unshifting: Floats
    ) -> Self:
        """`unshifting` is T⁻¹, from `shift_matrix`."""
        width, gram = design.width, cross_products.gram
        ones = 0 if design.formula.has_intercept else width + 1
        weight = gram.products[:, ones, ones]
        products = gram.products[:, : width + 1, : width + 1]
        about_mean = centred(products, gram.products[:, ones, : width + 1], weight)
        target_squares = products.hi[:, width, width].copy()
        target_variation = about_mean[:, width, width]
        is_real = target_variation > ARITHMETIC_ROUNDING**2 * target_squares
        cell_weight = gram.cell_weight.hi
        return cls(
            rows=cross_products.rows,
            weight=weight.hi.copy(),
            target_squares=target_squares,
            target_variation=np.where(is_real, target_variation, 0.0),
            # A copy, since a view would keep the matrices in memory.
            squares=np.diagonal(products.hi[:, :width, :width], axis1=1, axis2=2).copy(),
            raw_squares=np.abs(_raw_diagonal(unshifting, products.hi)),
            raw_variation=np.maximum(_raw_diagonal(unshifting, about_mean), 0),
            cell_weight=cell_weight,
            cell_variation=cell_weight * (1 - cell_weight / weight.hi[grouping.cell_group]),
        )


def shift_matrix(design: Design, sign: int) -> Floats:
    """With sign -1, the T of shifted columns = raw columns @ T. With sign +1, its inverse."""
    matrix = np.eye(design.width)
    for row, column, entry in design.shift(sign):
        matrix[row, column] = entry
    return matrix


def raw_products(unshifting: Floats, products: Floats) -> Floats:
    """The raw columns' cross products, T⁻ᵀ (X'WX) T⁻¹: shape (groups, width, width)."""
    width = len(unshifting)
    return np.asarray(unshifting.T @ products[:, :width, :width] @ unshifting)


def _raw_diagonal(unshifting: Floats, products: Floats) -> Floats:
    """The diagonal of `raw_products`, in half the work."""
    width = len(unshifting)
    return np.asarray(np.einsum("ij,gij->gj", unshifting, products[:, :width, :width] @ unshifting))
