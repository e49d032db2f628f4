"""How rows are divided among fits, and how many fits are made a few at a time, in bounded memory."""

from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

from pipeline.dataset.rows import Batch, Dataset
from pipeline.dataset.spool import Part
from pipeline.linalg.arrays import Floats, Ints, Mask, run_starts, sums_by
from pipeline.model.encoder import Segments
from pipeline.model.levels import MAX_LEVELS

T = TypeVar("T")

# About how many cross products are worked on at once. Each takes 16 bytes, in a dozen working copies.
PORTION_NUMBERS = 1 << 20


@dataclass(frozen=True, kw_only=True)
class Grouping:
    """How rows are divided among fits: all in one group, or in one for each segment.

    A cell is one level of the absorbed factor in one group.
    """

    by_segment: bool
    groups: int
    cells: Ints | None  # their sorted keys; see `cell_key`
    reference: Mask  # shape (cells,): whether each is its group's reference level

    @cached_property
    def cell_group(self) -> Ints:
        return np.zeros(0, np.int64) if self.cells is None else self.cells // MAX_LEVELS

    @property
    def fixed_effects(self) -> Floats:
        """How many each group has."""
        return self.sum_cells(~self.reference)

    def sum_cells(self, values: Floats | Mask) -> Floats:
        """From a value for each cell, the total for each group."""
        return sums_by(self.cell_group, self.groups, [values])[:, 0]


@dataclass(frozen=True, kw_only=True)
class Portion:
    """Some consecutive groups, with their rows. Its `grouping` numbers them from zero."""

    groups: slice
    grouping: Grouping
    rows: Dataset


def portions_of(rows: Dataset, segments: Segments, grouping: Grouping, width: int) -> list[Portion]:
    """Usually one. For more, the rows are dealt out in one pass."""
    numbers = width**2 + width * np.bincount(grouping.cell_group, minlength=grouping.groups)
    starts = run_starts((numbers.cumsum() - numbers) // PORTION_NUMBERS)
    ranges = [slice(first, stop) for first, stop in pairwise([*starts.tolist(), grouping.groups])]
    datasets = [rows]
    if len(ranges) > 1:
        dealt = zip(*rows.map(partial(_deal, rows.spool.folder, segments, starts)), strict=True)
        # One partition is kept even if it is empty, so that there is something to sum.
        datasets = [replace(rows, parts=[p for p in parts if p.height] or parts[:1]) for parts in dealt]
    if grouping.cells is not None and len(grouping.cells) * width > PORTION_NUMBERS:
        # A partition's sums have a row for each cell that it holds.
        datasets = [dataset.in_parts_of(PORTION_NUMBERS // width) for dataset in datasets]
    return [
        Portion(groups=groups, grouping=_within(grouping, groups), rows=dataset)
        for groups, dataset in zip(ranges, datasets, strict=True)
    ]


def extended(record: T, more: T) -> T:
    """`record` with the next portion's: each array grows along its first axis, the groups or the cells.

    Arrays grow in place where they can, since joining them at the end would take twice the memory. So
    nothing else may refer to those of `record`.
    """
    ours: Any = record
    if isinstance(ours, np.ndarray):
        theirs = np.asarray(more)
        length = len(ours)
        grown = np.require(ours, requirements=["OWNDATA", "C_CONTIGUOUS"])
        grown.resize((length + len(theirs), *ours.shape[1:]), refcheck=False)
        grown[length:] = theirs
        return cast(T, grown)
    if not is_dataclass(ours) or isinstance(ours, type):
        return record
    whole = {
        field.name: extended(getattr(ours, field.name), getattr(more, field.name)) for field in fields(ours)
    }
    return cast(T, replace(ours, **whole))


def _deal(folder: Path, segments: Segments, starts: Ints, batch: Batch) -> list[Part]:
    portion = np.searchsorted(starts, segments.of(batch), side="right") - 1
    whole = batch.whole
    return [Part.write(folder, whole.filter(portion == number)) for number in range(len(starts))]


def _within(grouping: Grouping, groups: slice) -> Grouping:
    own = slice(*np.searchsorted(grouping.cell_group, [groups.start, groups.stop]))
    return Grouping(
        by_segment=grouping.by_segment,
        groups=groups.stop - groups.start,
        cells=None if grouping.cells is None else grouping.cells[own] - groups.start * MAX_LEVELS,
        reference=grouping.reference[own],
    )
