"""A model of time, period by period: over all rows, and for its largest segments."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from pipeline.dataset.rows import Batch, Dataset
from pipeline.dataset.spool import Spool
from pipeline.export.published import Published
from pipeline.export.report.evidence import stored
from pipeline.model.encoder import Segments
from pipeline.model.prediction import SegmentCentres
from pipeline.options.job import Job
from pipeline.prepare.timeline import period_of

MAX_PERIODS = 1_200
_SEGMENTS = 4
_VALUES = ("actual", "predicted", "predicted_low", "predicted_high")
COLUMNS = (*_VALUES, "kind")
_ALL = -1


@dataclass(frozen=True)
class Series:
    """Each frame has `period`, `forecast` and the `_VALUES`. Only a period of one row has an interval.

    `overall` is `summed` where each segment has one row in a period, and is otherwise a mean.
    """

    overall: pl.DataFrame
    segments: dict[str, pl.DataFrame]
    dated: bool
    summed: bool
    cut: bool  # whether early periods are left out

    @classmethod
    def read(cls, published: Published, spool: Spool) -> Self | None:
        job = published.run.job
        if not job.time:
            return None
        time, by = published.carried[job.time], [published.carried[name] for name in job.by]
        pattern = next(column.date_format for column in published.layout.columns if column.name == job.time)
        rows = stored(published, [time, *by, *COLUMNS], None, spool)
        rows = rows.describing([replace(rows.columns[time], date_format=pattern)])
        return cls.of(rows, job, published.model.encoder.segments, published.model.centres)

    @classmethod
    def of(cls, rows: Dataset, job: Job, known: Segments, centres: SegmentCentres) -> Self:
        """`rows` are predictions, with the time column, then the --by columns, then `COLUMNS`."""
        time, *by = [column.name for column in rows.columns][: 1 + len(job.by)]
        pattern = rows.columns[time].date_format
        sizes = np.nan_to_num(np.abs(centres.values))[:-1]
        largest = np.argsort(-sizes, kind="stable")[:_SEGMENTS].tolist()
        step = 0.0 if pattern else _step(rows, time)

        def sums(batch: Batch) -> pl.DataFrame:
            period = period_of(batch, time)
            columns = {name: batch.number(name) for name in _VALUES} | {
                "period": np.round(period / step) * step if step else period,
                "segment": known.levels.encode(batch.frame(by)) if by else np.full(batch.height, _ALL),
            }
            frame = pl.DataFrame(columns, nan_to_null=True).with_columns(
                forecast=batch.raw("kind") == "forecast"
            )
            own = frame.filter(pl.col("segment").is_in(largest))
            both = pl.concat([own, frame.with_columns(segment=pl.lit(_ALL, pl.Int64))]).drop_nulls("period")
            return both.group_by("segment", "period").agg(
                pl.col("forecast", *_VALUES).sum(), pl.col(_VALUES).count().name.prefix("n_")
            )

        table = rows.map_reduce(sums, lambda a, b: pl.concat([a, b]).group_by("segment", "period").sum())
        summed, labels = bool(by and (job.every or job.horizon)), known.levels.labels
        keep = MAX_PERIODS + job.horizon
        overall = _periods(table, summed, _ALL)
        segments = {labels[segment]: _periods(table, summed, segment).tail(keep) for segment in largest}
        return cls(overall.tail(keep), segments, bool(pattern), summed, overall.height > keep)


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
        for name in _VALUES[:2]
    ]
    ends = [
        pl.when(pl.col("n_predicted").max() == 1, pl.col(f"n_{name}") == 1).then(name) for name in _VALUES[2:]
    ]
    return own.select("period", pl.col("forecast") > 0, *values, *ends)
