"""The rows that choose a model, as plain arrays with one entry a row."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pipeline.formula.quantiles import Quantiles
from pipeline.formula.spline import knots
from pipeline.linalg.arrays import Floats, Ints, Mask

# A value is outlying when it lies beyond the outer knots by this many times the distance between them.
OUTLYING_WIDTHS = 1.0
# With many long-tailed inputs nearly every row has such a value, so only this share is set aside.
MAX_OUTLYING_SHARE = 0.02
# A number is skewed when its top lies this many times farther from its median than its bottom does.
SKEWED = 2.0


@dataclass(frozen=True, eq=False, kw_only=True)
class Input:
    """A number, or a category whose `values` are codes from 0.

    One that is `kept` is never dropped, and one that is `rigid` keeps its form. An `optional` one is not in
    the plain model. `lowest` is over the whole table, and says whether a logarithm is defined. A `label` is a
    number that names a thing, so that no curve in it makes sense.
    """

    column: str
    text: str  # as a formula spells it
    values: Floats
    categorical: bool = False
    kept: bool = False
    rigid: bool = False
    optional: bool = False
    label: bool = False
    lowest: float = -np.inf
    # Beyond these a value may be outlying. By default, they are the outer knots of `values`.
    bulk: tuple[float, float] | None = None

    @cached_property
    def distinct(self) -> Floats:
        return np.unique(self.values)

    @cached_property
    def codes(self) -> Ints:
        """Each row's place in `distinct`."""
        return np.searchsorted(self.distinct, self.values)

    def knots(self, interior: int) -> Floats:
        """Those that a spline would have, the two outer ones included."""
        return np.array(knots(self._quantiles, interior))

    @cached_property
    def _quantiles(self) -> Quantiles:
        return Quantiles.of(self.values)

    @cached_property
    def is_skewed(self) -> bool:
        low, middle, high = (self._quantiles.at(int(share * len(self.values))) for share in (0.01, 0.5, 0.99))
        return (
            not self.categorical and len(self.distinct) > 2 and bool(high - middle > SKEWED * (middle - low))
        )

    @cached_property
    def remoteness(self) -> Floats:
        if self.categorical:
            return np.zeros(len(self.values))
        return remoteness(self.values, self.bulk or outer_knots(self.values))


@dataclass(frozen=True, kw_only=True)
class Sample:
    """Most rows are `drawn` at random from the training rows. The rest hold the table's extreme values.

    `share` is the part of the table that was drawn, and `lowest` the whole table's lowest target. `given`
    has the columns, of shape (columns, rows), of the terms that are not a single input. `level` is that of
    an absorbed factor.
    """

    inputs: tuple[Input, ...]
    target: Floats
    weight: Floats
    drawn: Mask
    share: float
    lowest: float
    segment: Ints
    fewest_rows: float = np.inf  # of any segment that may get a fit of its own, sampled or not
    level: Ints | None = None
    given: Floats | None = None

    @cached_property
    def target_remoteness(self) -> Floats:
        return remoteness(self.target, outer_knots(self.target[self.drawn]))

    @cached_property
    def outlying(self) -> Mask:
        """The rows with a value far from all the others, which would decide any comparison alone."""
        farthest = np.max([self.target_remoteness, *(each.remoteness for each in self.inputs)], axis=0)
        limit = np.quantile(farthest[self.drawn], 1 - MAX_OUTLYING_SHARE, method="lower")
        return np.asarray(~self.drawn | (farthest > max(OUTLYING_WIDTHS, limit)))


def outer_knots(values: Floats) -> tuple[float, float]:
    """Where a spline of these values turns flat: they hold all but the few most extreme."""
    outer = knots(Quantiles.of(values), 0)
    return outer[0], outer[-1]


def remoteness(values: Floats, outer: tuple[float, float]) -> Floats:
    """How far each value lies beyond the outer knots, in units of the distance between them."""
    low, high = outer
    if low == high:
        return np.zeros(len(values))
    return np.asarray(np.abs(values - np.clip(values, low, high)) / (high - low))
