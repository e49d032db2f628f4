"""Solves the normal equations of many groups at once, column by column, naming dependent columns."""

from dataclasses import dataclass

import numpy as np

from pipeline.linalg.arrays import Floats, Ints, Mask, chunks
from pipeline.linalg.double import Double
from pipeline.linalg.gram import dense_gram

_CACHE_CELLS = 1 << 15


@dataclass(frozen=True)
class Elimination:
    """X @ basis has orthogonal columns, whose squared norms are the pivots.

    Column j of `basis` is e_j less the coefficients of X's column j on the kept columns before it. So the
    target's column holds the solution, negated, and its pivot is the sum of squared errors.
    """

    basis: Double  # shape (groups, width, width), unit upper triangular
    pivots: Floats  # shape (groups, width), zero where not kept
    estimable: Mask
    tolerance: Floats  # the largest norm of a column's residual that counts as zero

    @property
    def solution(self) -> Double:
        """The last column's coefficients on the others: shape (groups, width - 1)."""
        return self.basis[:, :-1, -1].scaled(-1.0)


def eliminate(products: Double, noise: Floats, wanted: Mask | None = None) -> Elimination:
    """Drop a column if `noise`, the norm of each column's rounding error, could explain its residual.

    A group that is not `wanted` costs no time, and has all of its columns dropped.
    """
    groups, width = noise.shape
    basis = Double.of(np.tile(np.eye(width), (groups, 1, 1)))
    pivots, tolerance = np.zeros((2, groups, width))
    chosen = np.arange(groups) if wanted is None else np.flatnonzero(wanted)
    step = max(1, _CACHE_CELLS // width**2)
    for first in range(0, len(chosen), step):
        chunk = chosen[first : first + step]
        # With the groups last, every operation runs over long contiguous stretches.
        work = products[chunk].transpose(1, 2, 0)
        pivots[chunk], tolerance[chunk] = (result.T for result in _sweep(work, noise[chunk].T))
        basis[chunk] = work.transpose(2, 0, 1)
    return Elimination(basis=basis, pivots=pivots, estimable=pivots > 0, tolerance=tolerance)


def _sweep(work: Double, noise: Floats) -> tuple[Floats, Floats]:
    """Turn `work` into the basis, in place. Its rows below the current column hold the Schur complement."""
    width, groups = noise.shape
    pivots, tolerance = np.zeros((2, width, groups))
    for k in range(width):
        tolerance[k] = noise[k] + (np.abs(work.hi[:k, k]) * noise[:k]).sum(axis=0)
        kept = work.hi[k, k] > tolerance[k] ** 2
        pivots[k] = np.where(kept, work.hi[k, k], 0.0)
        pivot = Double(np.where(kept, work.hi[k, k], 1.0), work.lo[k, k] * kept)
        factors = (work[k + 1 :, k] / pivot).scaled(-1.0 * kept)
        work.hi[k, k:] = work.lo[k, k:] = 0.0
        work.hi[k, k] = 1.0
        rows = max(1, _CACHE_CELLS // ((width - k) * groups))
        for first in range(0, width, rows):
            band = slice(first, first + rows)
            # The Schur complement is symmetric, and only its lower half is ever read.
            stop = band.stop if first > k else width
            work[band, k + 1 : stop] += work[band, k, None] * factors[: stop - k - 1]
        work.hi[k + 1 :, k] = work.lo[k + 1 :, k] = 0.0
    return pivots, tolerance


def absorb(products: Double, cell_products: Double, cell_weight: Double, group: Ints) -> Double:
    """Eliminate the cells' indicators first, leaving the products within cells. `group` is each cell's."""
    for cells in chunks(*cell_products.hi.shape):
        scaled = (cell_products[cells] / cell_weight[cells].sqrt()[:, None]).transpose(1, 0)
        products = products - dense_gram(scaled.hi, group[cells], len(products.hi), scaled.lo)
    return products


def centred(products: Double, sums: Double, weight: Double) -> Floats:
    """The cross products about the mean, from each group's column `sums` and total `weight`."""
    total = Double(np.where(weight.hi > 0, weight.hi, 1.0), weight.lo)
    return (products - sums[:, :, None] * (sums / total[:, None])[:, None, :]).hi
