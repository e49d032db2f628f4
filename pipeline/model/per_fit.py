"""A model has a pooled fit of all rows and, under `--by`, the fits of its segments."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class PerFit(Generic[T]):
    """One thing for the pooled fit, and one for the segments' fits together if there are any."""

    pooled: T
    segmented: T | None = None

    @property
    def own(self) -> T:
        """That of the fits which predict most rows: the segments', or else the pooled one."""
        return self.pooled if self.segmented is None else self.segmented

    @property
    def by_segment(self) -> "PerFit[bool]":
        """For `map`, to tell its function which of the two it is given."""
        return PerFit(False, None if self.segmented is None else True)

    def map(self, function: Callable[..., R], *others: "PerFit[Any]") -> "PerFit[R]":
        """`function` takes this one's item, then the matching item of each of `others`."""
        pooled = function(self.pooled, *(other.pooled for other in others))
        if self.segmented is None:
            return PerFit(pooled)
        return PerFit(pooled, function(self.segmented, *(other.segmented for other in others)))

    def __iter__(self) -> Iterator[T]:
        yield self.pooled
        if self.segmented is not None:
            yield self.segmented

    def __add__(self, other: "PerFit[T]") -> "PerFit[T]":
        return self.map(lambda ours, theirs: ours + theirs, other)
