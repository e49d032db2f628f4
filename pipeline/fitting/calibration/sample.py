"""Draws the rows that calibrate a model. Neither their order nor their partitions change which are drawn."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from pipeline.dataset import hashing
from pipeline.dataset.columns import Columns
from pipeline.dataset.rows import Batch, Dataset, RowFilter
from pipeline.dataset.spool import Part, detached
from pipeline.linalg.arrays import Ints
from pipeline.model.model import Model

SAMPLE_ROWS = 20_000
# A model of many columns gets fewer rows, down to `MIN_SAMPLE_ROWS`.
SAMPLE_CELLS = 1_000_000
MIN_SAMPLE_ROWS = 4_000


@dataclass(frozen=True, kw_only=True)
class _Distinct:
    """Distinct rows in the order of their hashes: where one of each is, and how many there are."""

    hashes: hashing.Hashes
    part: Ints
    place: Ints
    count: Ints


def draw_rows(rows: Dataset, model: Model, row_filter: RowFilter | None) -> Batch:
    """The distinct rows with the lowest hashes, in that order, each repeated by how often it occurs."""
    size = min(SAMPLE_ROWS, max(MIN_SAMPLE_ROWS, SAMPLE_CELLS // len(model.columns)))
    required = [model.encoder.design.formula.target.column]
    required += [name for name in model.encoder.design.ranges if name not in model.encoder.reader.fills]
    lowest = None
    for part, found in enumerate(rows.map(partial(_lowest, model.columns, required, row_filter, size))):
        found.part[:] = part
        lowest = found if lowest is None else _merged(lowest, found, size)
    assert lowest is not None

    places = [(part, lowest.place[lowest.part == number]) for number, part in enumerate(rows.parts)]
    frames = rows.spool.executor.each(partial(_rows_at, rows.columns, model.columns), places)
    # The frames come a partition at a time, and this is where each hash's row is among them.
    in_frames = np.argsort(np.argsort(lowest.part, kind="stable"))
    return Batch(model.columns, pl.concat(frames)[np.repeat(in_frames, _repeats(lowest, size))])


def _lowest(
    columns: Columns, required: list[str], row_filter: RowFilter | None, size: int, batch: Batch
) -> _Distinct:
    eligible = row_filter(batch) if row_filter else np.ones(batch.height, bool)
    for name in required:
        eligible = eligible & ~np.isnan(batch.number(name))
    places = np.flatnonzero(eligible)
    values = (
        pl.Series(batch.days(column.name))
        if column.is_numeric or column.date_format
        else batch.raw(column.name)
        for column in columns
    )
    hashes = hashing.quick(values)[places]
    if len(hashes) > size:
        # Sorting values is several times faster than sorting places, so first find the hashes to keep.
        ascending = np.sort(hashes)
        ends = np.flatnonzero(ascending[1:] != ascending[:-1])
        if len(ends) >= size:
            kept = np.flatnonzero(hashes <= ascending[ends[size - 1]])
            hashes, places = hashes[kept], places[kept]
    distinct, first, count = np.unique(hashes, return_index=True, return_counts=True)
    return _Distinct(hashes=distinct, part=np.zeros_like(first), place=places[first], count=count)


def _merged(a: _Distinct, b: _Distinct, size: int) -> _Distinct:
    hashes, first, which = np.unique(np.append(a.hashes, b.hashes), return_index=True, return_inverse=True)
    return _Distinct(
        hashes=hashes[:size],
        part=np.append(a.part, b.part)[first[:size]],
        place=np.append(a.place, b.place)[first[:size]],
        count=np.bincount(which, np.append(a.count, b.count))[:size].astype(np.int64),
    )


def _repeats(drawn: _Distinct, size: int) -> Ints:
    """In proportion to the counts, and about twice `size` in all at the most."""
    count = drawn.count.astype(np.float64)
    if len(count) == size:
        # A very common row is drawn no more often than a rare one, and by luck it must not swamp the rest.
        chance = float(drawn.hashes[-1]) / 2.0**64
        count = np.minimum(count, np.maximum(1 / chance, count * chance))
    count *= min(1.0, 2 * size / max(count.sum(), 1))
    rounds_up = hashing.mix(drawn.hashes) / 2.0**64 < count % 1
    return np.asarray(count.astype(np.int64) + rounds_up)


def _rows_at(columns: Columns, wanted: Columns, places: tuple[Part, Ints]) -> pl.DataFrame:
    part, rows = places
    names = [column.name for column in columns]
    return detached(part.read()[:, [names.index(column.name) for column in wanted]][rows])
