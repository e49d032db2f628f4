"""`--search`: adds the squares and pairwise interactions that clearly cut the leave-one-out error.

It works in plain float64 on a sample of the training rows, since it only chooses terms.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np
import polars as pl

from pipeline.dataset.columns import Columns
from pipeline.dataset.rows import Batch, Dataset, RowFilter
from pipeline.dataset.spool import Part, detached
from pipeline.fitting.accumulate import encode
from pipeline.fitting.learn_design import MAX_WIDTH, TooFewRows, learn_encoder
from pipeline.fitting.seasons import seasonal_formula
from pipeline.formula.syntax import quoted
from pipeline.formula.terms import Term, Variable
from pipeline.linalg.arrays import Floats, Ints
from pipeline.linalg.distributions import f_tail
from pipeline.model.encoder import Encoder, cell_key
from pipeline.prepare.plan import Plan
from pipeline.prepare.split import draw

SAMPLE_ROWS = 20_000
MAX_ADDED = 20
MAX_VARIABLES = 100
_WIDEST_TERM = 200
# A term must cut the mean squared error by this share, with a chance of luck this small over all candidates.
_CUT, _LUCK = 0.01, 0.001
_TRIED = 5

_Pair = tuple[Variable, Variable]


def choose_terms(plan: Plan) -> Plan:
    """Choose the terms that are left to choose, on the training rows alone."""
    if not plan.spec.formula:
        plan = replace(plan, spec=replace(plan.spec, formula=seasonal_formula(plan)))
    if not plan.search or not plan.split:
        return plan
    added, share, identity = list[str](), SAMPLE_ROWS / plan.rows.height, plan.identity
    # The fit and the test each say what too few rows mean for them.
    with suppress(TooFewRows):
        encoder = learn_encoder(plan.rows, plan.spec, plan.segments, plan.split.train)
        added = _search(plan.rows, encoder, plan.split.train, lambda batch: draw(batch, identity) > 1 - share)
    formula = " + ".join([plan.spec.formula, *added])
    return plan.with_choice(formula, f"The search added {', '.join(added) or 'nothing'}.")


def _search(rows: Dataset, encoder: Encoder, row_filter: RowFilter, sampled: RowFilter) -> list[str]:
    """The terms to add, as formula text. `sampled` picks a sample of about `SAMPLE_ROWS`."""
    names = [column.name for column in rows.columns]

    def sample_of(batch: Batch) -> pl.DataFrame:
        return detached(batch.frame(names).filter(encode(encoder, row_filter, batch)[1] & sampled(batch)))

    frame = pl.concat(rows.map(sample_of)).head(2 * SAMPLE_ROWS)
    if frame.is_empty():
        return []
    sample = _SearchSample(encoder, Batch(rows.columns, Part.write(rows.spool.folder, frame)))
    state = _State.empty(sample).including(sample.design)
    floor = 1e-20 * float(sample.response @ sample.response)
    candidates = {pair: _Candidate(sample.columns(pair), state.basis) for pair in sample.pairs()}
    added, width = list[str](), encoder.design.width
    while candidates and len(added) < MAX_ADDED and state.squared_error > floor:
        chances = {p: c.chance(sample.columns(p), state) for p, c in candidates.items()}
        likely = sorted(
            (p for p in chances if chances[p][0] * len(candidates) < _LUCK), key=chances.__getitem__
        )
        trials = {
            p: state.including(sample.columns(p))
            for p in likely[:_TRIED]
            if width + sample.size(p) <= MAX_WIDTH
        }
        cuts = {pair: trial.cut_from(state) for pair, trial in trials.items()}
        best = max(cuts, key=cuts.__getitem__, default=None)
        if best is None or cuts[best] < _CUT:
            break
        del candidates[best]
        for pair, candidate in candidates.items():
            candidate.remove(sample.columns(pair), trials[best].basis[:, state.basis.shape[1] :])
        state, width = trials[best], width + sample.size(best)
        added.append(
            f"poly({best[0].text}, 2)"
            if best[0] == best[1]
            else " * ".join(_spelled(v, rows.columns) for v in best)
        )
    return added


def _spelled(variable: Variable, columns: Columns) -> str:
    column = columns[variable.column]
    return quoted(column.name) if variable.function == "C" and column.kind == "text" else variable.text


class _SearchSample:
    """Weighted, and less the means of each segment and absorbed level."""

    def __init__(self, encoder: Encoder, batch: Batch) -> None:
        design, encoded = encoder.design, encoder.encode(batch)
        rows = encoded.sample(np.ones(batch.height, bool), False)
        cells = cell_key(np.maximum(encoded.segment, 0), rows.group if rows.level is None else rows.level)
        self._cell: Ints = np.unique(cells, return_inverse=True)[1]
        weight = rows.weighted(np.ones(batch.height))
        self._root, self._demean = np.sqrt(weight), design.has_constant
        self.leverage = self._demean * weight / np.bincount(self._cell, weight)[self._cell]
        self._terms = set(design.formula.terms)
        mains = [
            v for v in design.formula.variables if Term(((v, 1),)) in self._terms and v != design.absorbed
        ]
        self._variables = sorted(mains, key=lambda variable: variable.categorical)[:MAX_VARIABLES]
        self._sizes = {v: len(design.levels[v]) if v.categorical else 1 for v in mains}
        self._codes = {v: design.levels[v].encode(values) for v, values in encoded.inputs.categories.items()}
        self._numbers = {v: x - x.mean() * self._demean for v, x in encoded.inputs.numbers.items()}
        self.design = self._within(rows.matrix.toarray())
        self.response = self._within(rows.response[:, None])[:, 0]

    def pairs(self) -> list[_Pair]:
        present = [term.powers for term in self._terms]
        return [
            (a, b)
            for a, b in combinations_with_replacement(self._variables, 2)
            if not (a == b and a.categorical) and self.size((a, b)) <= _WIDEST_TERM
            if not any(
                powers in present
                for powers in (((a, 1), (b, 1)), ((b, 1), (a, 1)), ((a, 2),) * (a == b))
                if powers
            )
        ]

    def size(self, pair: _Pair) -> int:
        return self._sizes[pair[0]] * self._sizes[pair[1]]

    def columns(self, pair: _Pair) -> Floats:
        index, value = np.zeros_like(self._cell), np.ones(len(self._cell))
        for variable in pair:
            if variable.categorical:
                index = index * self._sizes[variable] + self._codes[variable]
            else:
                value = value * self._numbers[variable]
        columns = np.zeros((self.size(pair), len(index))).T
        columns[np.arange(len(index)), index] = value
        return self._within(columns)

    def _within(self, columns: Floats) -> Floats:
        result = np.array(columns, order="F")
        for column in result.T:
            size = np.abs(column).max()
            if self._demean:
                column -= np.bincount(self._cell, column * self.leverage)[self._cell]
            # What is left of a constant is rounding.
            column *= self._root * (np.abs(column).max() > 1e-12 * size)
        return result


def _whitening(products: Floats, squares: Floats) -> Floats:
    """W such that columns @ W is orthonormal, without the directions that are tiny beside `squares`."""
    scale = np.divide(1, np.sqrt(squares), out=np.zeros_like(squares), where=squares > 0)
    values, vectors = np.linalg.eigh(products * scale * scale[:, None])
    real = values > 1e-10
    return np.asarray(scale[:, None] * vectors[:, real] / np.sqrt(values[real]))


@dataclass(frozen=True)
class _State:
    basis: Floats  # orthonormal columns
    residual: Floats
    leverage: Floats

    @staticmethod
    def empty(sample: _SearchSample) -> "_State":
        return _State(np.zeros((len(sample.response), 0)), sample.response, sample.leverage)

    @property
    def squared_error(self) -> float:
        return float(self.residual @ self.residual)

    def including(self, columns: Floats) -> "_State":
        # Twice, since once leaves them orthogonal only to half the digits.
        for _ in range(2):
            squares = (columns**2).sum(axis=0)
            columns = columns - self.basis @ (self.basis.T @ columns)
            columns = columns @ _whitening(columns.T @ columns, squares)
        residual = self.residual - columns @ (columns.T @ self.residual)
        return _State(np.hstack([self.basis, columns]), residual, self.leverage + (columns**2).sum(axis=1))

    def cut_from(self, before: "_State") -> float:
        """The share of the leave-one-out error that has gone; none if a few rows account for it."""
        rows = self.leverage < 1 - 1e-6
        old, new = ((state.residual[rows] / (1 - state.leverage[rows])) ** 2 for state in (before, self))
        gain = old - new
        return (
            float(gain.sum() / old.sum())
            if rows.any() and gain.sum() > gain.std() * len(gain) ** 0.5
            else 0.0
        )


class _Candidate:
    """Keeps the cross products of a term's columns beyond what the model already spans."""

    def __init__(self, columns: Floats, basis: Floats) -> None:
        self._products = columns.T @ columns
        self._squares = np.diag(self._products).copy()
        self.remove(columns, basis)

    def remove(self, columns: Floats, basis: Floats) -> None:
        along = basis.T @ columns
        self._products -= along.T @ along

    def chance(self, columns: Floats, state: _State) -> tuple[float, float]:
        """The p-value of the term's F test; then, since many are zero, the error that it leaves."""
        effects = state.residual @ columns @ _whitening(self._products, self._squares)
        gain, df_resid = float(effects @ effects), len(state.residual) - state.leverage.sum() - len(effects)
        if not len(effects) or df_resid < 1:
            return 1.0, state.squared_error
        left = max(state.squared_error - gain, 1e-300)
        return float(
            f_tail(np.array(gain / len(effects) / left * df_resid), np.array(len(effects)), df_resid)
        ), left
