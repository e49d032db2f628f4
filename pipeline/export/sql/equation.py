"""A model's prediction as one SQL expression: `Model.score`, with the coefficients written in."""

import math
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pipeline.export.sql.dialect import Dialect, double
from pipeline.export.sql.expressions import case, chain, lookup, lookup_codes
from pipeline.formula.terms import Variable
from pipeline.linalg.arrays import Floats
from pipeline.model.design import Span
from pipeline.model.fit import Fit
from pipeline.model.levels import MAX_LEVELS
from pipeline.model.model import Model

_LARGEST_EXPONENT = math.log(sys.float_info.max) - 1e-9
# Beside a threshold of 1, what a level adds below this is the residue of rounding.
_NEGLIGIBLE = 1e-9


@dataclass(frozen=True)
class Equation:
    """`columns` holds each variable: a number's value, or the number of a category's level."""

    dialect: Dialect
    model: Model
    columns: Mapping[Variable, str]

    def prediction(self, segment: str | None) -> str:
        """`segment` holds the number of the row's segment, or NULL where the pooled fit predicts it."""
        value = self._of(self.model.pooled, 0)
        fit = self.model.segmented
        branches = [(f"{column} IS NULL", "NULL") for column in self.columns.values()]
        if fit and segment:
            own = {group: self._of(fit, group) for group in np.flatnonzero(fit.solved).tolist()}
            branches.append((f"{segment} IS NOT NULL", lookup(segment, own)))
        return case(branches, value)

    def _of(self, fit: Fit, group: int) -> str:
        """The prediction of one group's fit."""
        design = self.model.encoder.design
        coefficients = fit.coefficients[group].copy()
        if design.target_centre:
            coefficients[0] += design.target_centre
        terms = list(self._terms(coefficients, 0.0))
        if fit.fixed_effects:
            # Without an ELSE: a level that this group lacks is not determined.
            terms.append(self._by_cell(fit, group, fit.fixed_effects.effect, None))
        value = _sum(terms)
        target = design.formula.target
        if target.is_log:
            smearing = float(fit.smearing[group])
            # MySQL answers an overflow with an error, where the stored prediction is NULL.
            limit = double(_LARGEST_EXPONENT - max(math.log(smearing), 0))
            value = f"{double(smearing)} * EXP(NULLIF({self.dialect.least.format(value, limit)}, {limit}))"
            if target.offset:
                value = f"{value} - {target.offset}"
        if self.model.floor is not None:
            value = self.dialect.greatest.format(value, double(self.model.floor))
        if self.model.encoder.nearest:
            return value
        return case(((f"ABS({stray}) > 1", "NULL") for stray in self._strays(fit, group)), value)

    def _strays(self, fit: Fit, group: int) -> Iterator[str]:
        """How far a row lies along each direction that the fitted rows say nothing about."""
        for dropped in np.flatnonzero(~fit.estimable[group]):
            terms = list(self._terms(fit.inverse_root[group, :, dropped], _NEGLIGIBLE))
            if fit.fixed_effects:
                terms.append("-" + self._by_cell(fit, group, fit.fixed_effects.offset[:, dropped], "0"))
            yield _sum(terms)

    def _terms(self, weights: Floats, negligible: float) -> Iterator[str]:
        for span, product in zip(self.model.encoder.design.spans, self._products, strict=True):
            least = 0.0 if product else negligible
            pairs = zip(span.combinations(), weights[span.columns].tolist(), strict=True)
            if table := {codes: double(weight) for codes, weight in pairs if abs(weight) > least}:
                yield lookup_codes([self.columns[f] for f in span.term.factors], table, "0") + product

    def _by_cell(self, fit: Fit, group: int, values: Floats, otherwise: str | None) -> str:
        absorbed = self.model.encoder.design.absorbed
        assert fit.fixed_effects
        assert absorbed
        own = slice(*np.searchsorted(fit.fixed_effects.keys, [group * MAX_LEVELS, (group + 1) * MAX_LEVELS]))
        pairs = zip((fit.fixed_effects.keys[own] % MAX_LEVELS).tolist(), values[own].tolist(), strict=True)
        table = {level: double(value) for level, value in pairs if not otherwise or abs(value) > _NEGLIGIBLE}
        return lookup(self.columns[absorbed], table, otherwise)

    @cached_property
    def _products(self) -> list[str]:
        return [
            "".join(f" * {number}" for number in self._numbers(s)) for s in self.model.encoder.design.spans
        ]

    def _numbers(self, span: Span) -> Iterator[str]:
        for variable, power in span.term.numbers.items():
            centre = self.model.encoder.design.centres[variable] if span.shifted else 0.0
            column = self.columns[variable]
            yield from [f"({column} - {self.dialect.constant(centre)})" if centre else column] * power


def _sum(terms: list[str]) -> str:
    return chain("\n+ ", terms).replace("+ -", "- ") or "0e0"
