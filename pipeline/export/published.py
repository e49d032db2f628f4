"""A model's published run, with all that is stored of it."""

from dataclasses import dataclass

from sqlalchemy import Connection

from pipeline.db.database import Database
from pipeline.model.model import Model
from pipeline.results import record
from pipeline.results.figures import ResultTables
from pipeline.results.history import Run
from pipeline.results.layout import Layout
from pipeline.results.storage import PredictionTable


@dataclass(frozen=True)
class Published:
    database: Database
    run: Run
    figures: ResultTables
    model: Model
    storage: PredictionTable

    @classmethod
    def read(cls, database: Database, name: str) -> "Published":
        def work(connection: Connection) -> Published:
            run = record.published(connection, name)
            figures, model = ResultTables.read(connection, run.run_id), record.model_of(connection, run)
            return cls(database, run, figures, model, record.storage_of(connection, run))

        return record.reading(database, work)

    @property
    def layout(self) -> Layout:
        assert self.storage.layout
        return self.storage.layout

    @property
    def carried(self) -> dict[str, str]:
        """The source's columns that predictions hold, and the name that each has there."""
        return {c.name: name for c, name in zip(self.layout.columns, self.layout.names, strict=True)}

    @property
    def predictions(self) -> str:
        """A SELECT like the view's, which stays with this run if another is published meanwhile."""
        return f"SELECT {self.storage.listing(self.database.is_sqlite)} FROM {self.storage.table}"
