"""A fitted formula as a `Predictor`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Self

import numpy as np

from pipeline.dataset.rows import Batch
from pipeline.explanation.predictor import Gradient, InputSet, Linearised, Predictor, SparseSums
from pipeline.explanation.sandwich import Sandwich
from pipeline.formula.binding import Formula
from pipeline.formula.terms import Term
from pipeline.linalg.arrays import Floats, Ints, run_starts
from pipeline.linalg.distributions import t_quantile
from pipeline.model.encoder import EncodedBatch, Encoder
from pipeline.model.fit import Fit
from pipeline.model.model import Model
from pipeline.model.per_fit import PerFit

_FIT_NAMES = PerFit("pooled", "segmented")


@dataclass(frozen=True)
class RegressionPredictor(Predictor):
    """Without `sandwiches`, the coefficients have their classic covariance."""

    model: Model
    sandwiches: PerFit[Sandwich] | None = None
    why_no_interval: str | None = None

    @classmethod
    def of(cls, model: Model, sandwiches: PerFit[Sandwich] | None, *, robust: bool, penalised: bool) -> Self:
        """A run with `robust` errors has `sandwiches`, unless an older version made it."""
        if penalised:
            return cls(
                model, why_no_interval="There is no interval, since a --ridge fit has no standard errors."
            )
        if robust and not sandwiches:
            reason = "There is no interval, since an older version fitted this model. Run it again."
            return cls(model, why_no_interval=reason)
        return cls(model, sandwiches)

    @property
    def encoder(self) -> Encoder:
        return self.model.encoder

    @property
    def formula(self) -> Formula:
        return self.encoder.design.formula

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.roles.inputs

    @cached_property
    def input_sets(self) -> Sequence[InputSet]:
        return list(dict.fromkeys(map(_input_set, self.formula.terms)))

    @cached_property
    def ranges(self) -> Mapping[str, tuple[float, float]]:
        return {name: (fitted.low, fitted.high) for name, fitted in self.encoder.design.ranges.items()}

    @property
    def is_log(self) -> bool:
        return self.model.is_log

    def response(self, batch: Batch) -> Floats:
        encoded = self.encoder.encode(batch)
        response = self.model.centred(encoded) + self.encoder.design.target_centre
        return np.asarray(response + np.log(self.model.figures.smearing[self.model.fit_of(encoded)]))

    def offset(self, batch: Batch) -> Floats:
        return np.full(batch.height, float(self.model.target_offset))

    def term_values(self, batch: Batch) -> dict[InputSet, Floats]:
        """The response, but for a constant, split by the inputs that its terms read.

        Every row must have all of its inputs.
        """
        design, encoded = self.encoder.design, self.encoder.encode(batch)
        read_from = {span.start: _input_set(span.term) for span in design.spans}
        values: dict[InputSet, Floats] = defaultdict(lambda: np.zeros(batch.height))
        for fit, sample in self.model.samples(encoded, np.ones(batch.height, bool)):
            matrix, rows = sample.matrix, slice(None) if sample.rows is None else sample.rows
            if not len(sample.group):
                continue
            fits = sample.group if matrix.groups > 1 else 0
            for position, column in zip(matrix.positions.tolist(), matrix.dense, strict=True):
                values[read_from[position]][rows] += column * fit.coefficients[fits, position]
            for block in matrix.blocks:
                values[read_from[block.start]][rows] += block.pick(fit.coefficients, sample.group)
            if design.absorbed and fit.fixed_effects:
                values[frozenset([design.absorbed.column])][rows] += fit.fixed_effects.effect[
                    fit.cell(sample)
                ]
        return dict(values)

    def linearise(self, batch: Batch) -> Linearised:
        encoded = self.encoder.encode(batch)
        scores = self.model.score(encoded)
        slope = self.model.slope(scores.prediction.value)
        return Linearised(scores.prediction, scores.notes, partial(self._gradient, encoded, slope))

    def _gradient(self, encoded: EncodedBatch, slope: Floats, group: Ints, weight: Floats) -> Gradient:
        """With d = weight · d prediction / d response: the sums of d x and of d by fit, and of d by cell."""
        sums, groups = {}, int(group.max(initial=0)) + 1
        for name, (fit, sample) in zip(_FIT_NAMES, self.model.samples(encoded, weight > 0), strict=False):
            d, own_group = sample.take(slope * weight), sample.take(group)
            if not len(d):
                continue
            keys, pair = np.unique(sample.group * groups + own_group, return_inverse=True)
            by_column = replace(sample.matrix, group=pair, groups=len(keys)).transposed_dot(d)
            values = np.column_stack([by_column, np.bincount(pair, d)])
            sums[name] = SparseSums(keys // groups, keys % groups, values)
            if (cell := fit.cell(sample)) is not None:
                sums[f"{name} cells"] = SparseSums.of(cell, own_group, d[:, None])
        return Gradient(sums)

    def margin(self, gradient: Gradient, groups: int) -> Floats:
        """Fits are independent, so their variances v add, with Satterthwaite's df = (Σv)² / Σ(v² / df)."""
        if self.why_no_interval:
            return np.full(groups, np.nan)
        variance, spread = np.zeros(groups), np.zeros(groups)
        sandwiches: Sequence[Sandwich | None] = list(self.sandwiches or [None, None])
        for name, fit, sandwich in zip(_FIT_NAMES, self.model.fits, sandwiches, strict=False):
            if sums := gradient.sums.get(name):
                own = _variance(fit, sandwich, sums, gradient.sums.get(f"{name} cells"))
                if self.is_log:
                    own += sums.values[:, -1] ** 2 * _smearing_variance(fit)[sums.unit]
                df_resid = (sandwich or fit).df_resid[sums.unit]
                variance += np.bincount(sums.group, own, groups)
                spread += np.bincount(sums.group, own**2 / df_resid, groups)
        return np.where(variance == 0, 0.0, t_quantile(variance**2 / spread) * np.sqrt(variance))


def _input_set(term: Term) -> InputSet:
    return frozenset(variable.column for variable, _ in term.powers)


def _variance(fit: Fit, sandwich: Sandwich | None, sums: SparseSums, cells: SparseSums | None) -> Floats:
    """g' V g for each of `sums`' pairs of a fit and a group, in the coordinates z = F'g of `Fit`.

    With c the gradient by a cell's effect and h one over the cell's weight, z loses Σ c · offset, and
        classic:  s² (z'z + Σ c² h)
        sandwich: correction · (z' M z + 2 Σ c h cell_scores·z + Σ c² h² cell_squares)
    """
    z = _times_own(sums.values[:, :-1], sums.unit, fit.inverse_root)
    pair = cell = np.zeros(0, np.int64)
    c = h = np.zeros(0)
    if cells and fit.fixed_effects:
        groups = sums.group.max() + 1
        cell, c, h = cells.unit, cells.values[:, 0], fit.fixed_effects.leverage[cells.unit]
        fit_of_cell = fit.fixed_effects.group[cell]
        pair = np.searchsorted(sums.unit * groups + sums.group, fit_of_cell * groups + cells.group)
        np.subtract.at(z, pair, c[:, None] * fit.fixed_effects.offset[cell])
    z = np.where(fit.estimable[sums.unit], z, 0.0)
    if sandwich is None:
        return np.asarray(
            fit.variance[sums.unit] * ((z * z).sum(axis=1) + np.bincount(pair, c * c * h, len(z)))
        )
    of_columns = (_times_own(z, sums.unit, sandwich.scores) * z).sum(axis=1)
    across = (sandwich.cell_scores[cell] * z[pair]).sum(axis=1)
    of_cells = np.bincount(pair, c * h * (2 * across + c * h * sandwich.cell_squares[cell]), len(z))
    return np.asarray(sandwich.correction[sums.unit] * np.maximum(of_columns + of_cells, 0))


def _smearing_variance(fit: Fit) -> Floats:
    """The relative variance of the mean of exp(residual), for normal errors: (exp(s²) - 1 - s²) / n."""
    variance = fit.variance * fit.rows / fit.weight
    return np.asarray((np.expm1(variance) - variance) / fit.rows)


def _times_own(vectors: Floats, unit: Ints, matrices: Floats) -> Floats:
    """Each vector times its unit's matrix. `unit` is sorted, and may name few of many matrices."""
    edges = [*run_starts(unit).tolist(), len(unit)]
    return np.concatenate([vectors[start:end] @ matrices[unit[start]] for start, end in pairwise(edges)])
