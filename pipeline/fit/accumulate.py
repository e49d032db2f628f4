"""Folds rows into the summary that a fit is solved from. Summaries of partitions add up."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from pipeline.dataset.rows import Batch, Dataset
from pipeline.errors import InputError
from pipeline.fit.learn_design import RowFilter, training_rows
from pipeline.formula.terms import Term
from pipeline.linalg.arrays import Floats, Ints, Mask, sums_by
from pipeline.linalg.gram import Gram, gram
from pipeline.linalg.matrix import Block
from pipeline.model.encoder import EncodedBatch, Encoder, RegressionData
from pipeline.model.fit import find_cells
from pipeline.model.levels import MAX_LEVELS

# Segments times columns squared, plus cells times columns: the size of a fit.
MAX_NUMBERS = 25_000_000


@dataclass(frozen=True)
class Grouping:
    """How rows are divided among fits: all in one, or by segment; and the cells of the absorbed factor."""

    by_segment: bool
    groups: int
    cells: Ints | None
    reference: Mask


@dataclass(frozen=True)
class CrossProducts:
    """`gram` has the design's columns, the response, and, without an intercept, a column of ones."""

    gram: Gram
    totals: Floats  # shape (groups, 2): the rows, and the weighted sum of the target

    def __add__(self, other: "CrossProducts") -> "CrossProducts":
        return CrossProducts(self.gram + other.gram, self.totals + other.totals)

    def pooled(self) -> "CrossProducts":
        return CrossProducts(
            replace(self.gram, products=self.gram.products.total()), self.totals.sum(0, keepdims=True)
        )


@dataclass(frozen=True)
class Training:
    """The rows that a model is fitted on, and the ways in which they are grouped: pooled first."""

    rows: Dataset
    encoder: Encoder
    row_filter: RowFilter | None
    groupings: list[Grouping]

    @classmethod
    def of(cls, rows: Dataset, encoder: Encoder, row_filter: RowFilter | None) -> Self:
        groupings = [_grouping(rows, encoder, row_filter, False)]
        if encoder.segments:
            groupings.append(_grouping(rows, encoder, row_filter, True))
        return cls(rows, encoder, row_filter, groupings)

    def accumulate(self, weighted: bool = True) -> list[CrossProducts]:
        # Without cells, the segments' summaries add up to the pooled one.
        derived = len(self.groupings) > 1 and not self.encoder.design.absorbed
        groupings = self.groupings[derived:]
        cross_products = self.rows.map_reduce(
            partial(_accumulate, self.encoder, self.row_filter, groupings, weighted), add_each
        )
        return [cross_products[0].pooled(), *cross_products] if derived else cross_products


def add_each(a: list[Any], b: list[Any]) -> list[Any]:
    return [x + y for x, y in zip(a, b, strict=True)]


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
        return Grouping(by_segment, groups, None, np.zeros(0, bool))
    if by_segment:
        cells = check(rows.map_reduce(cells_of, lambda a, b: check(np.union1d(a, b))))
    first = np.diff(cells // MAX_LEVELS, prepend=-1) > 0
    return Grouping(by_segment, groups, cells, first & design.has_reference(Term(((factor, 1),)), factor))


def _accumulate(
    encoder: Encoder, row_filter: RowFilter | None, groupings: list[Grouping], weighted: bool, batch: Batch
) -> list[CrossProducts]:
    encoded, chosen = encode(encoder, row_filter, batch)
    cross_products = []
    for grouping in groupings:
        sample = encoded.sample(chosen, grouping.by_segment)
        sample = sample if weighted else sample.unweighted()
        actual = sample.weighted(sample.take(encoded.inputs.actual))
        totals = sums_by(sample.group, grouping.groups, [np.ones_like(actual), actual])
        cross_products.append(
            CrossProducts(_gram(sample, grouping, encoder.design.formula.has_intercept), totals)
        )
    return cross_products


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
