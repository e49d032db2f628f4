"""The coefficients as R reports them: of the raw columns, with standard errors, tests and VIFs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from pipeline.dataset.columns import listed
from pipeline.evaluate.covariance import Meat
from pipeline.fitting.solve import Solution
from pipeline.formula.terms import Term
from pipeline.linalg.arrays import Floats, Ints, Mask, times_groups
from pipeline.linalg.distributions import t_quantile, t_tails
from pipeline.linalg.double import Double


@dataclass(frozen=True)
class _Raw:
    """A solution in terms of the unshifted columns, in which each unreported term's coefficient is zero."""

    estimates: Floats  # shape (groups, width)
    inverse_root: Floats  # shape (groups, width, width): G, with G G' the inverse of X'WX
    dependencies: Floats  # column j, if it was dropped, holds a combination of columns that is zero
    reported: Mask
    cell_effects: Floats
    cell_offsets: Floats


@dataclass(frozen=True)
class Inference:
    """`meat` is None for classic errors. A `penalised` fit has none at all."""

    solution: Solution
    meat: Meat | None
    clustered: bool
    penalised: bool

    @cached_property
    def df_resid(self) -> Floats:
        return self.meat.clusters - 1 if self.meat and self.clustered else self.solution.fit.df_resid

    @cached_property
    def correction(self) -> Floats:
        """HC1's and CR1's factor for small samples; zero for an exact fit."""
        fit = self.solution.fit
        clusters = self.meat.clusters if self.meat else fit.rows
        factor = clusters / (clusters - 1) * (fit.rows - 1) / fit.df_resid
        return np.where((clusters > 1) & (fit.df_resid > 0), factor * (fit.variance > 0), np.nan)

    @cached_property
    def inverse_diagonal(self) -> Floats:
        return np.where(self.raw.reported, (self.raw.inverse_root**2).sum(axis=2), np.nan)

    @cached_property
    def vif(self) -> Floats:
        """1 / (1 - R²) of each column on the others: about its mean only where those hold a constant."""
        moments, design = self.solution.moments, self.solution.moments.design
        if self.penalised:
            return np.full_like(self.inverse_diagonal, np.nan)
        centred = design.has_constant & ~design.constant_columns
        variation = np.where(centred, moments.raw_variation, moments.squares[:, :-1])
        variation[:, : design.formula.has_intercept] = np.nan
        return self.inverse_diagonal * variation

    @cached_property
    def raw(self) -> _Raw:
        solution, design = self.solution, self.solution.moments.design
        fit, shifted = solution.fit, solution.basis[:, :-1]
        basis = Double(shifted.hi.copy(), shifted.lo.copy())
        for row, column, entry in design.shift(-1):
            basis[:, row] += shifted[:, column] * Double.nearest(entry)
        if design.target_centre:
            basis[:, 0, -1] -= Double.of(np.array(design.target_centre))
        vectors, dependencies, reported = basis.hi, basis.hi.copy(), fit.estimable.copy()
        cells = fit.fixed_effects
        group = solution.moments.cell_group
        # A cell's effect moves with the dense coefficients, and so is treated as one more row of the basis.
        by_cell = np.zeros((0, design.width + 1))
        if cells is not None:
            scale = 1 / np.diagonal(fit.inverse_root, axis1=1, axis2=2)
            by_cell = np.column_stack([-cells.offset * scale[group], -cells.effect])
        for j in np.flatnonzero((~fit.estimable[fit.solved]).any(axis=0)).tolist():
            # Adding a multiple of a dependency changes no prediction, and so can zero the unreported term.
            pivot = self._unreported(j, vectors[:, :, j], reported)
            at = np.arange(len(pivot)), pivot
            dropped = ~fit.estimable[:, j] & fit.solved
            reported[dropped, j], reported[dropped, pivot[dropped]] = True, False
            multiple = np.where(dropped[:, None], vectors[at] / vectors[(*at, j)][:, None], 0.0)
            multiple[:, j] = 0.0
            if multiple.any():
                vectors -= vectors[:, :, j, None] * multiple[:, None, :]
                by_cell -= by_cell[:, j, None] * multiple[group]
        root = np.where(fit.estimable, 1 / np.sqrt(solution.pivots[:, :-1]), 0.0)
        return _Raw(
            0.0 - vectors[:, :, -1],
            vectors[:, :, :-1] * root[:, None, :],
            dependencies,
            reported,
            0.0 - by_cell[:, -1],
            -by_cell[:, :-1] * root[group],
        )

    def _unreported(self, j: int, dependency: Floats, reported: Mask) -> Ints:
        """Column j itself; but in a segment without a factor's first level, the first that it has."""
        moments = self.solution.moments
        pivot = np.full(len(dependency), j)
        span = next(span for span in moments.design.spans if span.start <= j < span.start + span.size)
        if len(span.codes) != 1 or not span.codes[0].start or not moments.grouping.by_segment:
            return pivot
        present = moments.squares[:, span.columns] > 0
        whole = (np.isclose(dependency[:, span.columns], 1.0) | ~present).all(axis=1) & present[
            :, j - span.start
        ]
        first = span.start + present.argmax(axis=1)
        return np.where(whole & reported[np.arange(len(first)), first], first, pivot)

    def table(self, segments: list[str]) -> pl.DataFrame:
        """In the order of the segments, and within each of the formula."""
        fit, design = self.solution.fit, self.solution.moments.design
        group, column = np.nonzero(np.broadcast_to(fit.solved[:, None], fit.estimable.shape))
        if self.meat:
            variance = ((self.raw.inverse_root @ self.meat.scores) * self.raw.inverse_root).sum(
                axis=2
            ) * self.correction[:, None]
        else:
            variance = self.inverse_diagonal * fit.variance[:, None]
        reported = self.raw.reported[group, column]
        estimates = np.where(reported, self.raw.estimates[group, column], np.nan)
        places = [design.formula.terms.index(span.term) for span in design.spans for _ in range(span.size)]
        table = self._rows(group, estimates, variance[group, column], self.vif[group, column]).with_columns(
            term=pl.Series(design.names, dtype=pl.String).gather(column),
            place=pl.Series(places, dtype=pl.Int64).gather(column),
            note=pl.repeat(None, len(group), dtype=pl.String, eager=True).scatter(
                np.flatnonzero(~reported),
                pl.Series(map(self._note, group[~reported], column[~reported]), dtype=pl.String),
            ),
        )
        if design.absorbed:
            table = pl.concat([table, self._cell_rows()], how="diagonal").sort(
                "group", "place", maintain_order=True
            )
        return table.with_columns(segment=pl.Series(segments).gather(table["group"])).drop("group", "place")

    def _cell_rows(self) -> pl.DataFrame:
        moments, fit, design = self.solution.moments, self.solution.fit, self.solution.moments.design
        cells, factor, offsets, group = (
            fit.fixed_effects,
            design.absorbed,
            self.raw.cell_offsets,
            moments.cell_group,
        )
        assert cells
        assert factor
        inverse = cells.leverage + (offsets**2).sum(axis=1)
        variance = inverse * fit.variance[group]
        if meat := self.meat:
            across = (
                times_groups(offsets, group, meat.scores) - 2 * cells.leverage[:, None] * meat.cell_scores
            )
            variance = (
                meat.cell_squares * cells.leverage**2 + (across * offsets).sum(axis=1)
            ) * self.correction[group]
        centred = design.constant_columns.any()
        variation = moments.cell_variation if centred else moments.cross_products.gram.cell_weight.hi
        vif = inverse * variation * (np.nan if self.penalised else 1)
        names = f"{factor.label}[" + pl.Series(design.levels[factor].labels).gather(cells.level) + "]"
        return (
            self._rows(group, self.raw.cell_effects, variance, vif)
            .with_columns(
                term=names, place=pl.lit(design.formula.terms.index(Term(((factor, 1),))), pl.Int64)
            )
            .filter(~moments.grouping.reference & fit.solved[group])
        )

    def _rows(self, group: Ints, estimate: Floats, variance: Floats, vif: Floats) -> pl.DataFrame:
        error = np.where(np.isnan(estimate) | self.penalised, np.nan, np.sqrt(np.maximum(variance, 0)))
        t = np.where(error > 0, estimate / error, np.nan)
        margin = t_quantile(self.df_resid)[group] * error
        return pl.DataFrame(
            {
                "group": group,
                "estimate": estimate,
                "std_error": error,
                "t_value": t,
                "p_value": t_tails(t, self.df_resid[group]),
                "estimate_low": estimate - margin,
                "estimate_high": estimate + margin,
                "vif": vif,
            },
            nan_to_null=True,
        )

    def _note(self, group: int, column: int) -> str:
        moments, fit = self.solution.moments, self.solution.fit
        design = moments.design
        if fit.estimable[group, column]:
            return "the reference level in this segment"
        if not self._norms[group, column]:
            return "zero in every fitted row"
        sizes = np.abs(self.raw.dependencies[group, :column, column]) * self._norms[group, :column]
        size = np.sqrt(moments.squares[group, column]) or self._norms[group, column]
        names = [design.names[k] for k in np.flatnonzero(sizes > 1e-6 * size)]
        if design.absorbed and self._varies_by_cell[group, column]:
            names.append(design.absorbed.label)
        return f"a linear combination of {listed(names, 8)}" if names else "zero in every fitted row"

    @cached_property
    def _norms(self) -> Floats:
        moments = self.solution.moments
        return np.sqrt(np.abs(np.diagonal(moments.unshifted(moments.products.hi), axis1=1, axis2=2)))

    @cached_property
    def _varies_by_cell(self) -> Mask:
        fit = self.solution.fit
        varies = np.zeros(fit.estimable.shape, bool)
        if fit.fixed_effects is not None:
            np.logical_or.at(varies, fit.fixed_effects.group, np.abs(fit.fixed_effects.offset) > 1)
        return varies
