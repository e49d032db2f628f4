"""`pipeline export`: a model as SQL, a workbook or JSON, or its predictions as CSV. It needs only SELECT."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from pipeline.commands.context import RunContext, scratch
from pipeline.dataset.rows import Dataset
from pipeline.dataset.spool import Spool
from pipeline.db.database import Database
from pipeline.errors import InputError
from pipeline.export.csv_rows import csv_chunks
from pipeline.export.published import Published
from pipeline.export.sql.statement import statement
from pipeline.export.sql.survey import Survey
from pipeline.export.workbook import lesson
from pipeline.extract.scan import extract
from pipeline.extract.source import Source, reflect
from pipeline.monitor import log
from pipeline.options.job import Job
from pipeline.prepare.planning import prepare
from pipeline.prepare.source_plan import plan_source
from pipeline.results.history import Run
from pipeline.results.store import ResultStore


@dataclass(frozen=True)
class Exported:
    run: Run
    content: bytes | Iterator[bytes]

    @property
    def chunks(self) -> Iterator[bytes]:
        return iter([self.content]) if isinstance(self.content, bytes) else self.content


def as_json(name: str, results_url: str) -> Exported:
    with ResultStore.at(results_url, read_only=True) as store:
        run = store.read(name).run
        return Exported(run, f"{store.model_document(run)}\n".encode())


def as_sql(name: str, source_url: str, results_url: str) -> Exported:
    with opened(name, results_url) as (published, spool), source_of(published, source_url, spool) as source:
        text = statement(published, source, Survey.of(published, source, spool))
        return Exported(published.run, text.encode())


def as_workbook(name: str, source_url: str, results_url: str) -> Exported:
    from pipeline.export.workbook.book import workbook

    with opened(name, results_url) as (published, spool):
        lesson.check(published)
        with source_of(published, source_url, spool) as source:
            rows = _rows_as_fitted(published.run, source, spool)
        return Exported(published.run, workbook(lesson.Lesson.of(published, rows)))


@contextmanager
def as_csv(name: str, results_url: str) -> Iterator[Exported]:
    """Its content is made as it is read, from a spool that lasts until the block ends."""
    with opened(name, results_url) as (published, spool):
        source = reflect(published.database, Job(query=published.predictions))
        rows = extract(source, [column.name for column in source.columns], spool)
        if not rows.height and published.run.job.store == "scored":
            log.warning("there are no rows: --store scored keeps only those whose target is unknown.")
        yield Exported(published.run, csv_chunks(rows))


@contextmanager
def opened(name: str, results_url: str) -> Iterator[tuple[Published, Spool]]:
    with ResultStore.at(results_url, read_only=True) as store, scratch() as spool:
        yield Published.read(store, name), spool


@contextmanager
def source_of(published: Published, source_url: str, spool: Spool) -> Iterator[Source]:
    with Database.at(source_url, read_only=True) as database:
        RunContext(database, published.store, spool.executor.monitor).check_origin(published.run)
        yield reflect(database, published.run.job)


def _rows_as_fitted(run: Run, source: Source, spool: Spool) -> Dataset:
    again = f"Run the model again, with `pipeline run --name {run.model}`, and export that."
    if not run.fingerprint:
        raise InputError(
            f"the source has changed since run {run.run_id}: it has rows added by predict. {again}"
        )
    try:
        asked = plan_source(run.job, source.columns, source.unique)
        plan = prepare(asked, extract(source, asked.wanted, spool))
    except InputError as error:
        raise InputError(f"the source has changed since run {run.run_id}: {error}") from None
    if plan.fingerprint != run.fingerprint:
        raise InputError(
            f"the source has changed since run {run.run_id}, or another version of pipeline made it. {again}"
        )
    return plan.rows
