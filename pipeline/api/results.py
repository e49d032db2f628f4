"""A fitted model in Python: its figures, and the questions that can be put to it."""

import json
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pipeline.api import arguments
from pipeline.api.answers import Comparison, Displayed, WhatIf
from pipeline.errors import InputError

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    from matplotlib.figure import Figure

    from pipeline.commands.decisions.stored_model import StoredModel
    from pipeline.commands.decisions.subject import Subject
    from pipeline.commands.fit import FittedFrame
    from pipeline.evaluate.summary import RunSummary
    from pipeline.results.figures import ResultTables
    from pipeline.results.record import StoredRun


class Result(Displayed, ABC):
    """What a run and a fit of a frame have in common. It prints as the summary."""

    @property
    @abstractmethod
    def _fitted(self) -> "StoredModel | FittedFrame": ...

    @property
    @abstractmethod
    def _figures(self) -> "ResultTables": ...

    @property
    @abstractmethod
    def _summary(self) -> "RunSummary": ...

    @property
    @abstractmethod
    def effects(self) -> dict[str, Any]:
        """The main drivers, each with its sentence, its slopes and its curves."""

    @cached_property
    def coefficients(self) -> "pd.DataFrame":
        return self._table(self._figures.coefficients)

    @cached_property
    def metrics(self) -> "pd.DataFrame":
        return self._table(self._figures.metrics)

    @cached_property
    def diagnostics(self) -> "pd.DataFrame":
        return self._table(self._figures.diagnostics)

    @cached_property
    def drivers(self) -> "pd.DataFrame":
        return self._table(self._figures.drivers)

    def predict(self, frame: Any = None, **unknown: object) -> Any:
        """`predicted`, its interval and a `note` for each row: with a pandas frame's index, or in polars."""
        from pipeline.commands.decisions.predict_frame import predict_frame
        from pipeline.extract.frame import FrameSource

        arguments.refuse_others("predict", unknown)
        rows = FrameSource.of(frame)
        with self._opened() as subject:
            return _like(frame, predict_frame(subject, rows))

    def explain(self, frame: Any = None, *, where: str | None = None, **unknown: object) -> Any:
        """The predictions of a frame's rows, or of the model's own that match `where`, in parts.

        The columns are `base`, one for each input, and `predicted`, their sum. Without rows: the drivers.
        """
        from pipeline.commands.decisions.explain import explain
        from pipeline.export.answers import parts_table
        from pipeline.extract.frame import FrameSource

        arguments.refuse_others("explain", unknown)
        where = arguments.condition(where)
        if frame is None and not where:
            return self.drivers
        if frame is not None and where:
            raise InputError("explain takes a frame or a where, not both.")
        with self._opened() as subject:
            explanation = explain(subject, where, None if frame is None else FrameSource.of(frame))
        if frame is not None:
            return _like(frame, parts_table(explanation))
        index = explanation.keys.to_pandas().set_index(explanation.keys.columns).index
        return parts_table(explanation).to_pandas().set_axis(index)

    def whatif(
        self,
        set: Any = None,
        *,
        by: Any = None,
        where: str | None = None,
        frame: Any = None,
        **unknown: object,
    ) -> WhatIf:
        """The predicted totals before and after a change, of the model's own rows or of a `frame`.

        >>> result.whatif({"price": "+5%"}, by="brand")
        """
        from pipeline.commands.decisions.whatif import whatif
        from pipeline.extract.frame import FrameSource

        arguments.refuse_others("whatif", unknown)
        settings, by, where = arguments.settings(set), arguments.column_names(by), arguments.condition(where)
        rows = None if frame is None else FrameSource.of(frame)
        with self._opened() as subject:
            return WhatIf(subject.name, whatif(subject, settings, by, where, rows))

    def compare(self, other: "Result") -> Comparison:
        """Both models' out-of-sample errors, on the rows that both predict."""
        from pipeline.commands.decisions.compare import compare_models

        if not isinstance(other, Result):
            raise InputError(f"compare takes a result of fit, run or show, not {type(other).__name__}.")
        with self._opened() as first, other._opened() as second:
            return Comparison(compare_models(first, second))

    def plots(self) -> dict[str, "Figure"]:
        """The report's plots as Matplotlib figures, by their titles."""
        from pipeline.commands.decisions.plots import plots

        with self._opened() as subject:
            return plots(subject, self._summary, self.effects)

    def __str__(self) -> str:
        from pipeline.export.summary import summary_text

        return summary_text(self._summary, self._figures, self.effects)

    def _table(self, table: "pl.DataFrame") -> "pd.DataFrame":
        return table.to_pandas()

    def _opened(self) -> AbstractContextManager["Subject"]:
        from pipeline.commands.decisions.subject import opened

        return opened(self._fitted)


@dataclass(frozen=True, repr=False, eq=False)
class RunResult(Result):
    """`status` is "published" or "unchanged". Either way the frames hold the rows of the model's views."""

    model: str
    run_id: int
    status: str
    seconds: dict[str, float]
    _record: "StoredRun"
    _stored: "StoredModel"

    @property
    def summary(self) -> dict[str, Any]:
        """What the run chose, counted and warns of."""
        return self._record.run.summary_document

    @property
    def effects(self) -> dict[str, Any]:
        return dict(self._record.effects)

    def predictions(self) -> "pd.DataFrame":
        """Read from the database. They are this result's even after a later run, while it is kept."""
        from pipeline.commands.lookup import predictions

        return predictions(self._record.run, self._stored.results)

    def __str__(self) -> str:
        return f"{self.model}: run {self.run_id} {self.status}.\n{super().__str__()}"

    @property
    def _fitted(self) -> "StoredModel":
        return self._stored

    @property
    def _figures(self) -> "ResultTables":
        return self._record.figures

    @property
    def _summary(self) -> "RunSummary":
        return self._record.run.summary


@dataclass(frozen=True, repr=False, eq=False)
class FitResult(Result):
    """A fit of a frame. Its frames are those of a run, less `run_id`."""

    _frame: "FittedFrame"

    @property
    def model(self) -> str:
        return self._frame.job.model_name

    @property
    def seconds(self) -> dict[str, float]:
        return self._frame.seconds

    @property
    def summary(self) -> dict[str, Any]:
        """What the fit chose, counted and warns of."""
        return dict(json.loads(json.dumps(self._summary.to_document())))

    @property
    def effects(self) -> dict[str, Any]:
        return dict(self._frame.evaluation.documents.get("effects", {}))

    def predictions(self) -> "pd.DataFrame":
        """The rows that a run would publish, forecasts included."""
        return self._frame.predictions.to_pandas()

    def _table(self, table: "pl.DataFrame") -> "pd.DataFrame":
        return table.drop("run_id").to_pandas()

    @property
    def _fitted(self) -> "FittedFrame":
        return self._frame

    @property
    def _figures(self) -> "ResultTables":
        return self._frame.figures

    @property
    def _summary(self) -> "RunSummary":
        return self._frame.evaluation.summary


def _like(frame: Any, table: "pl.DataFrame") -> Any:
    """In the library of `frame`, and with its index."""
    from pipeline.extract.frame import is_pandas

    return table.to_pandas().set_axis(frame.index) if is_pandas(frame) else table
