"""What the report takes from the stored predictions and the history, in bounded memory."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from sqlalchemy import Connection, select

from pipeline.dataset.rows import Batch, Dataset
from pipeline.dataset.spool import Spool, starts
from pipeline.db.database import quote
from pipeline.db.schema import metrics
from pipeline.export.published import Published
from pipeline.extract.scan import extract
from pipeline.extract.source import reflect
from pipeline.linalg.arrays import Floats
from pipeline.options.job import Job
from pipeline.results import history

SAMPLE_ROWS = 100_000
DRAWN_POINTS = 2_000
WORST = 10
_RUNS = 30


def stored(published: Published, names: list[str], where: str | None, spool: Spool) -> Dataset:
    return extract(reflect(published.database, Job(query=published.predictions, where=where)), names, spool)


def sample(rows: Dataset, size: int) -> pl.DataFrame:
    """Up to `size` rows, in random order. The same rows give the same sample."""
    names, random = [column.name for column in rows.columns], np.random.default_rng(0)
    chosen, frames = random.choice(rows.height, min(size, rows.height), replace=False), []
    for part, start in zip(rows.parts, starts(rows.parts), strict=True):
        own = chosen[(chosen >= start) & (chosen < start + part.height)]
        frames.append(Batch(rows.columns, part).frame(names)[own - start])
    return pl.concat(frames).sample(fraction=1.0, shuffle=True, seed=0)


@dataclass(frozen=True)
class Points:
    """A sample of the fitted rows, which number `total`. A log target's residuals are on the log scale."""

    actual: Floats
    predicted: Floats
    residual: Floats
    total: int

    @classmethod
    def read(cls, published: Published, spool: Spool) -> Self | None:
        rows = stored(published, ["actual", "predicted"], "kind = 'fitted' AND residual IS NOT NULL", spool)
        if not rows.height:
            return None
        actual, predicted = (column.to_numpy() for column in sample(rows, SAMPLE_ROWS))
        residual = np.log(actual / predicted) if published.model.is_log else actual - predicted
        return cls(actual, predicted, residual, rows.height)


def worst_rows(published: Published) -> list[tuple[Any, ...]]:
    """The carried columns, then actual, predicted and residual."""
    listing = ", ".join([*map(quote, published.layout.names), "actual", "predicted", "residual"])
    query = (
        f"SELECT {listing} FROM ({published.predictions}) AS predictions "
        f"WHERE residual IS NOT NULL ORDER BY ABS(residual) DESC LIMIT {WORST}"
    )
    return published.database.transact(lambda connection: list(map(tuple, connection.exec_driver_sql(query))))


def past_runs(published: Published) -> pl.DataFrame:
    """The test error of the latest runs that had the same target, the oldest first."""
    run = published.run

    def work(connection: Connection) -> list[tuple[Any, ...]]:
        found = [
            r for s in ("published", "rejected") for r in history.latest(connection, run.model, _RUNS, s)
        ]
        same = {
            other.run_id: other.status
            for other in (*found, run)
            if (other.summary_document.get("target"), other.job.every) == (run.summary.target, run.job.every)
        }
        tests = select(metrics.c.run_id, metrics.c.rmse, metrics.c.baseline_rmse).filter_by(
            segment="", split="test"
        )
        return [(*row, same[row[0]]) for row in connection.execute(tests.where(metrics.c.run_id.in_(same)))]

    schema = {"run_id": pl.Int64, "rmse": pl.Float64, "baseline_rmse": pl.Float64, "status": pl.String}
    table = pl.DataFrame(published.database.transact(work), schema, orient="row")
    return table.drop_nulls("rmse").sort("run_id").tail(_RUNS)
