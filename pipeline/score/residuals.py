"""The sums over a fit's residuals that its diagnostics are computed from."""

from dataclasses import dataclass

import numpy as np

from pipeline.linalg.arrays import Floats, sums_by
from pipeline.model.encoder import RegressionData
from pipeline.model.fit import Fit
from pipeline.model.per_fit import PerFit

# The columns of an assessment's parts that hold each fit's standardised residuals.
RESIDUALS = PerFit("pooled_residual", "segment_residual")


def standardised(fit: Fit, sample: RegressionData, fitted: Floats) -> Floats:
    """r = e √w / s: each row's residual, weighted and in units of its group's standard error."""
    root_weight = 1 if sample.weight is None else np.sqrt(sample.weight)
    return np.asarray((sample.response - fitted) * (root_weight / np.sqrt(fit.variance)[sample.group]))


@dataclass(frozen=True, kw_only=True)
class Residuals:
    """Sums over the standardised residuals r."""

    powers: Floats  # shape (groups, 4): of r, r², r³ and r⁴
    spread: Floats  # shape (groups, width): X'(r² - 1)
    cell_spread: Floats  # of r² - 1, in each cell of the absorbed factor

    @classmethod
    def of(cls, fit: Fit, sample: RegressionData, r: Floats) -> "Residuals":
        squares = r * r
        excess = squares - 1
        cell_spread = np.zeros(0)
        if fit.fixed_effects is not None and (cell := fit.cell(sample)) is not None:
            cell_spread = np.bincount(cell, excess, len(fit.fixed_effects.keys)).astype(np.float64)
        return cls(
            powers=sums_by(sample.group, len(fit.solved), [r, squares, squares * r, squares * squares]),
            spread=sample.matrix.transposed_dot(excess),
            cell_spread=cell_spread,
        )

    def __add__(self, other: "Residuals") -> "Residuals":
        return Residuals(
            powers=self.powers + other.powers,
            spread=self.spread + other.spread,
            cell_spread=self.cell_spread + other.cell_spread,
        )
