"""Accumulates rows into the cross products that a fit is solved from. Those of partitions add up."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from pipeline.dataset.rows import Batch, Dataset, RowFilter
from pipeline.errors import InputError
from pipeline.fitting.grouping import Grouping, Portion, portions_of
from pipeline.fitting.learn_design import training_rows
from pipeline.formatting import count
from pipeline.formula.terms import Term
from pipeline.linalg.arrays import Floats, Ints, Mask, sums_by
from pipeline.linalg.double import Double
from pipeline.linalg.gram import Gram, gram
from pipeline.linalg.matrix import Block
from pipeline.model.design import Design
from pipeline.model.encoder import EncodedBatch, Encoder, RegressionData
from pipeline.model.fit import find_cells
from pipeline.model.levels import MAX_LEVELS
from pipeline.model.per_fit import PerFit

# Segments times columns squared, plus cells times columns: the size of a fit.
MAX_NUMBERS = 25_000_000


@dataclass(frozen=True)
class CrossProducts:
    """`gram` has the design's columns, the response, and, without an intercept, a column of ones."""

    gram: Gram
    rows: Floats  # shape (groups,)
    target_sum: Floats  # shape (groups,): weighted, and on the target's own scale

    @classmethod
    def zeros(cls, design: Design, grouping: Grouping) -> Self:
        width = design.width + (1 if design.formula.has_intercept else 2)
        groups, cells = grouping.groups, len(grouping.reference)
        empty = Gram(Double.zeros(groups, width, width), Double.zeros(cells, width), Double.zeros(cells))
        return cls(empty, np.zeros(groups), np.zeros(groups))

    def add(self, other: "CrossProducts", cells: Ints | slice = slice(0)) -> None:
        """In place. `other` has the same groups, and these of the cells."""
        self.gram.products[:] += other.gram.products
        self.gram.cell_products[cells] += other.gram.cell_products
        self.gram.cell_weight[cells] += other.gram.cell_weight
        self.rows[:] += other.rows
        self.target_sum[:] += other.target_sum

    def pooled(self) -> "CrossProducts":
        """Of all the groups together. That holds only without fixed effects."""
        total = replace(self.gram, products=self.gram.products.total())
        return CrossProducts(total, self.rows.sum(keepdims=True), self.target_sum.sum(keepdims=True))


@dataclass(frozen=True, kw_only=True)
class Training:
    """The rows that a model is fitted on, and how each of its fits groups them."""

    rows: Dataset
    encoder: Encoder
    row_filter: RowFilter | None
    groupings: PerFit[Grouping]
    portions: PerFit[list[Portion]]

    @classmethod
    def of(cls, rows: Dataset, encoder: Encoder, row_filter: RowFilter | None) -> Self:
        pooled = _grouping(rows, encoder, row_filter, by_segment=False)
        segmented = _grouping(rows, encoder, row_filter, by_segment=True) if encoder.segments else None
        groupings = PerFit(pooled, segmented)
        portions = groupings.map(partial(portions_of, rows, encoder.segments, width=encoder.design.width))
        return cls(rows=rows, encoder=encoder, row_filter=row_filter, groupings=groupings, portions=portions)

    def accumulate(self, portion: Portion, weighted: bool) -> CrossProducts:
        total = CrossProducts.zeros(self.encoder.design, portion.grouping)
        of_batch = partial(
            _accumulate, self.encoder, self.row_filter, weighted, portion.grouping, portion.groups.start
        )
        for cross_products, cells in portion.rows.map(of_batch):
            total.add(cross_products, cells)
        return total


def encode(encoder: Encoder, row_filter: RowFilter | None, batch: Batch) -> tuple[EncodedBatch, Mask]:
    encoded = encoder.encode(batch)
    return encoded, training_rows(encoded.inputs, batch, row_filter)


def _grouping(rows: Dataset, encoder: Encoder, row_filter: RowFilter | None, by_segment: bool) -> Grouping:
    design, factor = encoder.design, encoder.design.absorbed
    groups = len(encoder.segments) if by_segment else 1

    def check(cells: Ints) -> Ints:
        if groups * design.width**2 + len(cells) * (design.width + 2) > MAX_NUMBERS:
            levels = f", with the levels of {factor.label}," if factor else ""
            raise InputError(
                f"a model of {design.width:,} columns in {count(groups, 'segment')}{levels} takes more than "
                f"the limit of {MAX_NUMBERS:,} numbers. Use fewer terms or segments, or divide the rows "
                "with --where."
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
    encoder: Encoder,
    row_filter: RowFilter | None,
    weighted: bool,
    grouping: Grouping,
    first_group: int,
    batch: Batch,
) -> tuple[CrossProducts, Ints]:
    """One partition's cross products, and which cells they are of: those that it holds."""
    encoded, chosen = encode(encoder, row_filter, batch)
    if grouping.by_segment:
        encoded = replace(encoded, segment=encoded.segment - first_group, segments=grouping.groups)
    sample = encoded.sample(chosen, grouping.by_segment)
    sample = sample if weighted else sample.unweighted()
    actual = sample.weighted(sample.take(encoded.inputs.actual))
    rows, target_sum = sums_by(sample.group, grouping.groups, [np.ones_like(actual), actual]).T

    matrix = sample.matrix.beside(sample.response)
    if not encoder.design.formula.has_intercept:
        matrix = matrix.beside(np.ones_like(sample.response))
    root_weight = None if sample.weight is None else np.sqrt(sample.weight)
    indicators, cells = _cell_indicators(sample, grouping, root_weight)
    products = gram(matrix if root_weight is None else matrix.scaled(root_weight), indicators)
    return CrossProducts(products, rows, target_sum), cells


def _cell_indicators(
    sample: RegressionData, grouping: Grouping, root_weight: Floats | None
) -> tuple[Block | None, Ints]:
    """A column for each cell that the sample holds, the references aside, and which cells those are."""
    keys = sample.cell_keys
    if grouping.cells is None or keys is None or not len(keys):
        return None, np.zeros(0, np.int64)
    cell = find_cells(grouping.cells, keys)
    is_held = (np.bincount(cell, minlength=len(grouping.cells)) > 0) & ~grouping.reference
    held = np.flatnonzero(is_held)
    column = np.where(is_held, is_held.cumsum() - 1, len(held))
    return Block(start=0, size=len(held), index=column[cell], value=root_weight), held
