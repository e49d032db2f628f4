"""The model that a question is about, with its rows: a run and its table, or a fit and its frame."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, Protocol, Self

import orjson

from pipeline.commands.context import RunContext, scratch
from pipeline.commands.decisions.stored_model import StoredModel
from pipeline.commands.fit import FittedFrame
from pipeline.dataset.columns import Columns
from pipeline.dataset.rows import Dataset
from pipeline.dataset.spool import Spool
from pipeline.db.database import Database
from pipeline.explanation import sandwich
from pipeline.explanation.forecast import ForecastPredictor
from pipeline.explanation.predictor import Predictor
from pipeline.explanation.regression import RegressionPredictor
from pipeline.extract.frame import OWNER, FrameSource
from pipeline.extract.scan import extract
from pipeline.extract.source import Source, reflect
from pipeline.forecast.model import AnyModel, Forecaster
from pipeline.options.job import Job
from pipeline.results.store import ResultStore


class RowSource(Protocol):
    """A table, a query or a frame."""

    @property
    def columns(self) -> Columns: ...

    @property
    def unique(self) -> Sequence[tuple[str, ...]]: ...

    def where(self, condition: str | None) -> Self: ...

    def read(self, names: Sequence[str], spool: Spool) -> Dataset: ...


@dataclass(frozen=True)
class TableSource:
    database: Database
    job: Job

    @cached_property
    def _source(self) -> Source:
        return reflect(self.database, self.job)

    @property
    def columns(self) -> Columns:
        return self._source.columns

    @property
    def unique(self) -> Sequence[tuple[str, ...]]:
        return self._source.unique

    def where(self, condition: str | None) -> Self:
        if not condition:
            return self
        # The line breaks end a comment in the user's SQL.
        both = f"(\n{self.job.where}\n) AND (\n{condition}\n)" if self.job.where else condition
        return replace(self, job=replace(self.job, where=both))

    def read(self, names: Sequence[str], spool: Spool) -> Dataset:
        return extract(self._source, names, spool)


@dataclass(frozen=True, kw_only=True)
class Subject:
    """Each function is called only by a question that needs it. `carried` names the predictions' columns."""

    name: str
    run_id: int | None
    job: Job
    model: AnyModel
    date_formats: Mapping[str, str]
    origin: object  # equal for two subjects that have one table or frame
    source: Callable[[], RowSource]
    predictions: Callable[[], RowSource]
    carried: Callable[[], Mapping[str, str]]
    document: Callable[[str], Mapping[str, Any] | None]
    spool: Spool

    @cached_property
    def predictor(self) -> Predictor:
        """With the classic covariance. `with_intervals` follows --std-errors."""
        return predictor_of(self.model)

    @property
    def nested_in(self) -> Mapping[str, str]:
        """Each input that a category decides, and that category."""
        return dict((self.document("effects") or {}).get("nested_in", {}))

    @property
    def with_intervals(self) -> Predictor:
        if isinstance(self.model, Forecaster):
            return self.predictor
        robust = self.job.std_errors != "classic"
        covariance = self.document("covariance") if robust else None
        sandwiches = sandwich.from_document(covariance) if covariance else None
        return RegressionPredictor.of(self.model, sandwiches, robust=robust, penalised=bool(self.job.ridge))


def predictor_of(model: AnyModel) -> Predictor:
    return ForecastPredictor(model) if isinstance(model, Forecaster) else RegressionPredictor(model)


@contextmanager
def opened(model: StoredModel | FittedFrame) -> Iterator[Subject]:
    with scratch() as spool, ExitStack() as stack:
        if isinstance(model, FittedFrame):
            yield _of_frame(model, spool)
        else:
            store = ResultStore(stack.enter_context(Database(model.results, read_only=True)))
            yield _of_run(model, store, stack, spool)


def _of_frame(fitted: FittedFrame, spool: Spool) -> Subject:
    return Subject(
        name=fitted.job.model_name,
        run_id=None,
        job=fitted.job,
        model=fitted.model,
        date_formats=fitted.evaluation.summary.date_formats,
        origin=OWNER,
        source=lambda: fitted.source,
        predictions=lambda: FrameSource.of(fitted.predictions),
        carried=lambda: fitted.carried,
        document=fitted.evaluation.documents.get,
        spool=spool,
    )


def _of_run(stored: StoredModel, store: ResultStore, stack: ExitStack, spool: Spool) -> Subject:
    run = stored.run

    @cache
    def source() -> RowSource:
        database = stack.enter_context(Database(stored.source, read_only=True))
        RunContext(database, store, spool.executor.monitor).check_origin(run)
        return TableSource(database, run.job)

    def carried() -> Mapping[str, str]:
        layout = store.predictions(run).layout
        return {column.name: name for column, name in zip(layout.columns, layout.names, strict=True)}

    return Subject(
        name=run.model,
        run_id=run.run_id,
        job=run.job,
        model=store.model(run),
        date_formats=run.summary.date_formats,
        origin=(run.origin or str(stored.results), run.job.table, run.job.query),
        source=source,
        predictions=lambda: TableSource(store.database, Job(query=store.predictions(run).select)),
        carried=carried,
        document=lambda name: orjson.loads(store.document(run, name) or "null"),
        spool=spool,
    )
