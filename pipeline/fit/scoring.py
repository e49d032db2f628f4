"""Readies rows that a stored model has not seen, and finds those that have no prediction yet."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pipeline.data import hashing
from pipeline.data.columns import Columns
from pipeline.data.hashing import Hashes
from pipeline.data.rows import Batch, Rows
from pipeline.data.spool import Part, starts
from pipeline.errors import InputError
from pipeline.fit.periods import aggregate
from pipeline.fit.profile import settle_dates
from pipeline.fit.survey import find_segments
from pipeline.linalg.arrays import Mask
from pipeline.model.model import Model
from pipeline.spec import Job


def needed_columns(model: Model, columns: Columns) -> tuple[str, ...]:
    """Those of `columns` that the model reads. The target and the weights may be absent."""
    reader = model.lens.reader
    formula = reader.formula
    optional = [name for name in (formula.target.column, reader.weights) if name and columns.get(name)]
    numbers = [v.column for v in formula.variables if not v.categorical and not v.of_date]
    for column in (columns[name] for name in (*numbers, *optional)):
        if not column.is_numeric:
            raise InputError(
                f"the model takes {column.name} for a number, and {columns.owner} has {column.kind} there."
            )
    return columns.names([*formula.inputs, *model.lens.segments.by, *optional])


def with_dates(model: Model, rows: Rows, given: str | None) -> Rows:
    """Text dates are read as they were in the fit, unless that fails or a format is `given`."""
    dated = [v.column for v in model.lens.design.formula.variables if v.of_date]
    known = {} if given else {rows.columns[name].name: model.columns[name].date_format for name in dated}
    return settle_dates(rows, rows.columns.names(dated), given, known)


def in_periods(model: Model, rows: Rows, job: Job) -> Rows:
    """For an `--every` model. A segment keeps the spelling that its stored predictions have."""
    assert job.time
    assert job.every
    rows, found = settle_dates(rows, [job.time], job.date_format), find_segments(rows, job.by)
    fitted, formula = model.lens.segments.levels, model.lens.design.formula
    codes = (fitted.code(level[0]) for level in found.levels.spellings)
    spellings = tuple(
        level if code < 0 else (fitted.spellings[code][0], *level)
        for level, code in zip(found.levels.spellings, codes, strict=True)
    )
    segments = replace(found, levels=replace(found.levels, spellings=spellings))
    numbers = [formula.target.column, *(name for name in formula.inputs if name not in (*job.by, job.time))]
    return aggregate(rows, segments, job.time, job.every, numbers)[0]


def unscored(rows: Rows, stored: Rows, identity: Sequence[str], target: str, keyed: bool) -> Rows:
    """The rows without a stored one, and, where a key can tell, those whose actual value has become known.

    `stored` holds the `identity` columns, then the actual value. Equal rows are matched one for one.
    """
    *stored_identity, stored_actual = (column.name for column in stored.columns)
    ours, our_detail, known = _hashes(rows, identity, target, keyed)
    theirs, their_detail, _ = _hashes(stored, stored_identity, stored_actual, keyed)
    wanted = _unmatched(our_detail, their_detail)
    if wanted.any():
        left = theirs[_unmatched(their_detail, our_detail)]
        wanted[wanted] = _unmatched(ours[wanted], left) | (known[wanted] & keyed)
    folder, cuts = rows.spool.folder, starts(rows.parts)[1:]
    chosen = [
        (part, mask) for part, mask in zip(rows.parts, np.split(wanted, cuts), strict=True) if mask.any()
    ]
    parts = rows.spool.executor.each(lambda pair: Part.write(folder, pair[0].read().filter(pair[1])), chosen)
    return replace(rows, parts=parts)


def _hashes(rows: Rows, identity: Sequence[str], target: str, keyed: bool) -> tuple[Hashes, Hashes, Mask]:
    """Of each row's identity, and of that with its actual value; with a key, only with whether it has one."""

    def of_batch(batch: Batch) -> tuple[Hashes, Hashes, Mask]:
        actual = batch.number(target) if batch.columns.get(target) else np.full(batch.height, np.nan)
        known = ~np.isnan(actual)
        hashes = np.broadcast_to(hashing.quick(map(batch.raw, identity)), batch.height)
        detail = known.astype(np.uint64) if keyed else np.where(known, actual + 0.0, np.inf).view(np.uint64)
        return hashes, hashing.mix(hashes ^ detail), known

    hashes, details, known = zip(*rows.map(of_batch), strict=True)
    return np.concatenate(hashes), np.concatenate(details), np.concatenate(known)


def _unmatched(ours: Hashes, theirs: Hashes) -> Mask:
    """Of the copies of a value in `ours`, those beyond the number that `theirs` has."""
    if not len(theirs):
        return np.ones(len(ours), bool)
    order, theirs = np.argsort(ours), np.sort(theirs)
    ordered = ours[order]
    partner = np.searchsorted(theirs, ordered) + np.arange(len(ours)) - np.searchsorted(ordered, ordered)
    unmatched = np.empty(len(ours), bool)
    unmatched[order] = (partner >= len(theirs)) | (theirs[np.minimum(partner, len(theirs) - 1)] != ordered)
    return unmatched
