"""A run's metrics, coefficients, diagnostics, drivers and costs, and its JSON documents."""

from dataclasses import dataclass
from typing import Self

import polars as pl
from sqlalchemy import Connection, Table, func, select

from pipeline.db import schema
from pipeline.db.database import backend_of
from pipeline.db.insert import insert
from pipeline.db.schema import documents
from pipeline.evaluate.evaluation import Evaluation

_TABLES = {
    "metrics": schema.metrics,
    "coefficients": schema.coefficients,
    "diagnostics": schema.diagnostics,
    "drivers": schema.drivers,
    "costs": schema.costs,
}
_DTYPES: dict[type, type[pl.DataType]] = {int: pl.Int64, float: pl.Float64, str: pl.String}
# In characters of up to four bytes, so that a piece fits a packet of 512 kB.
_PIECE = 100_000


def public_columns(table: Table) -> list[str]:
    return [column.name for column in table.columns if column.name != "position"]


@dataclass(frozen=True, kw_only=True)
class ResultTables:
    """Each frame has the public columns of its table."""

    metrics: pl.DataFrame
    coefficients: pl.DataFrame
    diagnostics: pl.DataFrame
    drivers: pl.DataFrame
    costs: pl.DataFrame

    @classmethod
    def of(cls, run_id: int, evaluation: Evaluation) -> Self:
        costs = pl.DataFrame(evaluation.costs, {"iteration": pl.Int64, "cost": pl.Float64}, orient="row")
        return cls(
            metrics=_shaped(schema.metrics, run_id, evaluation.metrics),
            coefficients=_shaped(schema.coefficients, run_id, evaluation.coefficients),
            diagnostics=_shaped(schema.diagnostics, run_id, evaluation.diagnostics),
            drivers=_shaped(schema.drivers, run_id, evaluation.drivers),
            costs=_shaped(schema.costs, run_id, costs),
        )

    @classmethod
    def read(cls, connection: Connection, run_id: int) -> Self:
        return cls(**{field: _read(connection, table, run_id) for field, table in _TABLES.items()})

    def write(self, connection: Connection) -> None:
        for field, table in _TABLES.items():
            insert(connection, table.name, getattr(self, field).with_row_index("position"))
            backend_of(connection).update_statistics(connection, table.name)

    @property
    def test(self) -> dict[str, float | None]:
        """The overall test metrics."""
        return self.metrics.filter(segment="", split="test").row(0, named=True)


def replace_live(connection: Connection, run_id: int, method: str, frame: pl.DataFrame | None) -> None:
    table = schema.metrics
    connection.execute(table.delete().filter_by(run_id=run_id, split="live", method=method))
    if frame is not None:
        last = connection.scalar(select(func.max(table.c.position)).where(table.c.run_id == run_id)) or 0
        insert(connection, table.name, _shaped(table, run_id, frame).with_row_index("position", last + 1))


def delete(connection: Connection, run_id: int) -> None:
    for table in _TABLES.values():
        connection.execute(table.delete().filter_by(run_id=run_id))


def write_document(connection: Connection, run_id: int, name: str, text: str) -> None:
    for position, start in enumerate(range(0, len(text), _PIECE)):
        piece = text[start : start + _PIECE]
        connection.execute(
            documents.insert(), {"run_id": run_id, "name": name, "position": position, "piece": piece}
        )


def read_document(connection: Connection, run_id: int, name: str) -> str:
    """Empty where there is none."""
    query = select(documents.c.piece).filter_by(run_id=run_id, name=name).order_by(documents.c.position)
    return "".join(connection.scalars(query))


def delete_documents(connection: Connection, run_id: int, **which: str) -> None:
    connection.execute(documents.delete().filter_by(run_id=run_id, **which))


def _dtypes(table: Table) -> dict[str, type[pl.DataType]]:
    return {name: _DTYPES[table.c[name].type.python_type] for name in public_columns(table)}


def _shaped(table: Table, run_id: int, frame: pl.DataFrame) -> pl.DataFrame:
    if frame.is_empty():
        return pl.DataFrame(schema=_dtypes(table))
    frame = frame.with_columns(run_id=run_id).select(
        pl.col(n).cast(dtype) for n, dtype in _dtypes(table).items()
    )
    return frame.with_columns(pl.when(pl.col(pl.Float64).is_finite()).then(pl.col(pl.Float64)))


def _read(connection: Connection, table: Table, run_id: int) -> pl.DataFrame:
    query = select(*table.c[tuple(public_columns(table))]).filter_by(run_id=run_id).order_by(table.c.position)
    return pl.DataFrame(list(map(tuple, connection.execute(query))), _dtypes(table), orient="row")
