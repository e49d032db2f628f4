"""`NAME_forecasts`: every forecast that a model published, and what then happened.

Forecasts are only ever added. Actual values are stored apart, once for each series and period.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import polars as pl
import sqlalchemy as sa

from pipeline.dataset import hashing
from pipeline.dataset.columns import Column, Columns
from pipeline.dataset.rows import Batch
from pipeline.dataset.spool import Part
from pipeline.db.backend import Backend
from pipeline.db.database import backend_of
from pipeline.db.insert import insert
from pipeline.db.schema import actuals, runs
from pipeline.linalg.arrays import Ints
from pipeline.prepare.plan import Plan
from pipeline.prepare.timeline import period_of, shown
from pipeline.results.layout import NUMBER, Layout, public_names
from pipeline.results.rows.storage import LastingTable, table_in_state
from pipeline.score.predictions import FORECAST, Predictions, carried_field, interval_ends

_NUMBERS = ("predicted", "predicted_low", "predicted_high")
VALUES = ("series", "period", "steps_ahead", *_NUMBERS)
_PUBLIC = ("run_id", "origin", "steps_ahead", *_NUMBERS, "actual")
# A run records the actual values since the origin of so many runs ago, so that corrections arrive too.
_CORRECTING_RUNS = 10
# A forecast is compared only with actual values that were measured in the same way.
_MEASURE = ("every", "aggregate", "week_start")


@dataclass(frozen=True, kw_only=True)
class Forecasts:
    """A run's forecasts. `parts` have the `--by` columns, the `--time` column, and `VALUES`."""

    plan: Plan
    layout: Layout
    longest: Sequence[int]
    parts: Sequence[Part]
    origin: str

    @classmethod
    def of(cls, plan: Plan, predictions: Predictions) -> Self | None:
        if not plan.horizon or not plan.timeline:
            return None
        names = [*plan.segments.by, plan.timeline.column]
        folder, executor = plan.rows.spool.folder, plan.rows.spool.executor
        columns = [plan.rows.columns[name] for name in names]
        positions = [plan.carried.index(name) for name in names]
        longest = [predictions.tally.longest[position] for position in positions]
        days, measure = plan.timeline.future(plan.horizon), _measure(plan)

        def of_part(part: Part) -> Part:
            rows = part.read().filter(kind=FORECAST)
            carried = rows[[carried_field(position) for position in positions]]
            return Part.write(folder, _forecast_rows(rows, carried, columns, days, measure))

        return cls(
            plan=plan,
            layout=Layout.of(columns, key=0, longest=longest, numbered=True),
            longest=longest,
            parts=executor.each(of_part, predictions.parts),
            origin=shown(plan.timeline.periods[-1]),
        )

    def earliest_origin(self, connection: sa.Connection, table: LastingTable) -> int | None:
        """The day after which actual values are to be recorded. None before the first forecast."""
        rows = definition(table, backend_of(connection))
        published = sa.select(runs.c.run_id).filter_by(model=table.model, status="published")
        latest = connection.scalars(published.order_by(runs.c.run_id.desc()).limit(_CORRECTING_RUNS)).all()
        first_rows = sa.select(rows.c.origin).where(rows.c.run_id.in_(latest), rows.c[NUMBER] == 1)
        origins = [np.datetime64(origin, "D") for origin in connection.scalars(first_rows)]
        return int(min(origins).astype(np.int64)) if origins else None

    def actuals_after(self, day: int) -> list[Part]:
        """The known values of later periods, as `pipeline_actuals` holds them."""
        plan = self.plan
        return plan.rows.derive(partial(_actual_rows, self.layout.columns, plan.target, _measure(plan), day))


def record_actuals(connection: sa.Connection, table: LastingTable, parts: Sequence[Part]) -> None:
    for part in parts:
        insert(
            connection, actuals.name, part.read().with_columns(table_token=pl.lit(table.token)), replace=True
        )


def definition(table: LastingTable, backend: Backend) -> sa.Table:
    return sa.Table(
        table.name,
        sa.MetaData(),
        sa.Column("run_id", sa.Integer),
        sa.Column(NUMBER, backend.counter_type),
        *table.layout.carried(backend),
        sa.Column("series", sa.BigInteger, nullable=False),
        sa.Column("period", sa.Date, nullable=False),
        sa.Column("origin", sa.Date, nullable=False),
        sa.Column("steps_ahead", sa.Integer, nullable=False),
        *(sa.Column(name, sa.Double) for name in _NUMBERS),
        sa.PrimaryKeyConstraint("run_id", NUMBER),
    )


def view_select(table: LastingTable, backend: Backend, alias: str) -> sa.Select[Any]:
    rows = definition(table, backend).alias(alias)
    is_published = (runs.c.run_id == rows.c.run_id) & (runs.c.status == "published")
    came_true = sa.and_(
        actuals.c.table_token == table.token,
        actuals.c.period == rows.c.period,
        actuals.c.series == rows.c.series,
    )
    return sa.select(
        rows.c.run_id,
        *table.layout.labelled(rows, public_names(table.layout.columns, _PUBLIC)),
        rows.c.origin,
        rows.c.steps_ahead,
        *(rows.c[name] for name in _NUMBERS),
        actuals.c.actual,
    ).select_from(rows.join(runs, is_published).outerjoin(actuals, came_true))


def errors_by_step(connection: sa.Connection, model: str) -> pl.DataFrame:
    """`steps_ahead`, `n`, `wape` and `coverage`."""
    schema = {"steps_ahead": pl.Int64, "n": pl.Int64, "wape": pl.Float64, "coverage": pl.Float64}
    table = table_in_state(connection, model, "shown", "forecasts")
    if not table:
        return pl.DataFrame(schema=schema)
    rows = view_select(table, backend_of(connection), "forecasts").subquery().c
    misses = sa.func.sum(sa.func.abs(rows.actual - rows.predicted))
    total = sa.func.nullif(sa.func.sum(sa.func.abs(rows.actual)), 0, type_=sa.Double)
    inside = sa.func.avg(rows.actual.between(rows.predicted_low, rows.predicted_high), type_=sa.Double)
    query = (
        sa.select(rows.steps_ahead, sa.func.count(), misses / total, inside)
        .where(rows.actual.is_not(None), rows.predicted.is_not(None))
        .group_by(rows.steps_ahead)
        .order_by(rows.steps_ahead)
    )
    return pl.DataFrame([tuple(row) for row in connection.execute(query)], schema, orient="row")


def _measure(plan: Plan) -> str:
    return " ".join([plan.target, *(str(plan.definition.get(option, "")) for option in _MEASURE)])


def _forecast_rows(
    predictions: pl.DataFrame, carried: pl.DataFrame, columns: Sequence[Column], days: Ints, measure: str
) -> pl.DataFrame:
    places = _places(Batch(Columns("forecasts", columns), carried), columns, measure)
    numbers = predictions.select("predicted", **interval_ends())
    steps = pl.Series("steps_ahead", np.searchsorted(days, places["period"].to_physical().to_numpy()) + 1)
    renamed = [column.alias(carried_field(position)) for position, column in enumerate(carried)]
    return pl.DataFrame([*renamed, *places, steps, *numbers])


def _actual_rows(
    columns: Sequence[Column], target: str, measure: str, after: int, batch: Batch
) -> pl.DataFrame:
    actual = batch.number(target)
    wanted = (period_of(batch, columns[-1].name) > after) & ~np.isnan(actual)
    later = Batch(batch.columns, batch.whole.filter(wanted))
    return _places(later, columns, measure).with_columns(actual=actual[wanted])


def _places(batch: Batch, columns: Sequence[Column], measure: str) -> pl.DataFrame:
    """Each row's series and period. A series is the same number in every run, however it is spelled."""
    if not batch.height:
        return pl.DataFrame(schema={"series": pl.Int64, "period": pl.Date})
    *by, time = columns
    values = [hashing.comparable(batch.raw(column.name), column.case_sensitive) for column in by]
    # A hash takes NULL for 0.
    missing = [column.is_null().cast(pl.Int64) for column in values]
    series = np.broadcast_to(hashing.stable([pl.Series([measure]), *values, *missing]), batch.height)
    period = pl.Series(period_of(batch, time.name)).cast(pl.Int32).cast(pl.Date)
    return pl.DataFrame({"series": series.astype(np.int64), "period": period})
