"""Double-double numbers: an unevaluated sum of two float64 arrays, good for about 32 digits.

Normal equations square the condition number. Twice the digits make up for that, and keep the
summary of the rows small and mergeable.
"""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Self

import numpy as np

from pipeline.linalg.arrays import Floats

_SPLITTER = 2.0**27 + 1


@dataclass(frozen=True)
class Double:
    hi: Floats
    lo: Floats

    @classmethod
    def of(cls, values: Floats) -> Self:
        return cls(values, np.zeros_like(values))

    @classmethod
    def zeros(cls, *shape: int) -> Self:
        return cls(np.zeros(shape), np.zeros(shape))

    @classmethod
    def nearest(cls, value: Fraction) -> Self:
        return cls(np.array(float(value)), np.array(float(value - Fraction(float(value)))))

    def __getitem__(self, index: Any) -> "Double":
        return Double(self.hi[index], self.lo[index])

    def __setitem__(self, index: Any, value: "Double") -> None:
        self.hi[index], self.lo[index] = value.hi, value.lo

    def copy(self) -> "Double":
        return Double(self.hi.copy(), self.lo.copy())

    def transpose(self, *axes: int) -> "Double":
        """A copy, laid out in the new order."""
        return Double(self.hi.transpose(axes).copy(), self.lo.transpose(axes).copy())

    def reshape(self, *shape: int) -> "Double":
        return Double(self.hi.reshape(shape), self.lo.reshape(shape))

    def scaled(self, exact: Any) -> "Double":
        """Times 0, 1 or a power of two."""
        return Double(self.hi * exact, self.lo * exact)

    def __add__(self, other: "Double") -> "Double":
        total = exact_sum(self.hi, other.hi)
        return _normalised(total.hi, total.lo + self.lo + other.lo)

    def __sub__(self, other: "Double") -> "Double":
        return self + other.scaled(-1.0)

    def __mul__(self, other: "Double") -> "Double":
        product = exact_product(self.hi, other.hi)
        return Double(product.hi, product.lo + (self.hi * other.lo + self.lo * other.hi))

    def __truediv__(self, other: "Double") -> "Double":
        first = self.hi / other.hi
        return _normalised(first, (self - other * Double.of(first)).hi / other.hi)

    def total(self) -> "Double":
        """The sum over the first axis, which is kept."""
        rest = self.copy()
        while half := len(rest.hi) // 2:
            rest[:half] += rest[-half:]
            rest = rest[:-half]
        return rest

    def sqrt(self) -> "Double":
        root = np.sqrt(self.hi)
        return _normalised(root, (self - exact_product(root, root)).hi / (2 * root))


def exact_sum(a: Floats, b: Floats) -> Double:
    """Knuth's two-sum."""
    total = a + b
    part = total - a
    return Double(total, (a - (total - part)) + (b - part))


def exact_product(a: Floats, b: Floats) -> Double:
    """Dekker's two-product."""
    product = a * b
    (a_hi, a_lo), (b_hi, b_lo) = _halves(a), _halves(b)
    return Double(product, a_hi * b_hi - product + a_hi * b_lo + a_lo * b_hi + a_lo * b_lo)


def _halves(values: Floats) -> tuple[Floats, Floats]:
    lifted = _SPLITTER * values
    hi = lifted - (lifted - values)
    return hi, values - hi


def _normalised(hi: Floats, lo: Floats) -> Double:
    total = hi + lo
    return Double(total, lo - (total - hi))
