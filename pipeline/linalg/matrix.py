"""A design matrix whose categorical blocks are level numbers, never dense indicators."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pipeline.linalg.arrays import Floats, Ints, Window, sums_by, windows


@dataclass(frozen=True)
class Block:
    """`size` columns from `start` on, of which a row has at most one that is not zero.

    `index` says which, and is `size` for none. `value` is that entry, or None where it is always 1.
    """

    start: int
    size: int
    index: Ints
    value: Floats | None

    @property
    def columns(self) -> slice:
        return slice(self.start, self.start + self.size)

    def times(self, values: Floats) -> Floats:
        return values if self.value is None else self.value * values

    def pick(self, table: Floats, group: Ints, rows: slice = slice(None)) -> Floats:
        """Each row's `table[group, column]`, for the column that it has, times its value. Zero for none."""
        index = self.index[rows]
        if len(table) == 1 and self.size < len(index):
            own = table[0, self.columns]
            picked = np.concatenate([own, np.zeros_like(own[:1])]).take(index, axis=0)
        else:
            picked = table[group, self.start + np.minimum(index, self.size - 1)]
            picked[index == self.size] = 0.0
        if self.value is not None:
            picked *= self.value[rows, None] if picked.ndim == 2 else self.value[rows]
        return picked


@dataclass(frozen=True)
class Matrix:
    """Rows in the order of `group`, which says which of `groups` separate fits each belongs to."""

    width: int
    positions: Ints
    dense: Floats  # shape (len(positions), rows)
    blocks: Sequence[Block]
    group: Ints
    groups: int = 1

    def take(self, rows: Ints, group: Ints, groups: int) -> Self:
        """`rows` are to be in the order of their `group`."""
        if groups == 1 and len(rows) == len(self.group):
            return self
        blocks = [
            replace(block, index=block.index[rows], value=None if block.value is None else block.value[rows])
            for block in self.blocks
        ]
        return replace(self, dense=self.dense.take(rows, axis=1), blocks=blocks, group=group, groups=groups)

    def beside(self, column: Floats) -> Self:
        positions, dense = np.append(self.positions, self.width), np.vstack([self.dense, column])
        return replace(self, width=self.width + 1, positions=positions, dense=dense)

    def scaled(self, by: Floats) -> Self:
        blocks = [replace(block, value=block.times(by)) for block in self.blocks]
        return replace(self, dense=self.dense * by, blocks=blocks)

    def dot(self, vectors: Floats) -> Floats:
        """Each row times its group's vector.

        BLAS would round a row differently according to its place, and equal rows must give equal results.
        """
        total = np.zeros(len(self.group))
        for position, column in zip(self.positions, self.dense, strict=True):
            total += column * (vectors[0, position] if self.groups == 1 else vectors[:, position][self.group])
        for block in self.blocks:
            total += block.pick(vectors, self.group)
        return total

    def project(self, matrices: Floats) -> Iterator[tuple[Window, Floats]]:
        """Each row times its group's matrix of shape (width, k), a window at a time: shape (rows, k)."""
        for window in windows(self.group, numbers_a_run=len(self.positions) * matrices.shape[2]):
            dense = self.dense[:, window.rows].T
            product = np.empty((len(dense), matrices.shape[2]))
            for run, matrix in zip(
                window.runs, matrices[window.groups[:, None], self.positions], strict=True
            ):
                np.matmul(dense[run], matrix, out=product[run])
            for block in self.blocks:
                product += block.pick(matrices, self.group[window.rows], window.rows)
            yield window, product

    def transposed_dot(self, values: Floats) -> Floats:
        """X'v for each group: shape (groups, width)."""
        sums = np.zeros((self.groups, self.width))
        for position, column in zip(self.positions, self.dense, strict=True):
            sums[:, position] = sums_by(self.group, self.groups, [column * values])[:, 0]
        for block in self.blocks:
            span = block.size + 1
            by_level = np.bincount(self.group * span + block.index, block.times(values), self.groups * span)
            sums[:, block.columns] = by_level.reshape(self.groups, span)[:, :-1]
        return sums

    def toarray(self) -> Floats:
        """Shape (rows, width). For small samples only."""
        array = np.zeros((len(self.group), self.width))
        array[:, self.positions] = self.dense.T
        for block in self.blocks:
            rows = np.flatnonzero(block.index < block.size)
            array[rows, block.start + block.index[rows]] = 1.0 if block.value is None else block.value[rows]
        return array
