"""Sorts partitions that do not fit in memory together, by cutting each at the same boundaries."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl

from pipeline.dataset.spool import Part, Spool, detached, from_ipc, new_file

_SAMPLE_ROWS = 64
# Every partition is cut into this many pieces at most.
_MAX_RANGES = 1024


@dataclass(frozen=True)
class _Piece:
    path: Path
    start: int
    size: int


def sort(spool: Spool, parts: Sequence[Part], by: Sequence[str]) -> list[Part]:
    """The same rows in partitions that follow one another in order. Equal rows share a partition."""
    surveys = spool.executor.each(partial(_survey, by), parts)
    ends = pl.concat(sample[[0, -1]] for sample, _ in surveys)
    apart = all(a.row(-1) != b.row(0) for (a, _), (b, _) in pairwise(surveys))
    if apart and all(in_order for _, in_order in surveys) and _in_order(ends):
        return list(parts)
    if len(parts) == 1:
        return [Part.write(spool.folder, parts[0].read().sort(by))]
    sample = pl.concat(sample for sample, _ in surveys).sort(by)
    ranges = min(len(parts), _MAX_RANGES)
    bounds = sample[[sample.height * i // ranges for i in range(1, ranges)]]
    pieces = spool.executor.each(partial(_cut, spool.folder, bounds), parts)
    merged = spool.executor.each(partial(_merge, spool.folder, by), list(zip(*pieces, strict=True)))
    for first, *_ in pieces:
        first.path.unlink()
    return [part for part in merged if part.height]


def _in_order(frame: pl.DataFrame) -> bool:
    return frame.to_series().is_sorted() and (frame.width == 1 or frame.equals(frame.sort(frame.columns)))


def _survey(by: Sequence[str], part: Part) -> tuple[pl.DataFrame, bool]:
    frame = part.read(by)
    sample = frame[[(frame.height - 1) * i // _SAMPLE_ROWS for i in range(_SAMPLE_ROWS + 1)]]
    return detached(sample), _in_order(frame)


def _cut(folder: Path, bounds: pl.DataFrame, part: Part) -> list[_Piece]:
    frame = part.read()
    place = (
        _comparable(bounds).search_sorted(_comparable(frame.select(bounds.columns)), side="right").to_numpy()
    )
    order = np.argsort(place.astype(np.uint16), kind="stable")
    ends = np.bincount(place, minlength=bounds.height + 1).cumsum()
    pieces = []
    with new_file(folder) as file:
        for rows in np.split(order, ends[:-1]):
            block = io.BytesIO()
            frame[rows].write_ipc(block)
            pieces.append(_Piece(Path(file.name), file.tell(), file.write(block.getbuffer())))
    return pieces


def _comparable(frame: pl.DataFrame) -> pl.Series:
    return frame.to_series() if frame.width == 1 else frame.to_struct()


def _merge(folder: Path, by: Sequence[str], pieces: Sequence[_Piece]) -> Part:
    frames = []
    for piece in pieces:
        with piece.path.open("rb") as file:
            file.seek(piece.start)
            frames.append(from_ipc(file.read(piece.size)))
    return Part.write(folder, pl.concat(frames, rechunk=True).sort(by, multithreaded=False))
