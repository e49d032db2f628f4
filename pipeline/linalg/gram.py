"""X'X to about 28 digits, at close to the speed of one BLAS product.

Values are cut into slices so short that their products and sums are exact in float64, after Ozaki,
Ogita, Oishi and Rump. Only the small remainder is rounded.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.linalg.arrays import WINDOW_ROWS, Floats, Ints, outer_by_run, windows
from pipeline.linalg.double import Double, exact_product, exact_sum
from pipeline.linalg.matrix import Block, Matrix

_PRODUCT_BITS = (53 - (WINDOW_ROWS - 1).bit_length()) // 2


@dataclass(frozen=True)
class Gram:
    """The cross products of a design with its target as the last column. Those of partitions add up.

    The indicators of one large factor are kept apart as cells, since their own block is diagonal.
    """

    products: Double  # shape (groups, width, width)
    cell_products: Double  # shape (cells, width)
    cell_weight: Double  # shape (cells,)


def gram(matrix: Matrix, cells: Block | None = None) -> Gram:
    products = Double.zeros(matrix.groups, matrix.width, matrix.width)
    dense = dense_gram(matrix.dense, matrix.group, matrix.groups)
    products[:, matrix.positions[:, None], matrix.positions] = dense
    crosser = _Crosser(matrix)
    for number, block in enumerate(matrix.blocks):
        span = block.size + 1
        index = matrix.group * span + block.index
        sums = crosser.by_level(index, matrix.groups * span, block, number)
        sums = sums.reshape(matrix.groups, span, matrix.width)[:, :-1]
        own = _sums(index, matrix.groups * span, _pieces(block.value, block.value))
        diagonal = np.arange(block.start, block.start + block.size)
        known = np.concatenate([matrix.positions, *(np.r_[b.columns] for b in matrix.blocks[:number])])
        products[:, diagonal[:, None], known] = sums[:, :, known]
        products[:, known[:, None], diagonal] = sums[:, :, known].transpose(0, 2, 1)
        products[:, diagonal, diagonal] = own.reshape(matrix.groups, span)[:, :-1]
    if cells is None:
        return Gram(products, Double.zeros(0, matrix.width), Double.zeros(0))
    return Gram(
        products,
        crosser.by_level(cells.index, cells.size + 1, cells, len(matrix.blocks))[:-1],
        _sums(cells.index, cells.size + 1, _pieces(cells.value, cells.value))[:-1],
    )


def dense_gram(values: Floats, group: Ints, groups: int, low: Floats | None = None) -> Double:
    """For `values` of shape (k, rows) in the order of `group`, each group's values @ values.T.

    `low` holds the low words, where the values are double-doubles.
    """
    k = len(values)
    total = Double.zeros(groups, k, k)
    for window in windows(group, numbers_a_run=(3 * k) ** 2):
        block = values[:, window.rows]
        slices = np.empty((3, *block.shape))
        first, second, rest = slices
        lift = _lift(np.maximum.reduceat(np.abs(block, out=rest), window.starts, axis=1), _PRODUCT_BITS)
        if len(window.runs) > 1:
            lift = np.repeat(lift, np.diff(window.starts, append=block.shape[1]), axis=1)
        np.subtract(np.add(block, lift, out=first), lift, out=first)
        np.subtract(block, first, out=rest)
        lift *= 2.0**-_PRODUCT_BITS
        np.subtract(np.add(rest, lift, out=second), lift, out=second)
        rest -= second
        if low is not None:
            rest += low[:, window.rows]
        # Integers and other short values fit in the first slice, and need a ninth of the work.
        if not slices[1:].any():
            total[window.groups] += Double.of(outer_by_run(window, first))
            continue
        part = outer_by_run(window, slices.reshape(3 * k, -1)).reshape(-1, 3, k, 3, k)
        small = part[:, 0, :, 2] + part[:, 1, :, 2]
        small = small + small.transpose(0, 2, 1) + part[:, 2, :, 2]
        exact = exact_sum(part[:, 0, :, 0], part[:, 0, :, 1] + part[:, 1, :, 0])
        total[window.groups] += exact + exact_sum(part[:, 1, :, 1], small)
    return total


class _Crosser:
    """Sums the columns of a matrix by the levels of a block."""

    def __init__(self, matrix: Matrix) -> None:
        self._matrix = matrix
        self._plain: dict[int, list[Floats] | None] = {}

    def by_level(self, index: Ints, size: int, block: Block, blocks: int) -> Double:
        """Shape (size, width), filled in for the dense columns and the first `blocks` blocks."""
        matrix = self._matrix
        sums = Double.zeros(size, matrix.width)
        for position, column in zip(matrix.positions, matrix.dense, strict=True):
            sums[:, position] = _sums(index, size, self._product(block, position, column))
        for other in matrix.blocks[:blocks]:
            span = other.size + 1
            pairs = _sums(
                index * span + other.index, size * span, self._product(block, other.start, other.value)
            )
            sums[:, other.columns] = pairs.reshape(size, span)[:, :-1]
        return sums

    def _product(self, block: Block, position: int, values: Floats | None) -> list[Floats] | None:
        if block.value is not None:
            return _pieces(block.value, values)
        if position not in self._plain:
            self._plain[position] = _pieces(None, values)
        return self._plain[position]


def _lift(largest: Floats, bits: int) -> Floats:
    """Adding and subtracting this rounds values up to `largest` to `bits` bits."""
    return np.asarray(np.ldexp(1.5, np.frexp(largest)[1] + 52 - bits))


def _pieces(a: Floats | None, b: Floats | None) -> list[Floats] | None:
    """a * b as arrays that add up to it, the leading two of which sum without rounding. None is all ones."""
    if a is None or b is None:
        rest, low = (b if a is None else a), None
    else:
        product = exact_product(a, b)
        rest, low = product.hi, product.lo
    if rest is None:
        return None
    bits = min(52 - len(rest).bit_length(), 50)
    lift = _lift(np.abs(rest).max(initial=0), bits)
    pieces = [(rest + lift) - lift]
    rest = rest - pieces[0]
    if rest.any() or (low is not None and low.any()):
        lift *= 2.0**-bits
        pieces.append((rest + lift) - lift)
        rest = rest - pieces[1]
        if low is not None:
            # The low words reach into the second slice.
            head = (low + lift) - lift
            pieces[1] += head
            rest += low - head
        if rest.any():
            pieces.append(rest)
    return pieces


def _sums(index: Ints, size: int, pieces: list[Floats] | None) -> Double:
    weights: Sequence[Floats | None] = pieces or (None,)
    first, *others = (Double.of(np.bincount(index, piece, size).astype(np.float64)) for piece in weights)
    return sum(others, first)
