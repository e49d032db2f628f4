"""A model of one variable, as a curve through the source's rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from pipeline.dataset.columns import Column, Columns
from pipeline.dataset.dates import ISO
from pipeline.dataset.rows import Batch, Dataset, frame_of
from pipeline.dataset.spool import Spool
from pipeline.export.published import Published
from pipeline.export.report.evidence import DRAWN_POINTS, sample
from pipeline.extract.scan import extract
from pipeline.extract.source import Source
from pipeline.linalg.arrays import Floats
from pipeline.prepare.new_rows import needed_columns

_GRID = 300


def has_curve(published: Published) -> bool:
    """Segments have a curve each, and a model of time has its own chart."""
    if not published.run.summary.formula:
        return False
    formula, job = published.model.encoder.design.formula, published.run.job
    smooth = all(variable.of_date or not variable.categorical for variable in formula.variables)
    return len(formula.inputs) == 1 and smooth and not (job.by or job.every or job.time in formula.inputs)


@dataclass(frozen=True)
class Curve:
    """`x` and `y` are a sample of the rows. The rest is over `grid`. A date is in days."""

    name: str
    dated: bool
    x: Floats
    y: Floats
    grid: Floats
    value: Floats
    low: Floats
    high: Floats

    @classmethod
    def read(cls, published: Published, source: Source, spool: Spool) -> Self | None:
        model = published.model
        formula = model.encoder.design.formula
        (name,), target = formula.inputs, formula.target.column
        needed_columns(model, source.columns)
        rows = extract(source, source.columns.names([name, target]), spool)
        if not rows.height:
            return None
        pattern = model.columns[name].date_format if formula.variables[0].of_date else None
        rows = rows.describing([replace(rows.columns[name], date_format=pattern)])
        drawn = Dataset.of(rows.columns, [sample(rows, DRAWN_POINTS)], spool).first()
        x, y = drawn.days(name), drawn.number(target)
        if np.isnan(x).all():
            return None
        grid = np.linspace(np.nanmin(x), np.nanmax(x), _GRID)
        prediction = model.score(model.encoder.encode(_batch(name, grid, bool(pattern), spool))).prediction
        value = prediction.value
        return cls(
            name=name,
            dated=bool(pattern),
            x=x,
            y=y,
            grid=grid,
            value=value,
            low=value - prediction.below,
            high=value + prediction.above,
        )


def _batch(name: str, grid: Floats, dated: bool, spool: Spool) -> Batch:
    column, values = Column(name, "number", "float", "DOUBLE"), pl.Series(grid)
    if dated:
        column = Column(name, "date", "text", "DATETIME", date_format=ISO)
        values = (values * 86_400_000).cast(pl.Int64).cast(pl.Datetime("ms")).cast(pl.String)
    return Dataset.of(Columns("the curve", [column]), [frame_of([values])], spool).first()
