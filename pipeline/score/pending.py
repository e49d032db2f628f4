"""Compares a source's rows with their stored predictions, by hashes, to find those that need one."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from pipeline.dataset import hashing
from pipeline.dataset.hashing import Hashes
from pipeline.dataset.rows import Batch, Dataset
from pipeline.dataset.spool import Part, starts
from pipeline.linalg.arrays import Mask


@dataclass(frozen=True, kw_only=True)
class RowHashes:
    """Arrays with one entry a row."""

    identity: Hashes
    content: Hashes  # of the identity with the actual value
    period: Hashes  # of the segment and the time; empty if the model makes no forecast
    known: Mask  # whether there is an actual value

    @classmethod
    def of(
        cls,
        rows: Dataset,
        *,
        identity: Sequence[str],
        caseless: Collection[str],
        target: str,
        by: Sequence[str],
        time: str | None,
    ) -> Self:
        """In the `caseless` columns of the identity, upper and lower case are the same."""
        nothing = np.empty(0, np.uint64)

        def of_batch(batch: Batch) -> RowHashes:
            actual = batch.number(target) if batch.columns.get(target) else np.full(batch.height, np.nan)
            known = ~np.isnan(actual)
            values = (
                batch.exact(name).str.to_lowercase() if name in caseless else batch.exact(name)
                for name in identity
            )
            hashes = np.broadcast_to(hashing.quick(values), batch.height)
            # A period's sum depends in its last digits on the order of the rows.
            rounded = np.where(known, actual + 0.0, np.inf).astype(np.float32).view(np.uint32)
            period = hashing.quick([*map(batch.exact, by), pl.Series(batch.days(time))]) if time else nothing
            return RowHashes(
                identity=hashes, content=hashing.mix(hashes ^ rounded), period=period, known=known
            )

        no_rows = RowHashes(identity=nothing, content=nothing, period=nothing, known=np.empty(0, bool))
        each = [no_rows, *rows.map(of_batch)]
        return cls(
            identity=np.concatenate([hashes.identity for hashes in each]),
            content=np.concatenate([hashes.content for hashes in each]),
            period=np.concatenate([hashes.period for hashes in each]),
            known=np.concatenate([hashes.known for hashes in each]),
        )


@dataclass(frozen=True, kw_only=True)
class RowChanges:
    new: Mask  # of the source's rows
    arrived: Mask  # of the source's rows: stored without the actual value that they now have
    superseded: Mask  # of the stored rows
    outdated: int  # stored rows that have left the source, or whose actual value has changed


def compare(source: RowHashes, stored: RowHashes, forecast: Mask, *, only_unknown: bool) -> RowChanges:
    """Equal rows are matched one for one, so that this holds without a key too.

    `only_unknown` says that the run stored no row with a known target. Such a row may then have been fitted,
    so it is new only if it comes in the place of a forecast.
    """
    only_in_source = unmatched(source.content, stored.content)
    only_stored = unmatched(stored.content, source.content)
    arrived, superseded = _paired(source, only_in_source & source.known, stored, only_stored & ~stored.known)
    only_in_source &= ~arrived
    only_stored &= ~superseded
    changed, _ = _paired(source, only_in_source, stored, only_stored)
    new = only_in_source & ~changed
    if only_unknown:
        was_forecast = np.isin(source.period, stored.period[forecast]) if forecast.any() else False
        new &= ~source.known | was_forecast
    if forecast.any():
        # A forecast has no key but its segment and time.
        superseded[forecast] |= np.isin(stored.period[forecast], source.period[new])
    return RowChanges(
        new=new, arrived=arrived, superseded=superseded, outdated=int((only_stored & ~forecast).sum())
    )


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
