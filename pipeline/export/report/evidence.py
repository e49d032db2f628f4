"""What the report takes from the stored predictions and the history, in bounded memory."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from pipeline.dataset.rows import Batch, Dataset
from pipeline.dataset.spool import Spool, starts
from pipeline.export.published import Published
from pipeline.extract.scan import extract
from pipeline.extract.source import reflect
from pipeline.linalg.arrays import Floats
from pipeline.options.job import Job

SAMPLE_ROWS = 100_000
DRAWN_POINTS = 2_000
WORST = 10
FITTED = "kind = 'fitted' AND residual IS NOT NULL"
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
    """A sample of the fitted rows, which number `total`."""

    actual: Floats
    predicted: Floats
    total: int
    on_log_scale: bool  # for a log target, if all of the values have a logarithm

    @classmethod
    def read(cls, published: Published, spool: Spool) -> Self | None:
        return cls.of(stored(published, ["actual", "predicted"], FITTED, spool), published.any_model.is_log)

    @classmethod
    def of(cls, rows: Dataset, is_log: bool) -> Self | None:
        """`rows` hold the actual and the predicted value of the predictions that are `FITTED`."""
        if not rows.height:
            return None
        actual, predicted = (column.to_numpy() for column in sample(rows, SAMPLE_ROWS))
        on_log_scale = is_log and bool(min(actual.min(), predicted.min()) > 0)
        return cls(actual=actual, predicted=predicted, total=rows.height, on_log_scale=on_log_scale)

    @property
    def residual(self) -> Floats:
        return np.log(self.actual / self.predicted) if self.on_log_scale else self.actual - self.predicted

    @property
    def label(self) -> str:
        """Of the residual."""
        return "log(actual / predicted)" if self.on_log_scale else "actual − predicted"


def worst_rows(published: Published) -> list[tuple[Any, ...]]:
    """The carried columns, then actual, predicted and residual."""
    return published.store.largest_misses(published.run, WORST)


def past_runs(published: Published) -> pl.DataFrame:
    """The test error of the latest runs that had the same target, the oldest first."""
    run = published.run
    found = [
        entry
        for status in ("published", "rejected")
        for entry in published.store.runs(run.model, _RUNS, status)
    ]
    same = [
        (entry.run.run_id, entry.rmse, entry.baseline_rmse, entry.run.status)
        for entry in found
        if (entry.run.summary.target, entry.run.job.every) == (run.summary.target, run.job.every)
    ]
    schema = {"run_id": pl.Int64, "rmse": pl.Float64, "baseline_rmse": pl.Float64, "status": pl.String}
    table = pl.DataFrame(same, schema, orient="row")
    return table.drop_nulls("rmse").sort("run_id").tail(_RUNS)
