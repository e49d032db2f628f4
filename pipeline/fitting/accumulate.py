"""Accumulates rows into the cross products that a fit is solved from. Those of partitions add up."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from pipeline.dataset.rows import Batch, Dataset, RowFilter
from pipeline.errors import InputError
from pipeline.fitting.learn_design import training_rows
from pipeline.formula.terms import Term
from pipeline.linalg.arrays import Floats, Ints, Mask, sums_by
from pipeline.linalg.gram import Gram, gram
from pipeline.linalg.matrix import Block
from pipeline.model.encoder import EncodedBatch, Encoder, RegressionData
from pipeline.model.fit import find_cells
from pipeline.model.levels import MAX_LEVELS
from pipeline.model.per_fit import PerFit

# Segments times columns squared, plus cells times columns: the size of a fit.
MAX_NUMBERS = 25_000_000


@dataclass(frozen=True, kw_only=True)
class Grouping:
    """How rows are divided among fits: all in one group, or in one for each segment.

    A cell is one level of the absorbed factor in one group.
    """

    by_segment: bool
    groups: int
    cells: Ints | None  # their sorted keys; see `cell_key`
    reference: Mask  # shape (cells,): whether each is its group's reference level

    @property
    def cell_group(self) -> Ints:
        return np.zeros(0, np.int64) if self.cells is None else self.cells // MAX_LEVELS

    @property
    def fixed_effects(self) -> Floats:
        """How many each group has."""
        return self.sum_cells(~self.reference)

    def sum_cells(self, values: Floats | Mask) -> Floats:
        """From a value for each cell, the total for each group."""
        return sums_by(self.cell_group, self.groups, [values])[:, 0]


@dataclass(frozen=True)
class CrossProducts:
    """`gram` has the design's columns, the response, and, without an intercept, a column of ones."""

    gram: Gram
    rows: Floats  # shape (groups,)
    target_sum: Floats  # shape (groups,): weighted, and on the target's own scale

    def __add__(self, other: "CrossProducts") -> "CrossProducts":
        return CrossProducts(
            self.gram + other.gram, self.rows + other.rows, self.target_sum + other.target_sum
        )

    def pooled(self) -> "CrossProducts":
        total = replace(self.gram, products=self.gram.products.total())
        return CrossProducts(total, self.rows.sum(keepdims=True), self.target_sum.sum(keepdims=True))


@dataclass(frozen=True)
class Training:
    """The rows that a model is fitted on, and how each of its fits groups them."""

    rows: Dataset
    encoder: Encoder
    row_filter: RowFilter | None
    groupings: PerFit[Grouping]

    @classmethod
    def of(cls, rows: Dataset, encoder: Encoder, row_filter: RowFilter | None) -> Self:
        pooled = _grouping(rows, encoder, row_filter, by_segment=False)
        segmented = _grouping(rows, encoder, row_filter, by_segment=True) if encoder.segments else None
        return cls(rows, encoder, row_filter, PerFit(pooled, segmented))

    def accumulate(self, weighted: bool = True) -> PerFit[CrossProducts]:
        encoder, row_filter, groupings = self.encoder, self.row_filter, self.groupings

        def of_each_fit(batch: Batch) -> PerFit[CrossProducts]:
            return groupings.map(partial(_accumulate, encoder, weighted, *encode(encoder, row_filter, batch)))

        def of_segments(batch: Batch) -> CrossProducts:
            return _accumulate(encoder, weighted, *encode(encoder, row_filter, batch), groupings.own)

        if groupings.segmented is None or encoder.design.absorbed:
            return self.rows.map_reduce(of_each_fit, PerFit.__add__)
        # Without fixed effects, the segments' cross products add up to the pooled ones.
        segmented = self.rows.map_reduce(of_segments, CrossProducts.__add__)
        return PerFit(segmented.pooled(), segmented)


def encode(encoder: Encoder, row_filter: RowFilter | None, batch: Batch) -> tuple[EncodedBatch, Mask]:
    encoded = encoder.encode(batch)
    return encoded, training_rows(encoded.inputs, batch, row_filter)


def _grouping(rows: Dataset, encoder: Encoder, row_filter: RowFilter | None, by_segment: bool) -> Grouping:
    design, factor = encoder.design, encoder.design.absorbed
    groups = len(encoder.segments) if by_segment else 1

    def check(cells: Ints) -> Ints:
        if groups * design.width**2 + len(cells) * (design.width + 2) > MAX_NUMBERS:
            raise InputError(
                f"a model of {design.width:,} columns in {groups:,} segment{'s' * (groups > 1)}"
                f"{f', with the levels of {factor.label},' if factor else ''} takes more than the limit of "
                f"{MAX_NUMBERS:,} numbers. Use fewer terms or segments, or divide the rows with --where."
            )
        return cells

    def cells_of(batch: Batch) -> Ints:
        encoded, chosen = encode(encoder, row_filter, batch)
        return np.unique(np.asarray(encoded.sample(chosen, True).cell_keys))

    cells = check(np.arange(len(design.levels[factor]) if factor else 0))
    if not factor:
        return Grouping(by_segment=by_segment, groups=groups, cells=None, reference=np.zeros(0, bool))
    if by_segment:
        cells = check(rows.map_reduce(cells_of, lambda a, b: check(np.union1d(a, b))))
    first = np.diff(cells // MAX_LEVELS, prepend=-1) > 0
    reference = first & design.has_reference(Term(((factor, 1),)), factor)
    return Grouping(by_segment=by_segment, groups=groups, cells=cells, reference=reference)


def _accumulate(
    encoder: Encoder, weighted: bool, encoded: EncodedBatch, chosen: Mask, grouping: Grouping
) -> CrossProducts:
    sample = encoded.sample(chosen, grouping.by_segment)
    sample = sample if weighted else sample.unweighted()
    actual = sample.weighted(sample.take(encoded.inputs.actual))
    rows, target_sum = sums_by(sample.group, grouping.groups, [np.ones_like(actual), actual]).T
    return CrossProducts(_gram(sample, grouping, encoder.design.formula.has_intercept), rows, target_sum)


def _gram(sample: RegressionData, grouping: Grouping, has_intercept: bool) -> Gram:
    matrix = sample.matrix.beside(sample.response)
    if not has_intercept:
        matrix = matrix.beside(np.ones_like(sample.response))
    root = None if sample.weight is None else np.sqrt(sample.weight)
    cells = None
    if grouping.cells is not None and (keys := sample.cell_keys) is not None:
        cell, size = find_cells(grouping.cells, keys), len(grouping.cells)
        cells = Block(0, size, np.where(grouping.reference[cell], size, cell), root)
    return gram(matrix if root is None else matrix.scaled(root), cells)
