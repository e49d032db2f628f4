"""`spline(x, N)`: a line that bends at N knots, and is flat beyond two outer ones."""

import math
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from pipeline.formula.quantiles import Quantiles
from pipeline.formula.term_function import Count, Evidence, NumberFunction, SqlDialect, State, TermFunction
from pipeline.linalg.arrays import Floats

DEFAULT_BENDS = 4
MAX_BENDS = 50
# The share of the rows beyond each outer knot. It is at least one row, so one wild value has no leverage.
OUTER_SHARE = 0.005
_LABEL_DIGITS = 4


def knots(quantiles: Quantiles, bends: int) -> list[float]:
    """The outer knots and, between them, those at the quantiles 1 / (bends + 1), 2 / (bends + 1) and so on.

    Each is one of the values. Knots that coincide count once.
    """
    rows = quantiles.rows
    beyond = min(max(1, int(OUTER_SHARE * rows)), (rows - 1) // 2)
    low = quantiles.at(beyond)
    high = quantiles.at(rows - 1 - beyond)
    if low == high:
        # Nearly all rows have one value, so the few others are all that there is to learn from.
        low = quantiles.at(0)
        high = quantiles.at(rows - 1)
    inner = (quantiles.at(place * rows // (bends + 1)) for place in range(1, bends + 1))
    return sorted({low, high, *(knot for knot in inner if low < knot < high)})


class Spline(NumberFunction):
    name = "spline"
    count = Count("a number of bends", MAX_BENDS)
    learns = True
    defined_everywhere = True

    def apply(self, x: Floats) -> Floats:
        return x

    def learn(self, evidence: Evidence) -> State:
        bends = DEFAULT_BENDS if evidence.count is None else evidence.count
        return {"knots": knots(evidence.quantiles, bends)}

    def parts(self, state: State) -> list[TermFunction]:
        edges = tuple(map(float, state["knots"]))
        if len(edges) == 1:
            # A constant still makes a column, so that the fit says why it has no coefficient.
            edges += edges
        return [Stretch(low, high, edges) for low, high in pairwise(edges)]


@dataclass(frozen=True)
class Stretch(NumberFunction):
    """How much of the way from one knot to the next x has gone. Its coefficient is the slope there.

    min(max(x, low), high) - low
    """

    low: float
    high: float
    spline_knots: tuple[float, ...] = field(compare=False)

    name = "spline"
    defined_everywhere = True

    def label(self, column: str) -> str:
        return f"spline({column})[{self._short(self.low)} to {self._short(self.high)}]"

    def key(self, column: str) -> str:
        return f"spline({column})[{self.low!r} to {self.high!r}]"

    def apply(self, x: Floats) -> Floats:
        values: Floats = np.clip(x, self.low, self.high)
        values -= self.low
        return values

    def is_implied_by(self, other: TermFunction) -> bool:
        """The stretches of a finer spline add up to this one."""
        if not isinstance(other, Stretch):
            return other.spans_any_curve
        is_inside = self.low <= other.low and other.high <= self.high
        return is_inside and self.low in other.spline_knots and self.high in other.spline_knots

    def sql(self, x: str, dialect: SqlDialect) -> str:
        return f"{dialect.clip(x, self.low, self.high)} - ({dialect.number(self.low)})"

    def spreadsheet(self, x: str) -> str:
        return f"(MIN(MAX({x},{self.low!r}),{self.high!r})-({self.low!r}))"

    def _short(self, knot: float) -> str:
        """With few digits, but enough to tell the two ends apart."""
        digits = _LABEL_DIGITS
        if knot and self.high > self.low:
            digits = max(digits, math.ceil(math.log10(abs(knot)) - math.log10(self.high - self.low)) + 2)
        rounded = float(f"{knot:.{digits}g}")
        return repr(rounded).removesuffix(".0")
