"""A plan's rows as panels, a block of series at a time, so that memory does not grow with their number."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.dataset.rows import Batch, Dataset
from pipeline.dataset.spool import Part, Spool
from pipeline.forecast.inputs import KnownInputs
from pipeline.forecast.method.panel import Calendar, Panel
from pipeline.linalg.arrays import Floats, Ints
from pipeline.model.encoder import Segments
from pipeline.prepare.timeline import period_of

R = TypeVar("R")

# The series of a block share their seasons, effects and weights. A few hundred are enough for that.
BLOCK_SERIES = 1000
_LEAST_BLOCK_SERIES = 100
_BLOCK_CELLS = 400_000


@dataclass(frozen=True, kw_only=True)
class SeriesGrid:
    """Says which series and which period a row is of. Without --by there is one series."""

    segments: Segments
    time: str
    days: Ints

    @property
    def series(self) -> int:
        return max(len(self.segments), 1)

    def locate(self, batch: Batch) -> tuple[Ints, Ints]:
        """Each row's series and period, either of which is -1 where it is not known."""
        series = self.segments.of(batch) if self.segments.by else np.zeros(batch.height, np.int64)
        day = period_of(batch, self.time)
        period = np.minimum(np.searchsorted(self.days, day), len(self.days) - 1)
        return series, np.where(self.days[period] == day, period, -1)


@dataclass(frozen=True, kw_only=True)
class SeriesBlock:
    """The series from `first` on. Each piece is a part, and the run of its rows that is of this block."""

    first: int
    series: int
    calendar: Calendar
    inputs: int
    pieces: list[tuple[Part, slice]]

    @property
    def place(self) -> slice:
        """Of its series among all."""
        return slice(self.first, self.first + self.series)

    def read(self) -> Panel:
        values = np.full((1 + self.inputs, self.series, len(self.calendar.days)), np.nan)
        for part, rows in self.pieces:
            series, period, *columns = (column.to_numpy() for column in part.read()[rows])
            for cells, column in zip(values, columns, strict=True):
                # A second row for the same period, without a value, must not blank the first.
                known = ~np.isnan(column)
                cells[series[known] - self.first, period[known]] = column[known]
        return Panel(self.calendar, sales=values[0, :, : self.calendar.history], inputs=values[1:])


@dataclass(frozen=True)
class Blocks:
    blocks: list[SeriesBlock]
    spool: Spool

    @classmethod
    def of(
        cls, rows: Dataset, grid: SeriesGrid, calendar: Calendar, target: str, inputs: KnownInputs
    ) -> Self:
        cells = len(calendar.days) * (1 + len(inputs.columns) / 4)
        size = np.clip(_BLOCK_CELLS / cells, min(_LEAST_BLOCK_SERIES, BLOCK_SERIES), BLOCK_SERIES)
        count = int(np.ceil(grid.series / size))
        bounds = np.arange(count + 1) * grid.series // count
        parts = list(rows.map(partial(_in_series_order, rows.spool.folder, grid, target, inputs, bounds)))
        blocks = [
            SeriesBlock(
                first=first,
                series=end - first,
                calendar=calendar,
                inputs=len(inputs.columns),
                pieces=[(part, slice(at[i], at[i + 1])) for part, at in parts if at[i] < at[i + 1]],
            )
            for i, (first, end) in enumerate(pairwise(bounds.tolist()))
        ]
        return cls(blocks, rows.spool)

    def map(self, function: Callable[[Panel], R]) -> Iterator[R]:
        return self.map_each([function] * len(self.blocks))

    def map_each(self, functions: Sequence[Callable[[Panel], R]]) -> Iterator[R]:
        """With a function of its own for each block."""
        return self.spool.executor.map(_on_panel, list(zip(functions, self.blocks, strict=True)))


def gather(parts: list[Part], periods: int, series: Ints, period: Ints) -> Floats:
    """(columns, rows): the values at these places, or NaN where either is -1 or out of range.

    `parts` has one part for each block, with a row for each of its series and each of so many periods.
    """
    ends = np.cumsum([part.height for part in parts])
    cell = series * periods + period
    block = np.where(
        (series >= 0) & (period >= 0) & (period < periods), np.searchsorted(ends, cell, "right"), -1
    )
    values = np.full((parts[0].read().width, len(cell)), np.nan)
    for number in np.unique(block[block >= 0]):
        rows = np.flatnonzero(block == number)
        part = parts[number]
        values[:, rows] = [
            column.to_numpy()[cell[rows] - ends[number] + part.height] for column in part.read()
        ]
    return values


def _on_panel(task: tuple[Callable[[Panel], R], SeriesBlock]) -> R:
    function, block = task
    # NaN stands for a missing value throughout, so arithmetic on it is no news.
    with np.errstate(all="ignore"):
        return function(block.read())


def _in_series_order(
    folder: Path, grid: SeriesGrid, target: str, inputs: KnownInputs, bounds: Ints, batch: Batch
) -> tuple[Part, list[int]]:
    """The batch's places and values, and the row at which each block begins."""
    series, period = grid.locate(batch)
    rows = np.flatnonzero((series >= 0) & (period >= 0))
    rows = rows[np.argsort(series[rows], kind="stable")]
    columns: list[NDArray[Any]] = [
        series.astype(np.int32),
        period.astype(np.int32),
        batch.number(target),
        *inputs.encode(batch),
    ]
    frame = pl.DataFrame([pl.Series(str(i), column[rows]) for i, column in enumerate(columns)])
    return Part.write(folder, frame), np.searchsorted(series[rows], bounds).tolist()
