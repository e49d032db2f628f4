"""How certain the coefficients are: their variances, their variance inflation, and the test of them all.

G is `RawSolution.inverse_root`, with G G' = (X'WX)⁻¹, and M is `Meat.scores`. Arrays have the groups first.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pipeline.evaluate.covariance import Meat
from pipeline.fitting.solve import Solution
from pipeline.linalg.arrays import Floats, chunks, times_groups

# An eigenvalue below this share of the largest is rounding.
_ZERO_EIGENVALUE = 1e-13


@dataclass(frozen=True, kw_only=True)
class Inference:
    """`meat` is None for classic standard errors. A `penalised` fit has none at all."""

    solution: Solution
    meat: Meat | None
    clustered: bool
    penalised: bool

    @cached_property
    def df_resid(self) -> Floats:
        """The degrees of freedom of the t and F tests: n - k, or one less than the clusters."""
        if self.meat and self.clustered:
            return self.meat.clusters - 1
        return self.solution.fit.df_resid

    @cached_property
    def correction(self) -> Floats:
        """The small-sample factor for C clusters, C / (C - 1) · (n - 1) / (n - k). Zero for an exact fit.

        That is CR1's. With each row a cluster it is n / (n - k), which is HC1's.
        """
        fit = self.solution.fit
        clusters = self.meat.clusters if self.meat else fit.rows
        factor = clusters / (clusters - 1) * (fit.rows - 1) / fit.df_resid
        factor = np.where(fit.variance > 0, factor, 0.0)
        return np.where((clusters > 1) & (fit.df_resid > 0), factor, np.nan)

    @cached_property
    def inverse_diagonal(self) -> Floats:
        """The diagonal of (X'WX)⁻¹: shape (groups, width), NaN for a column that is not reported."""
        raw = self.solution.raw
        return np.where(raw.reported, raw.inverse_diagonal, np.nan)

    @cached_property
    def variance(self) -> Floats:
        """Of each coefficient: the diagonal of s² G G', or of correction · G M G'. Shape (groups, width)."""
        if self.penalised:
            return np.full_like(self.inverse_diagonal, np.nan)
        if self.meat is None:
            return self.inverse_diagonal * self.solution.fit.variance[:, None]
        root = self.solution.raw.inverse_root
        assert root is not None
        sandwich = np.empty_like(self.inverse_diagonal)
        for some in self._group_chunks():
            sandwich[some] = np.einsum("gij,gij->gi", root[some] @ self.meat.scores[some], root[some])
        return sandwich * self.correction[:, None]

    @cached_property
    def vif(self) -> Floats:
        """1 / (1 - R²) of each column on the others, which is its variation times (X'WX)⁻¹'s diagonal.

        The variation is about the mean only where the other columns hold a constant. Shape (groups, width).
        """
        moments, design = self.solution.moments, self.solution.design
        if self.penalised:
            return np.full_like(self.inverse_diagonal, np.nan)
        others_hold_constant = design.has_constant & ~design.constant_columns
        variation = np.where(others_hold_constant, moments.raw_variation, moments.squares)
        if design.formula.has_intercept:
            variation[:, 0] = np.nan
        return self.inverse_diagonal * variation

    @cached_property
    def cell_variance(self) -> Floats:
        """Of each fixed effect, mean(y) - mean(x)'b: shape (cells,).

        With h one over the cell's weight, and o its mean row times G:

            classic   s² (h + o'o)
            robust    correction · Σ (h t - o'z)² = correction · (h² Σt² - 2h o'Σtz + o'M o)

        The sums are over clusters: t is the cluster's Σw e within the cell, and z its score.
        """
        solution, meat = self.solution, self.meat
        group, offsets = solution.grouping.cell_group, solution.raw.cell_offsets
        if self.penalised:
            return np.full(len(group), np.nan)
        if meat is None:
            return self.cell_inverse_diagonal * solution.fit.variance[group]
        assert offsets is not None
        h = self._cell_leverage
        sandwich: Floats = h**2 * meat.cell_squares - 2 * h * np.einsum("ij,ij->i", offsets, meat.cell_scores)
        for some in chunks(*offsets.shape):
            through_slopes = times_groups(offsets[some], group[some], meat.scores)
            sandwich[some] += np.einsum("ij,ij->i", through_slopes, offsets[some])
        return sandwich * self.correction[group]

    @cached_property
    def cell_vif(self) -> Floats:
        """`vif`, for each fixed effect: shape (cells,)."""
        moments = self.solution.moments
        if self.penalised:
            return np.full_like(moments.cell_weight, np.nan)
        others_hold_constant = self.solution.design.constant_columns.any()
        variation = moments.cell_variation if others_hold_constant else moments.cell_weight
        return self.cell_inverse_diagonal * variation

    @cached_property
    def tested_terms(self) -> Floats:
        """How many coefficients the F test holds to zero: all but the constant."""
        return self.solution.rank - int(self.solution.design.has_constant)

    @cached_property
    def total_squares(self) -> Floats:
        """What R² measures the errors against: about the mean, or about zero where there is no constant."""
        moments = self.solution.moments
        total = moments.target_variation if self.solution.design.has_constant else moments.target_squares
        return np.where(total > 0, total, np.nan)

    @cached_property
    def f_statistic(self) -> Floats:
        """(total - SSE) / q / s² for q tested terms, or Wald's form under a robust covariance."""
        fit, terms = self.solution.fit, self.tested_terms
        if self.penalised:
            return np.full(len(terms), np.nan)
        if self.meat is None:
            explained = np.maximum(self.total_squares - fit.variance * fit.df_resid, 0)
            statistic = explained / terms / fit.variance
        else:
            wald = np.concatenate([self._wald(self.meat, some) for some in self._group_chunks()])
            statistic = wald / terms / self.correction
        return np.where(terms > 0, statistic, np.nan)

    def _wald(self, meat: Meat, groups: slice) -> Floats:
        """c' M⁺ c, where c = F⁻¹b are the coefficients in the coordinates of M, less the constant's part.

        NaN where M has too low a rank, and with fixed effects, whose whole covariance is never formed.
        """
        fit, design = self.solution.fit, self.solution.design
        root, covariance = fit.inverse_root[groups], meat.scores[groups]
        if fit.fixed_effects is not None:
            return np.full(len(root), np.nan)
        effects = np.linalg.solve(root, fit.coefficients[groups, :, None])
        if design.has_constant:
            constant = np.linalg.solve(root, (design.constant_columns & fit.estimable[groups])[:, :, None])
            constant /= np.linalg.norm(constant, axis=1, keepdims=True)
            without_constant = np.eye(design.width) - constant * constant.transpose(0, 2, 1)
            effects = without_constant @ effects
            covariance = without_constant @ covariance @ without_constant
        eigenvalues, eigenvectors = np.linalg.eigh(np.nan_to_num(covariance))
        nonzero = eigenvalues > _ZERO_EIGENVALUE * eigenvalues[:, -1:]
        along_each = (eigenvectors * effects).sum(axis=1)
        wald = np.where(nonzero, along_each**2 / eigenvalues, 0).sum(axis=1)
        return np.where(nonzero.sum(axis=1) == self.tested_terms[groups], wald, np.nan)

    def _group_chunks(self) -> Iterator[slice]:
        return chunks(self.solution.grouping.groups, self.solution.design.width**2)

    @property
    def _cell_leverage(self) -> Floats:
        cells = self.solution.fit.fixed_effects
        return np.zeros(0) if cells is None else cells.leverage

    @cached_property
    def cell_inverse_diagonal(self) -> Floats:
        """`inverse_diagonal`, for each fixed effect: shape (cells,)."""
        return np.asarray(self._cell_leverage + self.solution.raw.cell_offset_squares)
