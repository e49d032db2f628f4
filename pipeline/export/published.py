"""A model's published run, with all that is stored of it."""

from dataclasses import dataclass
from typing import Any

from pipeline.db.database import Database
from pipeline.errors import InputError
from pipeline.forecast.model import AnyModel
from pipeline.formatting import short
from pipeline.model.model import Model
from pipeline.results.figures import ResultTables
from pipeline.results.history import Run
from pipeline.results.layout import Layout
from pipeline.results.store import ResultStore


@dataclass(frozen=True)
class Published:
    """`predictions` is a SELECT like the view's, which stays with this run if another is published."""

    store: ResultStore
    run: Run
    figures: ResultTables
    effects: dict[str, Any]
    any_model: AnyModel
    layout: Layout
    predictions: str

    @classmethod
    def read(cls, store: ResultStore, name: str) -> "Published":
        record = store.read(name)
        stored = store.predictions(record.run)
        return cls(
            store=store,
            run=record.run,
            figures=record.figures,
            effects=record.effects,
            any_model=store.model(record.run),
            layout=stored.layout,
            predictions=stored.select,
        )

    @property
    def model(self) -> Model:
        """The regression, for an export that writes out its formula."""
        if not isinstance(self.any_model, Model):
            raise InputError(
                f"{self.run.model} uses the built-in forecaster, which has no formula for this format to "
                "express. Export it with --format csv or json, or run it with a --formula."
            )
        return self.any_model

    @property
    def target(self) -> str:
        """Short enough for a title or an axis."""
        return short(self.run.summary.target, 30)

    @property
    def database(self) -> Database:
        return self.store.database

    @property
    def carried(self) -> dict[str, str]:
        """The source's columns that predictions hold, and the name that each has there."""
        return {c.name: name for c, name in zip(self.layout.columns, self.layout.names, strict=True)}
