"""Finds repeated values among any number of rows, by sorting their hashes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl

from pipeline.dataset.hashing import Hashes, quick
from pipeline.dataset.rows import Batch, Dataset, frame_of
from pipeline.dataset.sorting import sort
from pipeline.dataset.spool import Part

# More than chance collisions of 64-bit hashes come to, even among billions of rows.
_SUSPECTS = 100
# More hashes than this are sorted in the spool.
IN_MEMORY = 1 << 22


def repeated_hashes(rows: Dataset, hashes: Callable[[Batch], Hashes]) -> Hashes:
    """Some of those that occur twice."""
    # Most columns that are no key show it at once.
    first = _repeats(np.sort(hashes(rows.first())))
    if len(first) > 1 or len(rows.parts) == 1:
        return first
    if rows.height <= IN_MEMORY and not rows.spool.executor.remote:
        return _repeats(np.sort(np.concatenate(list(rows.map(hashes)))))

    def repeats_in(part: Part) -> Hashes:
        return _repeats(part.read().to_series().to_numpy())

    parts = rows.derive(lambda batch: pl.DataFrame({"hash": np.sort(hashes(batch))}))
    found = rows.spool.executor.each(repeats_in, sort(rows.spool, parts, ["hash"])) if parts else [first]
    return np.concatenate(found)[:_SUSPECTS]


def repeated_value(rows: Dataset, values: Callable[[Batch], Sequence[pl.Series]]) -> tuple[Any, ...] | None:
    suspects = repeated_hashes(rows, lambda batch: quick(values(batch)))
    if not len(suspects):
        return None

    def matches(batch: Batch) -> pl.DataFrame:
        frame = frame_of(values(batch))
        frame = frame.filter(np.isin(quick(frame), suspects))
        return frame.group_by(frame.columns).len()

    seen: set[tuple[Any, ...]] = set()
    for frame in rows.map(matches):
        for *value, count in frame.iter_rows():
            if count > 1 or tuple(value) in seen:
                return tuple(value)
            seen.add(tuple(value))
    return None


def _repeats(ordered: Hashes) -> Hashes:
    return np.compress(ordered[1:] == ordered[:-1], ordered[1:])[:_SUSPECTS]
