"""Reads a model's source and its stored predictions, and finds the rows that `predict` has to write."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from pipeline.commands.context import RunContext
from pipeline.dataset.rows import Dataset
from pipeline.dataset.spool import Spool
from pipeline.errors import InputError
from pipeline.extract.scan import extract
from pipeline.extract.source import reflect
from pipeline.forecast.model import AnyModel
from pipeline.linalg.arrays import Mask
from pipeline.model.roles import roles_of
from pipeline.options.job import Job
from pipeline.prepare import keys, new_rows
from pipeline.prepare.profile import settle_dates
from pipeline.results.layout import NUMBER, Layout
from pipeline.results.rows.storage import LastingTable, Write
from pipeline.score import pending
from pipeline.score.pending import RowHashes
from pipeline.score.predictions import FORECAST, carried_field

# `pipeline load` numbers a file's rows in this column, anew each time that it replaces the table.
_ROW_NUMBER = ("row_id",)


@dataclass(frozen=True, kw_only=True)
class PendingRows:
    """`arrived` rows are stored without their actual value. `superseded` holds stored rows' numbers."""

    new: Dataset
    arrived: Dataset
    superseded: list[int]
    outdated: int


def find(
    context: RunContext, job: Job, model: AnyModel, write: Write, table: LastingTable, spool: Spool
) -> PendingRows:
    """`write` and `table` say where the published run's predictions are."""
    layout = table.layout
    rows = _source_rows(context, job, model, layout, spool)
    if not rows.height:
        return PendingRows(new=rows, arrived=rows, superseded=[], outdated=0)
    fields = {column.name: field for column, field in zip(layout.columns, layout.fields, strict=True)}
    identity = job.key or (list(fields) if not job.every else [*job.by, job.time or ""])
    by, time = (job.by, job.time) if job.horizon else ((), None)
    wanted = {fields[name] for name in (*identity, *by, time) if name}
    if job.horizon:
        wanted.add("kind")
    stored = _stored_rows(context, write, table, wanted, spool)
    # Under such a collation, a key that has changed its case still names the stored row.
    caseless = [name for name in job.key if (stored.columns[fields[name]].collation or "").endswith("_ci")]
    found = pending.compare(
        RowHashes.of(
            rows, identity=identity, caseless=caseless, target=roles_of(model).target, by=by, time=time
        ),
        RowHashes.of(
            stored,
            identity=[fields[name] for name in identity],
            caseless=[fields[name] for name in caseless],
            target="actual",
            by=[fields[name] for name in by],
            time=fields[time] if time else None,
        ),
        _forecasts_among(stored),
        only_unknown=job.store == "scored",
    )
    if found.outdated and job.key == _ROW_NUMBER:
        raise InputError(
            f"{found.outdated:,} rows of {job.source_name} have changed, so its row numbers may no longer be "
            "those of the predictions. Run the model again."
        )
    return PendingRows(
        new=pending.selected(rows, found.new),
        arrived=pending.selected(rows, found.arrived),
        superseded=_numbers(stored, found.superseded) if layout.numbered else [],
        outdated=found.outdated,
    )


def _forecasts_among(stored: Dataset) -> Mask:
    """`kind` is read only for a model with a horizon."""
    if not stored.columns.get("kind") or not stored.height:
        return np.zeros(stored.height, bool)
    kinds = pl.concat(stored.map(lambda batch: batch.raw("kind")))
    return kinds.cast(pl.String).is_in(["forecast", str(FORECAST)]).fill_null(False).to_numpy()


def _numbers(stored: Dataset, chosen: Mask) -> list[int]:
    """Of these stored rows. Where the table has a key in place of numbers, rows are replaced by that."""
    if not chosen.any():
        return []
    return pl.concat(stored.map(lambda batch: batch.raw(NUMBER))).filter(chosen).to_list()


def _source_rows(context: RunContext, job: Job, model: AnyModel, layout: Layout, spool: Spool) -> Dataset:
    source = reflect(context.source, job)
    names = [*new_rows.needed_columns(model, source.columns), *(column.name for column in layout.columns)]
    rows = extract(source, source.columns.names(names), spool)
    if not rows.height:
        return rows
    if job.every:
        rows = new_rows.in_periods(model, rows, job)
    elif job.key:
        keys.find_key(rows, rows.columns.names(job.key), source.unique, (), "")
    rows = rows.describing(rows.columns[c.name].in_local_time() for c in layout.columns if not c.is_instant)
    for column in layout.columns:
        if (now := rows.columns[column.name].sql_type) != column.sql_type:
            raise InputError(f"{column.name} was {column.sql_type}, and is now {now}. Run the model again.")
    known = {column.name: column.date_format for column in layout.columns}
    return settle_dates(rows, [job.time], job.date_format, known) if job.horizon and job.time else rows


def _stored_rows(
    context: RunContext, write: Write, table: LastingTable, fields: set[str], spool: Spool
) -> Dataset:
    layout = table.layout
    names = [*sorted(fields), "actual"]
    if layout.numbered:
        names.append(NUMBER)
    stored = extract(
        reflect(context.store.database, Job(table=table.name, where=f"slot = {write.slot}")), names, spool
    )
    return stored.describing(
        replace(column, name=carried_field(i)) for i, column in enumerate(layout.columns)
    )
