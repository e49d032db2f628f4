"""Compares a source's rows with their stored predictions, by hashes, to find those that need one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from pipeline.dataset import hashing
from pipeline.dataset.hashing import Hashes
from pipeline.dataset.rows import Batch, Dataset
from pipeline.dataset.spool import Part, starts
from pipeline.linalg.arrays import Mask


@dataclass(frozen=True)
class RowHashes:
    """Hashes of each row: its identity; that with its actual value; under a horizon, segment and period."""

    identity: Hashes
    content: Hashes
    period: Hashes
    known: Mask


@dataclass(frozen=True)
class RowChanges:
    """Masks of the source's rows, then of the stored ones."""

    new: Mask
    arrived: Mask  # stored without the actual value that they now have
    superseded: Mask
    outdated: int  # stored rows that have left the source, or whose actual value has changed


def marks(
    rows: Dataset, identity: Sequence[str], target: str, by: Sequence[str], time: str | None
) -> RowHashes:
    def of_batch(batch: Batch) -> tuple[Hashes, Hashes, Hashes, Mask]:
        actual = batch.number(target) if batch.columns.get(target) else np.full(batch.height, np.nan)
        known = ~np.isnan(actual)
        hashes = np.broadcast_to(hashing.quick(map(batch.exact, identity)), batch.height)
        # A period's sum depends in its last digits on the order of the rows.
        rounded = np.where(known, actual + 0.0, np.inf).astype(np.float32).view(np.uint32)
        period = hashing.quick([*map(batch.exact, by), pl.Series(batch.days(time))]) if time else hashes[:0]
        return hashes, hashing.mix(hashes ^ rounded), period, known

    return RowHashes(*map(np.concatenate, zip(*rows.map(of_batch), strict=True)))


def compare(source: RowHashes, stored: RowHashes, forecast: Mask, *, only_unknown: bool) -> RowChanges:
    """Equal rows are matched one for one, so that this holds without a key too.

    `only_unknown` says that the run stored no row with a known target. Such a row may then have been fitted,
    so it is new only if it comes in the place of a forecast.
    """
    ours, theirs = unmatched(source.content, stored.content), unmatched(stored.content, source.content)
    arrived, superseded = _paired(source, ours & source.known, stored, theirs & ~stored.known)
    ours, theirs = ours & ~arrived, theirs & ~superseded
    new = ours & ~_paired(source, ours, stored, theirs)[0]
    if only_unknown:
        was_forecast = np.isin(source.period, stored.period[forecast]) if forecast.any() else False
        new &= ~source.known | was_forecast
    if forecast.any():
        # A forecast has no key but its segment and time.
        superseded[forecast] |= np.isin(stored.period[forecast], source.period[new])
    return RowChanges(new, arrived, superseded, int((theirs & ~forecast).sum()))


def selected(rows: Dataset, wanted: Mask) -> Dataset:
    masks, folder = np.split(wanted, starts(rows.parts)[1:]), rows.spool.folder
    chosen = [(part, mask) for part, mask in zip(rows.parts, masks, strict=True) if mask.any()]
    parts = rows.spool.executor.each(lambda pair: Part.write(folder, pair[0].read().filter(pair[1])), chosen)
    return replace(rows, parts=parts)


def unmatched(ours: Hashes, theirs: Hashes) -> Mask:
    """Of the copies of a value in `ours`, those beyond the number that `theirs` has."""
    if not len(theirs):
        return np.ones(len(ours), bool)
    order, theirs = np.argsort(ours), np.sort(theirs)
    ordered = ours[order]
    partner = np.searchsorted(theirs, ordered)
    partner += np.arange(len(ours)) - np.searchsorted(ordered, ordered)
    left = np.empty(len(ours), bool)
    left[order] = (partner >= len(theirs)) | (theirs.take(partner, mode="clip") != ordered)
    return left


def _paired(source: RowHashes, ours: Mask, stored: RowHashes, theirs: Mask) -> tuple[Mask, Mask]:
    """Those of `ours` and of `theirs` that have a partner of the same identity."""
    a, b = source.identity[ours], stored.identity[theirs]
    paired = np.zeros_like(ours), np.zeros_like(theirs)
    paired[0][ours], paired[1][theirs] = ~unmatched(a, b), ~unmatched(b, a)
    return paired
