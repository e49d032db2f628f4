"""The quantiles of a column, in bounded memory, whatever the order and the partitions of its rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from pipeline.linalg.arrays import Floats, Ints

# Up to this many distinct values, the quantiles are exact.
MAX_BINS = 1 << 14


@dataclass(frozen=True)
class Quantiles:
    """A histogram. Values that agree in all but their last `ignored_bits` share a bin.

    That number is the least that leaves at most MAX_BINS, and so depends only on the set of all values.
    """

    values: Floats  # the least of each bin, ascending
    counts: Ints
    ignored_bits: int

    @classmethod
    def of(cls, values: Floats) -> Self:
        """Of values that are not NaN."""
        # Adding zero turns -0.0 into 0.0, whose bits differ.
        ascending = np.sort(values + 0.0)
        return cls._binned(ascending, np.ones(len(ascending), np.int64), 0)

    def __add__(self, other: Self) -> Self:
        values = np.concatenate([self.values, other.values])
        counts = np.concatenate([self.counts, other.counts])
        order = np.argsort(values, kind="stable")
        return self._binned(values[order], counts[order], max(self.ignored_bits, other.ignored_bits))

    @property
    def rows(self) -> int:
        return int(self._cumulative[-1]) if len(self.counts) else 0

    def at(self, rank: int) -> float:
        """The value that has `rank` others before it. A rank past either end gives the value at that end."""
        place = int(np.searchsorted(self._cumulative, rank, side="right"))
        return float(self.values[min(place, len(self.values) - 1)])

    @cached_property
    def _cumulative(self) -> Ints:
        return np.cumsum(self.counts)

    @classmethod
    def _binned(cls, ascending: Floats, counts: Ints, ignored_bits: int) -> Self:
        if not len(ascending):
            return cls(ascending, counts, ignored_bits)
        bits = ascending.view(np.uint64)
        differences = bits[1:] ^ bits[:-1]
        if len(differences) >= MAX_BINS:
            # Only differences in a higher bit than this one's may start a bin.
            too_fine = np.partition(differences, -MAX_BINS)[-MAX_BINS]
            ignored_bits = max(ignored_bits, int(too_fine).bit_length())
        starts = np.flatnonzero(np.append(True, differences >> np.uint64(ignored_bits) > 0))
        return cls(ascending[starts], np.add.reduceat(counts, starts), ignored_bits)
