"""A model of time, period by period: over all rows, and for a few of its segments."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from pipeline.dataset.rows import Batch, Dataset
from pipeline.dataset.spool import Spool
from pipeline.evaluate.forecast_summary import ForecastSummary
from pipeline.export.published import Published
from pipeline.export.report.evidence import stored
from pipeline.formatting import count
from pipeline.model.encoder import Segments
from pipeline.model.roles import roles_of
from pipeline.options.job import Job
from pipeline.prepare.timeline import period_of

MAX_PERIODS = 1_200
_LARGEST = 4
# Shares of the history: a new segment began after the one, and a stopped one ended before the other.
_NEW_AFTER = 0.5
_STOPPED_BEFORE = 0.85
_ENDS = ("predicted_low", "predicted_high")
_VALUES = ("actual", "predicted", *_ENDS)
COLUMNS = (*_VALUES, "kind")
_ALL = -1


@dataclass(frozen=True, kw_only=True)
class Series:
    """Each frame has `period`, `forecast` and the `_VALUES`.

    Intervals do not add up, so a period of several rows has one only if the run found one for the total.
    """

    overall: pl.DataFrame
    segments: dict[str, pl.DataFrame]
    reasons: dict[str, str]  # why each of those segments is shown
    dated: bool
    summed: bool  # `overall` is a sum where each segment has one row in a period, and otherwise a mean
    cut: bool  # whether early periods are left out

    @classmethod
    def read(cls, published: Published, spool: Spool) -> Self | None:
        job = published.run.job
        if not job.time:
            return None
        time, by = published.carried[job.time], [published.carried[name] for name in job.by]
        pattern = next(column.date_format for column in published.layout.columns if column.name == job.time)
        rows = stored(published, [time, *by, *COLUMNS], None, spool)
        if not rows.height:
            return None
        rows = rows.describing([replace(rows.columns[time], date_format=pattern)])
        return cls.of(rows, job, roles_of(published.any_model).segments, published.run.summary.forecast)

    @classmethod
    def of(cls, rows: Dataset, job: Job, known: Segments, forecast: ForecastSummary | None) -> Self:
        """`rows` are predictions, with the time column, then the --by columns, then `COLUMNS`."""
        time, *by = [column.name for column in rows.columns][: 1 + len(job.by)]
        dated = bool(rows.columns[time].date_format)
        step = 0.0 if dated else _step(rows, time)

        def framed(batch: Batch) -> pl.DataFrame:
            period = period_of(batch, time)
            columns = {name: batch.number(name) for name in _VALUES} | {
                "period": np.round(period / step) * step if step else period,
                "segment": known.levels.encode(batch.frame(by)) if by else np.full(batch.height, _ALL),
            }
            frame = pl.DataFrame(columns, nan_to_null=True).cast({"segment": pl.Int64})
            return frame.with_columns(forecast=batch.raw("kind") == "forecast").drop_nulls("period")

        reasons = {}
        if by:
            spans = rows.map_reduce(lambda batch: _spans(framed(batch)), _merge_spans)
            reasons = _worth_showing(spans, len(known.levels))

        def sums(batch: Batch) -> pl.DataFrame:
            frame = framed(batch)
            own = frame.filter(pl.col("segment").is_in(list(reasons)))
            both = pl.concat([own, frame.with_columns(segment=pl.lit(_ALL, pl.Int64))])
            return both.group_by("segment", "period").agg(
                pl.col("forecast", *_VALUES).sum(), pl.col(_VALUES).count().name.prefix("n_")
            )

        table = rows.map_reduce(sums, lambda a, b: pl.concat([a, b]).group_by("segment", "period").sum())
        summed = bool(by and (job.every or job.horizon))
        keep = MAX_PERIODS + job.horizon
        overall = _periods(table, summed, _ALL)
        if summed and forecast and forecast.total:
            overall = _with_band_of_total(overall, forecast)
        labels = known.levels.labels
        return cls(
            overall=overall.tail(keep),
            segments={labels[segment]: _periods(table, summed, segment).tail(keep) for segment in reasons},
            reasons={labels[segment]: reason for segment, reason in reasons.items()},
            dated=dated,
            summed=summed,
            cut=overall.height > keep,
        )


def _spans(frame: pl.DataFrame) -> pl.DataFrame:
    """Each segment's size, and the first and the last period in which its target was not 0."""
    period = pl.col("period").filter(pl.col("actual") != 0)
    size = pl.coalesce("actual", "predicted").abs().sum()
    return (
        frame.filter(pl.col("segment") >= 0)
        .group_by("segment")
        .agg(size=size, first=period.min(), last=period.max())
    )


def _merge_spans(a: pl.DataFrame, b: pl.DataFrame) -> pl.DataFrame:
    return pl.concat([a, b]).group_by("segment").agg(pl.sum("size"), pl.min("first"), pl.max("last"))


def _worth_showing(spans: pl.DataFrame, segments: int) -> dict[int, str]:
    """The largest segments, then the largest that is new, and the largest that has stopped."""
    spans = spans.sort("size", "segment", descending=[True, False])
    reasons = {
        segment: f"Number {rank} of {segments:,} segments by size."
        for rank, segment in enumerate(spans["segment"].head(_LARGEST), 1)
    }
    start, length = pl.min("first"), pl.max("last") - pl.min("first")
    kinds = {
        "began in the later half of the history": pl.col("first") > start + _NEW_AFTER * length,
        "had nothing in the last periods": pl.col("last") < start + _STOPPED_BEFORE * length,
    }
    for words, condition in kinds.items():
        if (found := spans.filter(condition)).height:
            reasons[found["segment"][0]] = f"The largest of {count(found.height, 'segment')} that {words}."
    return reasons


def _with_band_of_total(overall: pl.DataFrame, forecast: ForecastSummary) -> pl.DataFrame:
    days = np.array([total.date for total in forecast.total], "datetime64[D]").astype(float)
    bands = pl.DataFrame(
        {
            "period": days,
            "predicted_low": [total.low for total in forecast.total],
            "predicted_high": [total.high for total in forecast.total],
        }
    )
    return overall.drop(_ENDS).join(bands, "period", how="left", maintain_order="left")


def _step(rows: Dataset, time: str) -> float:
    """A time that is a number may differ in every row. The width of bins that are too narrow to see."""

    def ends(batch: Batch) -> tuple[float, float]:
        values = batch.number(time)
        return np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)

    low, high = rows.map_reduce(ends, lambda a, b: (min(a[0], b[0]), max(a[1], b[1])))
    return float(2.0 ** np.ceil(np.log2((high - low) / (MAX_PERIODS - 2))))


def _periods(table: pl.DataFrame, summed: bool, segment: int) -> pl.DataFrame:
    own = table.filter(segment=segment).sort("period")
    values = [
        pl.when(pl.col(f"n_{name}") > 0).then(pl.col(name) / (1 if summed else pl.col(f"n_{name}")))
        for name in ("actual", "predicted")
    ]
    ends = [pl.when(pl.col("n_predicted").max() == 1, pl.col(f"n_{name}") == 1).then(name) for name in _ENDS]
    return own.select("period", pl.col("forecast") > 0, *values, *ends)
