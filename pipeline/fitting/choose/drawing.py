"""Finds the rows that choose a model: a random sample, and those with a value far from it.

Partitions report only the places of rows, and neither their order nor their sizes change which are taken.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from pipeline.dataset.rows import Batch, Dataset
from pipeline.dataset.spool import Part, starts
from pipeline.fitting.choose.sample import OUTLYING_WIDTHS, outer_knots, remoteness
from pipeline.linalg.arrays import Floats, Ints, Mask
from pipeline.prepare.plan import Plan
from pipeline.prepare.split import Split, draw

SAMPLE_ROWS = 8_000
# A wide table gives fewer rows, down to `MIN_SAMPLE_ROWS`.
SAMPLE_CELLS = 2_000_000
MIN_SAMPLE_ROWS = 3_000
MAX_OUTLYING_ROWS = 500
# Each segment has a fit of its own, so a few are sampled well, and not all of them thinly.
MIN_SEGMENTS = 8
MAX_SEGMENTS = 40


@dataclass(frozen=True)
class RandomRows:
    """`places` number rows of the whole table, and `share` is their part of the rows that they stand for."""

    places: Ints
    share: float
    segment_rows: Ints  # how many rows with a target each segment has, sampled or not


@dataclass(frozen=True)
class Extremes:
    """The places of the outlying rows, each number's lowest value, and the columns that have a NULL."""

    places: Ints
    bulk: Mapping[str, tuple[float, float]]  # each number's outer knots in the sample
    lowest: Mapping[str, float]
    incomplete: frozenset[str]


@dataclass(frozen=True)
class _Ranked:
    """Some of a partition's rows, each with a `rank`, and with the `count` of rows that it stands for."""

    places: Ints
    rank: Floats
    count: Ints


def random_rows(plan: Plan, split: Split) -> RandomRows:
    """The rows with a target and the highest draws, which a holdout by the same draws reaches last."""
    size = int(np.clip(SAMPLE_CELLS // len(plan.rows.columns), MIN_SAMPLE_ROWS, SAMPLE_ROWS))
    sampled_segments = _sampled_segments(plan, size)
    target, identity, segments = plan.target, plan.identity, plan.segments
    in_time = split.train if plan.time else None

    def highest(batch: Batch) -> tuple[_Ranked, Ints]:
        eligible = ~np.isnan(batch.number(target))
        segment = np.maximum(segments.of(batch), 0)
        segment_rows = np.bincount(segment[eligible], minlength=len(sampled_segments))
        eligible &= sampled_segments[segment]
        places = np.flatnonzero(eligible & in_time(batch) if in_time else eligible)
        # Without a key, equal rows have the same draw.
        draws, first, count = np.unique(draw(batch, identity)[places], return_index=True, return_counts=True)
        return _Ranked(places[first[-size:]], draws[-size:], count[-size:]), segment_rows

    found = list(plan.rows.map(highest))
    ranked = _joined(plan.rows, [each for each, _ in found])
    _, first, inverse = np.unique(ranked.rank, return_index=True, return_inverse=True)
    count = np.bincount(inverse, ranked.count)[-size:]
    repeats = np.ceil(count * min(1, size / max(count.sum(), 1))).astype(np.int64)
    places = np.repeat(ranked.places[first[-size:]], repeats)
    segment_rows = np.sum([rows for _, rows in found], axis=0)
    return RandomRows(places[::-1], len(places) / max(segment_rows[sampled_segments].sum(), 1), segment_rows)


def _sampled_segments(plan: Plan, size: int) -> Mask:
    count = max(len(plan.segments), 1)
    wanted = int(np.clip(size * count // plan.rows.height, MIN_SEGMENTS, MAX_SEGMENTS))
    sampled = np.zeros(count, bool)
    sampled[np.linspace(0, count - 1, min(wanted, count)).astype(np.int64)] = True
    return sampled


def extremes(rows: Dataset, sample: Batch, target: str, numbers: list[str]) -> Extremes:
    """What the whole table holds beyond the `sample`, in the target and in the columns of `numbers`."""
    known = {name: sample.number(name) for name in (target, *numbers)}
    bounds = {name: outer_knots(x[~np.isnan(x)]) for name, x in known.items() if not np.isnan(x).all()}
    found = list(rows.map(partial(_extremes, target, bounds)))
    ranked = _joined(rows, [outlying for outlying, _, _ in found])
    lowest = np.min([lows for _, lows, _ in found], axis=0)
    return Extremes(
        places=ranked.places[np.argsort(-ranked.rank, kind="stable")[:MAX_OUTLYING_ROWS]],
        bulk=bounds,
        lowest=dict(zip(bounds, lowest.tolist(), strict=True)),
        incomplete=frozenset(name for _, _, names in found for name in names),
    )


def _extremes(
    target: str, bounds: Mapping[str, tuple[float, float]], batch: Batch
) -> tuple[_Ranked, list[float], list[str]]:
    farthest, lowest = np.zeros(batch.height), []
    for name, outer in bounds.items():
        values = batch.number(name)
        ends = np.array([np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)])
        lowest.append(float(ends[0]))
        if (remoteness(ends, outer) > OUTLYING_WIDTHS).any():
            farthest = np.fmax(farthest, remoteness(values, outer))
    places = np.flatnonzero((farthest > OUTLYING_WIDTHS) & ~np.isnan(batch.number(target)))
    places = places[np.argsort(-farthest[places], kind="stable")[:MAX_OUTLYING_ROWS]]
    incomplete = [c.name for c in batch.columns if c.date_format and batch.raw(c.name).has_nulls()]
    return _Ranked(places, farthest[places], np.ones_like(places)), lowest, incomplete


def _joined(rows: Dataset, found: list[_Ranked]) -> _Ranked:
    """With places in the whole table."""
    offsets = zip(found, starts(rows.parts), strict=True)
    return _Ranked(
        places=np.concatenate([each.places + start for each, start in offsets]),
        rank=np.concatenate([each.rank for each in found]),
        count=np.concatenate([each.count for each in found]),
    )


def take(rows: Dataset, places: Ints) -> Dataset:
    """The rows at these places, in their order, as one partition."""
    order = np.argsort(places, kind="stable")
    firsts = starts(rows.parts)
    pieces = np.split(places[order], np.searchsorted(places[order], firsts[1:]))
    frames = [
        part.read()[piece - first]
        for part, first, piece in zip(rows.parts, firsts, pieces, strict=True)
        if len(piece)
    ]
    frame = pl.concat(frames, how="vertical_relaxed")[np.argsort(order)]
    return Dataset(rows.columns, [Part.write(rows.spool.folder, frame)], rows.spool)
