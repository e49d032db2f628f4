"""Restates a fit as R reports it: in terms of the raw columns, not those shifted towards their means.

Shifted columns = raw columns @ T, so a vector v of shifted coefficients is T v in raw ones. That holds for
the solution and for each column of the elimination's basis, so they are restated together, as `vectors`
of shape (groups, width, width + 1). The solution is the last.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pipeline.fitting.grouping import Grouping
from pipeline.fitting.moments import Moments
from pipeline.linalg.arrays import Floats, Ints, Mask, chunks
from pipeline.linalg.double import Double
from pipeline.linalg.eliminate import Elimination
from pipeline.model.design import Design
from pipeline.model.fit import Fit

# A column takes part in a dependency if it makes up this share of the dependent column's norm.
_TAKES_PART = 1e-6


@dataclass(frozen=True, kw_only=True)
class RawSolution:
    """Of each set of collinear columns one is not `reported`, and its coefficient is zero.

    G G' = (X'WX)⁻¹ over the reported columns, and a cell's offset is its mean row times G. Only robust
    standard errors need these two whole. They are large, so they are otherwise None.
    """

    estimates: Floats  # shape (groups, width)
    reported: Mask  # shape (groups, width)
    inverse_diagonal: Floats  # shape (groups, width): of G G'
    made_of: Mask  # shape (groups, width, width): [g, k, j] says that the dropped column j depends on k
    condition: Floats  # shape (groups,): the condition number of √W X; NaN with fixed effects
    cell_effects: Floats  # shape (cells,)
    cell_offset_squares: Floats  # shape (cells,): the squared norm of each offset
    inverse_root: Floats | None  # shape (groups, width, width): G
    cell_offsets: Floats | None  # shape (cells, width)


# A column, and the multiples of it that were taken from each vector: shape (groups, width + 1).
_Step = tuple[int, Floats]


def unshift(
    *,
    design: Design,
    grouping: Grouping,
    moments: Moments,
    fit: Fit,
    elimination: Elimination,
    coefficients: Double,
    raw_products: Floats,
    keep_roots: bool,
) -> RawSolution:
    vectors = _raw_vectors(design, elimination.basis, coefficients)
    made_of = _dependencies(vectors[:, :, :-1], fit.estimable, moments)
    reported, steps = _zero_unreported(vectors, design, grouping, moments, fit)
    scale = np.where(fit.estimable, 1 / np.sqrt(elimination.pivots[:, :-1]), 0.0)
    inverse_root = vectors[:, :, :-1] * scale[:, None, :]

    cell_count = len(grouping.reference)
    cell_effects, cell_offset_squares = np.empty((2, cell_count))
    cell_offsets = np.empty((cell_count, design.width)) if keep_roots else None
    for cells, cell_vectors in _cell_vectors(fit, grouping, steps):
        offsets = -cell_vectors[:, :-1] * scale[grouping.cell_group[cells]]
        cell_effects[cells] = cell_vectors[:, -1]
        cell_offset_squares[cells] = np.einsum("ij,ij->i", offsets, offsets)
        if cell_offsets is not None:
            cell_offsets[cells] = offsets

    condition = np.full(grouping.groups, np.nan)
    if not design.absorbed:
        defined = fit.solved & reported.any(axis=1)
        condition[defined] = _condition(raw_products[defined], inverse_root[defined], reported[defined])
    return RawSolution(
        # Adding zero turns -0.0 into 0.0.
        estimates=vectors[:, :, -1] + 0.0,
        reported=reported,
        inverse_diagonal=np.einsum("gij,gij->gi", inverse_root, inverse_root),
        made_of=made_of,
        condition=condition,
        cell_effects=cell_effects + 0.0,
        cell_offset_squares=cell_offset_squares,
        inverse_root=inverse_root if keep_roots else None,
        cell_offsets=cell_offsets,
    )


def _zero_unreported(
    vectors: Floats, design: Design, grouping: Grouping, moments: Moments, fit: Fit
) -> tuple[Mask, list[_Step]]:
    """Chooses the reported columns, and changes `vectors` in place so that the others' entries are zero."""
    reported = fit.estimable.copy()
    steps = []
    every_group = np.arange(grouping.groups)
    for column in np.flatnonzero((~fit.estimable[fit.solved]).any(axis=0)).tolist():
        dropped = fit.solved & ~fit.estimable[:, column]
        dependency = vectors[:, :, column]
        unreported = np.full(grouping.groups, column)
        if grouping.by_segment:
            unreported = _segment_reference(design, moments, column, dependency, reported)
        reported[dropped, column] = True
        reported[dropped, unreported[dropped]] = False
        # X @ dependency = 0, so any multiple of it may be taken from a vector without changing a
        # prediction. Take the one that makes the unreported column's entry zero.
        ratio = vectors[every_group, unreported] / dependency[every_group, unreported, None]
        multiple = np.where(dropped[:, None], ratio, 0.0)
        multiple[:, column] = 0.0
        if multiple.any():
            vectors -= dependency[:, :, None] * multiple[:, None, :]
            steps.append((column, multiple))
    return reported, steps


def _condition(products: Floats, inverse_root: Floats, reported: Mask) -> Floats:
    """The largest singular value of √W X over its smallest.

    The smallest is lost in rounding, so take one over the largest of G.
    """

    def norm(squared: Floats) -> Floats:
        return np.asarray(np.sqrt(np.linalg.eigvalsh(np.nan_to_num(squared)).max(axis=1, initial=0.0)))

    reported_products = products * reported[:, :, None] * reported[:, None, :]
    return norm(reported_products) * norm(inverse_root @ inverse_root.transpose(0, 2, 1))


def _raw_vectors(design: Design, basis: Double, coefficients: Double) -> Floats:
    """T @ [basis, coefficients], in double-double arithmetic, since the terms of a sum nearly cancel."""
    shifted = basis[:, :-1].copy()
    shifted[:, :, -1] = coefficients
    raw = shifted.copy()
    for row, column, entry in design.shift(-1):
        raw[:, row] += shifted[:, column] * Double.nearest(entry)
    if design.target_centre:
        # The response was shifted too, which only the intercept feels.
        raw[:, 0, -1] += Double.of(np.array(design.target_centre))
    return raw.hi


def _cell_vectors(fit: Fit, grouping: Grouping, steps: list[_Step]) -> Iterator[tuple[slice, Floats]]:
    """A fixed effect is one more coefficient, so each vector has an entry for it: shape (cells, width + 1).

    For a column v of the basis that is -mean(x)'v, over the cell's rows. Shifting does not change it.
    """
    effects = fit.fixed_effects
    if effects is None:
        return
    # The basis has ones on its diagonal, so this undoes the scaling of `inverse_root`.
    scale = 1 / np.diagonal(fit.inverse_root, axis1=1, axis2=2)
    for cells in chunks(*effects.offset.shape):
        group = grouping.cell_group[cells]
        vectors = np.column_stack([-effects.offset[cells] * scale[group], effects.effect[cells]])
        for column, multiple in steps:
            vectors -= vectors[:, column, None] * multiple[group]
        yield cells, vectors


def _dependencies(basis: Floats, estimable: Mask, moments: Moments) -> Mask:
    """`RawSolution.made_of`. A dropped column of the basis is a combination of columns that is zero."""
    raw_norms = np.sqrt(moments.raw_squares)
    size = np.where(moments.squares > 0, np.sqrt(moments.squares), raw_norms)
    takes_part = np.abs(basis) * raw_norms[:, :, None] > _TAKES_PART * size[:, None, :]
    return np.triu(takes_part, 1) & ~estimable[:, None, :]


def _segment_reference(
    design: Design, moments: Moments, column: int, dependency: Floats, reported: Mask
) -> Ints:
    """Which column to leave unreported in each segment, where the elimination dropped `column`.

    Usually that column itself. But where a segment lacks a factor's reference level, its other levels add
    up to the intercept, and the last is dropped. R would take the first of them as the reference instead.
    """
    itself = np.full(len(dependency), column)
    span = next(span for span in design.spans if span.start <= column < span.start + span.size)
    factors = span.term.factors
    if len(factors) != 1 or not design.has_reference(span.term, factors[0]):
        return itself
    present = moments.squares[:, span.columns] > 0
    levels_add_up = (np.isclose(dependency[:, span.columns], 1.0) | ~present).all(axis=1)
    first = span.start + present.argmax(axis=1)
    first_is_reported = reported[np.arange(len(first)), first]
    return np.where(levels_add_up & present[:, column - span.start] & first_is_reported, first, itself)
