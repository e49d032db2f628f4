"""What the SELECT needs to know, and the stored model does not hold."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import polars as pl

from pipeline.dataset import dates
from pipeline.dataset.columns import Column
from pipeline.dataset.rows import Batch
from pipeline.dataset.spool import Spool
from pipeline.db.database import quote
from pipeline.errors import InputError
from pipeline.export.published import Published
from pipeline.extract.scan import extract
from pipeline.extract.source import Source, reflect
from pipeline.forecast.model import ENDED
from pipeline.model.levels import rule_for
from pipeline.options.job import Job
from pipeline.prepare.new_rows import needed_columns
from pipeline.prepare.profile import settle_dates


@dataclass(frozen=True, kw_only=True)
class RunDay:
    """A date that the run has predictions for."""

    iso: str
    spelled: str  # as the predictions have it
    is_forecast: bool


@dataclass(frozen=True)
class Survey:
    """`spellings` are all that the source has in each column of folded levels. A fit knows only its rows'.

    `time` is the column that periods or forecasts are made from, with its format. `days` has each of the
    run's periods, or else each of its forecast days, in order.
    `ended` has the forecast of each segment whose series has ended, by the segment's number.
    """

    spellings: Mapping[str, set[str | None]]
    time: Column | None
    days: list[RunDay]
    ended: Mapping[int, float | None]

    @classmethod
    def of(cls, published: Published, source: Source, spool: Spool) -> Self:
        model, job = published.model, published.run.job
        needed_columns(model, source.columns)
        factors = [v.column for v in model.encoder.design.levels if not v.of_date]
        folded = [name for name in (*factors, *job.by) if rule_for(model.columns[name]) == "folded"]
        time = job.time if job.every or job.horizon else None
        if not (names := source.columns.names([*folded, time])):
            return cls(spellings={}, time=None, days=[], ended={})
        rows = extract(source, names, spool)

        def distinct(batch: Batch) -> dict[str, set[str | None]]:
            return {name: set(batch.raw(name).unique().cast(pl.String)) for name in folded}

        spellings: dict[str, set[str | None]] = {name: set() for name in folded}
        for found in rows.map(distinct):
            for name, values in found.items():
                spellings[name] |= values
        if not time:
            return cls(spellings=spellings, time=None, days=[], ended={})
        if not rows.height:
            raise InputError(f"{job.source_name} has no rows, so the format of {time} cannot be told.")
        fitted = None if job.every else model.columns.get(time)
        known = {time: fitted.date_format} if fitted else {}
        column = settle_dates(rows, [time], job.date_format, known).columns[time]
        return cls(
            spellings=spellings,
            time=column,
            days=_days(published, column, spool),
            ended=_ended(published, spool),
        )


def _ended(published: Published, spool: Spool) -> dict[int, float | None]:
    job = published.run.job
    if not (job.by and job.horizon):
        return {}
    by = [published.carried[name] for name in job.by]
    noted = Job(query=published.predictions, where=f"kind = 'forecast' AND INSTR(note, '{ENDED}') > 0")
    rows = extract(reflect(published.database, noted), [*by, "predicted"], spool)
    levels = published.model.encoder.segments.levels

    def forecasts(batch: Batch) -> dict[int, float | None]:
        return dict(zip(levels.encode(batch.frame(by)).tolist(), batch.raw("predicted"), strict=True))

    return {segment: value for found in rows.map(forecasts) for segment, value in found.items()}


def _days(published: Published, time: Column, spool: Spool) -> list[RunDay]:
    job = published.run.job
    which = "" if job.every else " WHERE kind = 'forecast'"
    name = quote(published.carried[job.time or ""])
    query = (
        f"SELECT {name} AS day, MAX(kind = 'forecast') AS is_forecast "
        f"FROM ({published.predictions}) AS predictions{which} GROUP BY {name}"
    )
    rows = extract(reflect(published.database, Job(query=query)), ["day", "is_forecast"], spool)
    if not rows.height:
        return []
    spelled, is_forecast = pl.concat(rows.map(lambda batch: batch.whole))
    spelled = spelled.cast(pl.String)
    days = dates.parse(spelled, dates.ISO if job.every else time.date_format or dates.ISO)
    found = zip(days.dt.to_string(dates.ISO), spelled, is_forecast, strict=True)
    by_day = {iso: RunDay(iso=iso, spelled=text, is_forecast=bool(flag)) for iso, text, flag in sorted(found)}
    return list(by_day.values())
