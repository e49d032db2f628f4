"""Array types, and sums over groups of rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

WINDOW_ROWS = 4096
CHUNK_NUMBERS = 1 << 18


def sums_by(group: Ints, groups: int, values: Sequence[Floats | Mask]) -> Floats:
    """Shape (groups, len(values))."""
    if groups == 1:
        return np.array([[column.sum() for column in values]], dtype=np.float64)
    sums = np.empty((groups, len(values)))
    for total, column in zip(sums.T, values, strict=True):
        total[:] = np.bincount(group, column, groups)
    return sums


def order_by(group: Ints, groups: int) -> Ints:
    # numpy sorts 16-bit integers by radix, in linear time.
    return np.argsort(group.astype(np.uint16) if groups <= 1 << 16 else group, kind="stable")


def run_starts(group: Ints) -> Ints:
    """Where each run of equal values begins."""
    return np.flatnonzero(np.diff(group, prepend=group[:1] - 1))


@dataclass(frozen=True)
class Window:
    """A few thousand consecutive rows, which fit in the cache, and the run that each group has among them."""

    rows: slice
    groups: Ints
    starts: Ints
    runs: list[slice]


def windows(group: Ints, numbers_a_run: int) -> Iterator[Window]:
    """`group` is sorted. A window ends early where the work on its runs would take too many numbers."""
    most_runs = max(CHUNK_NUMBERS // max(numbers_a_run, 1), 1)
    first = 0
    while first < len(group):
        groups = group[first : first + WINDOW_ROWS]
        starts = np.zeros(1, np.int64) if groups[0] == groups[-1] else run_starts(groups)
        edges = [*starts.tolist(), len(groups)][: most_runs + 1]
        starts = starts[:most_runs]
        runs = list(map(slice, edges, edges[1:]))
        yield Window(rows=slice(first, first + edges[-1]), groups=groups[starts], starts=starts, runs=runs)
        first += edges[-1]


def chunks(rows: int, width: int) -> Iterator[slice]:
    """The rows of a large array, so few at a time that their working copies stay small."""
    step = max(CHUNK_NUMBERS // max(width, 1), 1)
    return (slice(first, first + step) for first in range(0, rows, step))


def outer_by_run(window: Window, values: Floats) -> Floats:
    """For `values` of shape (k, rows), each run's values @ values.T: shape (runs, k, k)."""
    products = np.empty((len(window.runs), len(values), len(values)))
    for product, run in zip(products, window.runs, strict=True):
        block = values[:, run]
        np.matmul(block, block.T, out=product)
    return products


def times_groups(vectors: Floats, group: Ints, matrices: Floats) -> Floats:
    """Each row of `vectors` times its group's matrix. `group` is sorted."""
    product = np.empty((len(vectors), matrices.shape[2]))
    for first, stop in pairwise([*run_starts(group).tolist(), len(group)]):
        np.matmul(vectors[first:stop], matrices[group[first]], out=product[first:stop])
    return product
