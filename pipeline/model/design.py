"""The columns that a formula's terms become, given the levels and the centres of its variables."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from itertools import product

import numpy as np

from pipeline.formula.binding import Formula
from pipeline.formula.terms import Term, Variable
from pipeline.linalg.arrays import Floats, Ints, Mask
from pipeline.linalg.matrix import Block, Matrix
from pipeline.model.levels import Levels
from pipeline.model.ranges import FittedRange


@dataclass(frozen=True)
class Span:
    """The columns of one term: one for each combination of its factors' `codes`, the first factor fastest.

    A `shifted` term is a product of powers of (variable - centre), which keeps digits that raw powers lose.
    """

    term: Term
    start: int
    codes: tuple[range, ...]
    shifted: bool

    @property
    def size(self) -> int:
        return math.prod(map(len, self.codes))

    @property
    def columns(self) -> slice:
        return slice(self.start, self.start + self.size)

    def combinations(self) -> Iterator[tuple[int, ...]]:
        return (codes[::-1] for codes in product(*self.codes[::-1]))


@dataclass(frozen=True)
class Design:
    """`absorbed` is a factor with too many levels to get columns: a fit holds its effects as cells.

    `ranges` has each numeric input, by its column. It is empty in a model that was stored in format 1.
    """

    formula: Formula
    levels: Mapping[Variable, Levels]
    centres: Mapping[Variable, float]
    target_centre: float
    absorbed: Variable | None
    ranges: Mapping[str, FittedRange] = field(default_factory=dict)

    @cached_property
    def spans(self) -> list[Span]:
        spans = []
        start = 0
        for term in self.formula.terms:
            codes = tuple(self._codes_with_columns(term, factor) for factor in term.factors)
            span = Span(term=term, start=start, codes=codes, shifted=self._can_shift(term))
            if span.size and self.absorbed not in term.factors:
                spans.append(span)
                start += span.size
        return spans

    @cached_property
    def width(self) -> int:
        return sum(span.size for span in self.spans)

    @cached_property
    def names(self) -> list[str]:
        return [
            span.term.column_name(
                {f: self.levels[f].labels[c] for f, c in zip(span.term.factors, codes, strict=True)}
            )
            for span in self.spans
            for codes in span.combinations()
        ]

    @property
    def has_constant(self) -> bool:
        """The indicators of all the levels of a factor add up to an intercept."""
        return any(not term.numbers for term in self.formula.terms)

    @cached_property
    def constant_columns(self) -> Mask:
        """Those that add up to a column of ones. There are none where the absorbed factor's cells do."""
        first = next((term for term in self.formula.terms if not term.numbers), None)
        return np.array([span.term == first for span in self.spans for _ in range(span.size)], bool)

    def has_reference(self, term: Term, factor: Variable) -> bool:
        """As in R, a factor loses its first level where an earlier term covers the rest of this one."""
        rest = term.without(factor)
        return any(earlier.covers(rest) for earlier in self.formula.terms[: self._order[term]])

    def shift(self, sign: int) -> Iterator[tuple[int, int, Fraction]]:
        """The entries off the diagonal of T, where design = raw columns @ T. With sign +1, of T's inverse.

        They are the binomial theorem's: (x - c)^p = sum over k of comb(p, k) (-c)^(p-k) x^k.
        """
        starts = {span.term: span.start for span in self.spans}
        for span in self.spans:
            for lower in span.term.lower() if span.shifted else ():
                entry = Fraction(1)
                for variable, power in span.term.powers:
                    kept = lower.numbers.get(variable, 0)
                    centre = Fraction(sign * self.centres[variable])
                    entry *= math.comb(power, kept) * centre ** (power - kept)
                if entry:
                    yield starts[lower], span.start, entry

    def matrix(
        self, numbers: Mapping[Variable, Floats], codes: Mapping[Variable, Ints], height: int
    ) -> Matrix:
        plain = [span for span in self.spans if not span.codes]
        dense = np.empty((len(plain), height))
        for row, span in zip(dense, plain, strict=True):
            values = self._product(span, numbers)
            row[:] = 1.0 if values is None else values
        blocks = [
            Block(
                start=span.start,
                size=span.size,
                index=_index(span, codes),
                value=self._product(span, numbers),
            )
            for span in self.spans
            if span.codes
        ]
        positions = np.array([span.start for span in plain], np.int64)
        return Matrix(
            width=self.width,
            positions=positions,
            dense=dense,
            blocks=blocks,
            group=np.zeros(height, np.int64),
        )

    @cached_property
    def _order(self) -> dict[Term, int]:
        return {term: position for position, term in enumerate(self.formula.terms)}

    def _codes_with_columns(self, term: Term, factor: Variable) -> range:
        first = 1 if self.has_reference(term, factor) else 0
        return range(first, len(self.levels[factor]))

    def _can_shift(self, term: Term) -> bool:
        """Shifting leaves the model the same only if all lower powers, the intercept too, come before."""
        place = self._order[term]
        return not term.factors and all(self._order.get(lower, place) < place for lower in term.lower())

    def _product(self, span: Span, numbers: Mapping[Variable, Floats]) -> Floats | None:
        total = None
        for variable, power in span.term.numbers.items():
            centre = self.centres[variable] if span.shifted else 0.0
            values = numbers[variable] - centre if centre else numbers[variable]
            for _ in range(power):
                total = values if total is None else total * values
        return total


def _index(span: Span, codes: Mapping[Variable, Ints]) -> Ints:
    """A reference level, and an unknown one's -1, look up a number that is past every column."""
    places, stride = [], 1
    for factor, kept in zip(span.term.factors, span.codes, strict=True):
        table = np.full(kept.stop + 1, span.size)
        table[kept.start : kept.stop] = np.arange(len(kept)) * stride
        places.append(table[codes[factor]])
        stride *= len(kept)
    return places[0] if len(places) == 1 else np.minimum(np.sum(places, axis=0), span.size)
