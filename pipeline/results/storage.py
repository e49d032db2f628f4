"""What one command stores: its spool, its table of predictions and that table's seal."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

from sqlalchemy import Connection, Select, literal_column, select

from pipeline.dataset.spool import folder_for
from pipeline.db.backend import Backend
from pipeline.db.database import backend_of
from pipeline.db.failures import UnknownCollation
from pipeline.db.schema import batches, storage
from pipeline.results.layout import Layout

State = Literal["unfinished", "kept"]


@dataclass(frozen=True)
class PredictionTable:
    """`prefix` begins the name of its view: the model's for a run, another for `predict --from`.

    The token is random, so these tables can be no user's, and a dead run can write to no other's.
    """

    token: str
    model: str
    run_id: int
    prefix: str | None
    state: State
    spool: Path
    layout: Layout | None = None

    @classmethod
    def new(cls, model: str, run_id: int, prefix: str | None, spool_root: str | None) -> Self:
        token = secrets.token_hex(6)
        return cls(token, model, run_id, prefix, "unfinished", folder_for(spool_root, token))

    @property
    def is_run(self) -> bool:
        return self.prefix == self.model

    @property
    def table(self) -> str:
        return f"pipeline_rows_{self.run_id}_{self.token}"

    @property
    def seal(self) -> str:
        return f"pipeline_seal_{self.run_id}_{self.token}"

    def select(self, backend: Backend, alias: str = "stored_rows") -> Select[Any]:
        assert self.layout
        rows = self.layout.table(self.table, backend).alias(alias)
        return select(
            literal_column(str(self.run_id)).label("run_id"), *self.layout.public_columns(rows, backend)
        )

    def register(self, connection: Connection) -> None:
        row = {
            "token": self.token,
            "model": self.model,
            "run_id": self.run_id,
            "prefix": self.prefix,
            "state": self.state,
            "spool": str(self.spool),
        }
        connection.execute(storage.insert(), row)

    def mark(self, connection: Connection, state: State) -> None:
        connection.execute(storage.update().filter_by(token=self.token), {"state": state})
        connection.execute(batches.delete().filter_by(token=self.token))

    def create(self, connection: Connection, layout: Layout) -> Self:
        """MySQL commits the table at once, so it may be there when the transaction is repeated."""
        backend = backend_of(connection)
        try:
            backend.create_table(connection, layout.table(self.table, backend))
        except UnknownCollation:
            # The source is on another kind of server.
            return self.create(connection, layout.without_collations())
        connection.execute(storage.update().filter_by(token=self.token), {"layout": layout.to_json()})
        return replace(self, layout=layout)

    def widen(self, connection: Connection, longest: Sequence[int]) -> None:
        """Make room for values of these lengths. SQLite has no lengths."""
        assert self.layout
        wider = self.layout.widened(longest)
        if wider != self.layout:
            backend = backend_of(connection)
            backend.widen(connection, wider.table(self.table, backend), wider.fields)
            connection.execute(storage.update().filter_by(token=self.token), {"layout": wider.to_json()})

    def close(self, connection: Connection) -> None:
        """Create the seal, once all else is committed.

        A MySQL reader whose snapshot is older would see part of the rows. The view reads the seal, which
        that snapshot lacks, so it gets the retryable error 1412. The seal is empty, so one step makes it.
        """
        if not backend_of(connection).transactional_ddl:
            connection.exec_driver_sql(
                f"CREATE TABLE IF NOT EXISTS {self.seal} (n INT PRIMARY KEY) ENGINE=InnoDB"
            )

    def remove(self, connection: Connection) -> None:
        """The record goes last, so that a removal that is cut short is taken up again."""
        for table in (self.table, self.seal):
            connection.exec_driver_sql(f"DROP TABLE IF EXISTS {table}")
        connection.execute(batches.delete().filter_by(token=self.token))
        connection.execute(storage.delete().filter_by(token=self.token))


def stored(connection: Connection, **which: object) -> list[PredictionTable]:
    """The newest run's first."""
    rows = connection.execute(select(storage).filter_by(**which).order_by(storage.c.run_id.desc())).mappings()
    return [
        PredictionTable(
            token=row["token"],
            model=row["model"],
            run_id=row["run_id"],
            prefix=row["prefix"],
            state=row["state"],
            spool=Path(row["spool"]),
            layout=row["layout"] and Layout.from_json(row["layout"]),
        )
        for row in rows
    ]


def kept_runs(connection: Connection, model: str) -> list[PredictionTable]:
    return stored(connection, model=model, prefix=model, state="kept")


def owners(connection: Connection) -> dict[str, tuple[str, str]]:
    """For each prefix that has or had a view, in lower case: its model, and its spelling."""
    query = select(storage.c.model, storage.c.prefix).where(storage.c.layout.is_not(None)).distinct()
    return {prefix.lower(): (model, prefix) for model, prefix in connection.execute(query)}
