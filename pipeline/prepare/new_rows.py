"""Readies rows that a stored model has not seen."""

from dataclasses import replace

import numpy as np
import polars as pl

from pipeline.dataset.columns import Columns
from pipeline.dataset.rows import Batch, Dataset
from pipeline.errors import InputError
from pipeline.model.model import Model
from pipeline.model.roles import HasRoles, roles_of
from pipeline.options.job import Job
from pipeline.prepare.profile import settle_dates
from pipeline.prepare.segments import find_segments
from pipeline.prepare.series.cleaning import clean_series
from pipeline.prepare.series.periods import Periods
from pipeline.prepare.timeline import period_of
from pipeline.prepare.unique import repeated_value


def needed_columns(model: Model | HasRoles, columns: Columns) -> tuple[str, ...]:
    """Those of `columns` that the model reads. The target and the weights may be absent."""
    roles = roles_of(model)
    optional = [name for name in (roles.target, roles.weights) if name and columns.get(name)]
    for column in (columns[name] for name in (*roles.numbers, *optional)):
        if not column.is_numeric:
            raise InputError(
                f"the model takes {column.name} for a number, and {columns.owner} has {column.kind} there."
            )
    return columns.names([*roles.inputs, *roles.segments.by, *optional])


def with_dates(model: Model | HasRoles, rows: Dataset, given: str | None) -> Dataset:
    """Text dates are read as they were in the fit, unless that fails or a format is `given`."""
    roles = roles_of(model)
    known = (
        {} if given else {rows.columns[name].name: roles.columns[name].date_format for name in roles.dates}
    )
    return settle_dates(rows, rows.columns.names(roles.dates), given, known)


def in_periods(model: Model | HasRoles, rows: Dataset, job: Job) -> Dataset:
    """For an `--every` model. A segment keeps the spelling that its stored predictions have."""
    assert job.time
    assert job.every
    rows, found = settle_dates(rows, [job.time], job.date_format), find_segments(rows, job.by)
    roles = roles_of(model)
    fitted = roles.segments.levels
    codes = (fitted.code(level[0]) for level in found.levels.spellings)
    spellings = tuple(
        level if code < 0 else (fitted.spellings[code][0], *level)
        for level, code in zip(found.levels.spellings, codes, strict=True)
    )
    segments = replace(found, levels=replace(found.levels, spellings=spellings))
    inputs = [name for name in roles.inputs if name not in (*job.by, job.time)]
    return clean_series(rows, replace(job, horizon=0), segments, roles.target, inputs).rows


def check_periods(rows: Dataset, job: Job) -> None:
    """An `--every` model predicts a period's total, which is no prediction for one of its transactions."""
    time, periods = job.time, Periods.of(job)
    if not time or not rows.columns.get(time):
        return
    rows = settle_dates(rows, [time], job.date_format)

    def segment_and_period(batch: Batch) -> list[pl.Series]:
        days = np.nan_to_num(period_of(batch, time)).astype(np.int64)
        return [*map(batch.raw, job.by), pl.Series(periods.number(days))]

    if repeated_value(rows, segment_and_period):
        raise InputError(
            f"{job.model_name} predicts totals by {job.every}, and {rows.columns.owner} has several rows "
            f"in one. Score a table or view with one row for each {job.every} and segment."
        )
