"""Draws rows into memory, and makes rows that have some of their inputs from others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np
import polars as pl

from pipeline.dataset import hashing
from pipeline.dataset.columns import Columns
from pipeline.dataset.dates import ISO
from pipeline.dataset.rows import DTYPES, Batch, Dataset, RowFilter, frame_of
from pipeline.dataset.spool import detached
from pipeline.linalg.arrays import Floats, Ints
from pipeline.model.encoder import Segments


@dataclass(frozen=True)
class _Drawn:
    """Rows in the order of their `rank`: the segment's code, plus a random number below 1."""

    frame: pl.DataFrame
    rank: Floats


def draw_rows(
    rows: Dataset,
    names: Sequence[str],
    *,
    key: Sequence[str],
    segments: Segments,
    quota: Ints,
    eligible: RowFilter | None = None,
) -> Batch:
    """These columns of up to `quota` random rows of each segment, sorted by segment.

    The last quota is for rows in no known segment. The same rows give the same sample, in any order.
    """

    def of_batch(batch: Batch) -> _Drawn:
        segment = segments.of(batch)
        wanted = quota[segment] > 0
        places = np.flatnonzero(wanted & eligible(batch) if eligible else wanted)
        hashes = hashing.quick(map(batch.raw, key or names))[places]
        # 32 bits leave room in a double for the segment.
        bits = (hashes if key else _told_apart(hashes)) >> np.uint64(32)
        rank: Floats = segment[places] + bits.astype(np.float64) / 2.0**32
        kept = _lowest(rank, quota)
        return _Drawn(detached(frame_of(batch.raw(name).gather(places[kept]) for name in names)), rank[kept])

    drawn = reduce(partial(_merged, quota), rows.map(of_batch))
    return Batch(Columns(rows.columns.owner, (rows.columns[name] for name in names)), drawn.frame)


def _told_apart(hashes: hashing.Hashes) -> hashing.Hashes:
    """Equal rows would all be drawn, or none. So each gets a hash of its own."""
    order = np.argsort(hashes)
    repeats = np.zeros(len(hashes), bool)
    repeats[order[1:]] = np.diff(hashes[order]) == 0
    place = np.empty(len(hashes), np.uint64)
    place[order] = np.arange(len(hashes))
    return np.where(repeats, hashing.mix(hashes + place), hashes)


def _lowest(rank: Floats, quota: Ints) -> Ints:
    """The places of each segment's lowest ranks, in order."""
    if len(quota) == 1 and len(rank) > quota[0]:
        lowest = np.argpartition(rank, quota[0])[: quota[0]]
        return lowest[np.argsort(rank[lowest])]
    order = np.argsort(rank)
    segment = np.floor(rank[order]).astype(np.int64)
    return order[np.arange(len(order)) - np.searchsorted(segment, segment) < quota[segment]]


def _merged(quota: Ints, first: _Drawn, second: _Drawn) -> _Drawn:
    rank = np.concatenate([first.rank, second.rank])
    kept = _lowest(rank, quota)
    return _Drawn(pl.concat([first.frame, second.frame])[kept], rank[kept])


def mixed(batch: Batch, rows: Ints, donors: Mapping[str, Ints] = {}) -> Batch:
    """The batch's `rows`, but with each column in `donors` taken from the rows that are listed for it."""
    # polars takes its own index type without a query plan, which would cost more than the rows do.
    own = pl.Series(rows, dtype=pl.UInt32)
    places = {name: pl.Series(others, dtype=pl.UInt32) for name, others in donors.items()}
    return Batch(batch.columns, frame_of(batch.raw(c.name)[places.get(c.name, own)] for c in batch.columns))


def stacked(names: Sequence[str], batches: Sequence[Batch]) -> Batch:
    """These columns of all the batches, one below the other. Where they differ in type, all are widened."""
    described, stacks = [], []
    for name in names:
        column = batches[0].columns[name]
        values = [batch.raw(name) for batch in batches]
        if any(batch.columns[name].date_format != column.date_format for batch in batches):
            column = replace(column, storage="text", date_format=ISO)
            values = [batch.date(name).cast(pl.String) for batch in batches]
        stack = pl.concat((each.to_frame("values") for each in values), how="vertical_relaxed").to_series()
        storage = next((word for word, dtype in DTYPES.items() if stack.dtype == dtype), column.storage)
        described.append(replace(column, storage=storage))
        stacks.append(stack)
    return Batch(Columns(batches[0].columns.owner, described), frame_of(stacks))


def evenly(count: int, most: int) -> Ints:
    """Up to `most` places among `count`: the middle of each of so many equal stretches."""
    taken = min(count, most)
    return ((np.arange(taken) + 0.5) * count / max(taken, 1)).astype(np.int64)
