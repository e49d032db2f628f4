"""Readies rows that a stored model has not seen."""

from dataclasses import replace

import numpy as np
import polars as pl

from pipeline.dataset.columns import Columns
from pipeline.dataset.rows import Batch, Dataset
from pipeline.errors import InputError
from pipeline.model.model import Model
from pipeline.options.job import Job
from pipeline.prepare.profile import settle_dates
from pipeline.prepare.segments import find_segments
from pipeline.prepare.series.cleaning import clean_series
from pipeline.prepare.series.periods import Periods
from pipeline.prepare.timeline import period_of
from pipeline.prepare.unique import repeated_value


def needed_columns(model: Model, columns: Columns) -> tuple[str, ...]:
    """Those of `columns` that the model reads. The target and the weights may be absent."""
    reader = model.encoder.reader
    formula = reader.formula
    optional = [name for name in (formula.target.column, reader.weights) if name and columns.get(name)]
    numbers = [v.column for v in formula.variables if not v.categorical and not v.of_date]
    for column in (columns[name] for name in (*numbers, *optional)):
        if not column.is_numeric:
            raise InputError(
                f"the model takes {column.name} for a number, and {columns.owner} has {column.kind} there."
            )
    return columns.names([*formula.inputs, *model.encoder.segments.by, *optional])


def with_dates(model: Model, rows: Dataset, given: str | None) -> Dataset:
    """Text dates are read as they were in the fit, unless that fails or a format is `given`."""
    dated = [v.column for v in model.encoder.design.formula.variables if v.of_date]
    known = {} if given else {rows.columns[name].name: model.columns[name].date_format for name in dated}
    return settle_dates(rows, rows.columns.names(dated), given, known)


def in_periods(model: Model, rows: Dataset, job: Job) -> Dataset:
    """For an `--every` model. A segment keeps the spelling that its stored predictions have."""
    assert job.time
    assert job.every
    rows, found = settle_dates(rows, [job.time], job.date_format), find_segments(rows, job.by)
    fitted, formula = model.encoder.segments.levels, model.encoder.design.formula
    codes = (fitted.code(level[0]) for level in found.levels.spellings)
    spellings = tuple(
        level if code < 0 else (fitted.spellings[code][0], *level)
        for level, code in zip(found.levels.spellings, codes, strict=True)
    )
    segments = replace(found, levels=replace(found.levels, spellings=spellings))
    inputs = [name for name in formula.inputs if name not in (*job.by, job.time)]
    return clean_series(rows, replace(job, horizon=0), segments, formula.target.column, inputs).rows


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
