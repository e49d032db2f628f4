"""The solved equations of one or many groups of rows, and what they say about any row."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pipeline.linalg.arrays import Floats, Ints, Mask, Window
from pipeline.model.encoder import RegressionData
from pipeline.model.levels import MAX_LEVELS


@dataclass(frozen=True)
class FixedEffects:
    """The levels of the absorbed factor that each group has. A group's reference level is all zeros."""

    keys: Ints  # sorted; see `cell_key`
    effect: Floats
    leverage: Floats  # one over the cell's weight
    offset: Floats  # shape (cells, width): the cell's mean row, times `inverse_root`

    @property
    def group(self) -> Ints:
        return self.keys // MAX_LEVELS

    @property
    def level(self) -> Ints:
        return self.keys % MAX_LEVELS


def find_cells(keys: Ints, wanted: Ints) -> Ints:
    """Each wanted key's position in `keys`, or -1."""
    if keys[-1] == len(keys) - 1:
        return np.where(wanted < len(keys), wanted, -1)
    places = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return np.where(keys[places] == wanted, places, -1)


@dataclass(frozen=True)
class Fit:
    """Each array has the groups first. Coefficients are those of the design's shifted columns.

    The `estimable` columns of `inverse_root` make F, with F F' the inverse of X'WX. Each other column is a
    direction that the fitted rows say nothing about, scaled so that a row is undetermined if its product
    exceeds 1.
    """

    solved: Mask  # false for a group with too few rows
    coefficients: Floats  # shape (groups, width)
    inverse_root: Floats  # shape (groups, width, width)
    estimable: Mask  # shape (groups, width)
    rows: Floats
    weight: Floats
    mean: Floats  # of the target itself: the baseline
    df_resid: Floats  # the residual degrees of freedom
    variance: Floats  # of a residual of weight 1
    smearing: Floats  # Duan's factor for a log target, else 1
    fixed_effects: FixedEffects | None

    def cell(self, sample: RegressionData) -> Ints | None:
        keys = sample.cell_keys
        return (
            None if self.fixed_effects is None or keys is None else find_cells(self.fixed_effects.keys, keys)
        )

    def predict(self, sample: RegressionData) -> Floats:
        """On the scale of the sample's response."""
        values, cell = sample.matrix.dot(self.coefficients), self.cell(sample)
        return values if self.fixed_effects is None else values + self.fixed_effects.effect[cell]

    def coordinates(self, sample: RegressionData) -> Iterator[tuple[Window, Floats]]:
        """The rows, less their cell's mean, times `inverse_root`."""
        cell = self.cell(sample)
        for window, values in sample.matrix.project(self.inverse_root):
            if self.fixed_effects is not None and cell is not None:
                values -= self.fixed_effects.offset[cell[window.rows]]
            yield window, values

    def leverage(self, sample: RegressionData) -> tuple[Floats, Mask]:
        """x'(X'WX)^-1 x for each row, and whether the fit determines the row."""
        leverage, known = np.empty(len(sample.group)), np.ones(len(sample.group), bool)
        dropped = np.flatnonzero(~self.estimable[self.solved].all(axis=0))
        for window, values in self.coordinates(sample):
            if len(dropped):
                doubtful, kept = values[:, dropped], self.estimable[sample.group[window.rows, None], dropped]
                known[window.rows] = (kept | (np.abs(doubtful) <= 1)).all(axis=1)
                values[:, dropped] = np.where(kept, doubtful, 0.0)
            leverage[window.rows] = np.einsum("ij,ij->i", values, values)
        if self.fixed_effects is not None and (cell := self.cell(sample)) is not None:
            leverage += self.fixed_effects.leverage[cell]
            known &= cell >= 0
        return leverage, known
