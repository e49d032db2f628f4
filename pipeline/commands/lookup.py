"""`pipeline show`, `pipeline runs`, and a run's predictions as a DataFrame. They need only SELECT."""

from typing import TYPE_CHECKING

from sqlalchemy import Connection

from pipeline.commands.context import scratch
from pipeline.dataset import dates
from pipeline.dataset.rows import Batch
from pipeline.db.address import Address
from pipeline.db.database import Database
from pipeline.db.migrate import revision
from pipeline.extract.scan import extract
from pipeline.extract.source import reflect
from pipeline.options.job import Job
from pipeline.results import history, record, views
from pipeline.results.history import Run
from pipeline.results.record import StoredRun

if TYPE_CHECKING:
    import pandas as pd


def show(name: str, url: str) -> StoredRun:
    with Database.at(url, read_only=True) as database:
        return record.reading(database, lambda c: record.record_of(c, record.published(c, name)))


def runs(
    name: str | None, limit: int, url: str
) -> tuple[list[Run], set[int | None], dict[int, float | None]]:
    """The latest runs, the ids of those that the views show, and each one's test RMSE."""

    def work(connection: Connection) -> tuple[list[Run], set[int | None], dict[int, float | None]]:
        found = history.latest(connection, name and record.known_model(connection, name), limit)
        shown = {views.shown_run(connection, model) for model in {run.model for run in found}}
        return found, shown, history.test_rmse(connection, [run.run_id for run in found])

    with Database.at(url, read_only=True) as database:
        return record.reading(database, work) if name or database.transact(revision) else ([], set(), {})


def predictions(run: Run, address: Address) -> "pd.DataFrame":
    import pandas as pd
    import polars as pl

    with Database(address, read_only=True) as database, scratch() as spool:
        storage = record.reading(database, lambda connection: record.storage_of(connection, run))
        query = f"SELECT {storage.listing(database.is_sqlite)} FROM {storage.table}"
        source = reflect(database, Job(query=query))
        rows = extract(source, [column.name for column in source.columns], spool)
        batches, frame = [Batch(rows.columns, part) for part in rows.parts], {}
        assert storage.layout
        carried = zip(storage.layout.names, storage.layout.columns, strict=True)
        dated = {name: c.date_format for name, c in carried if c.kind == "date" and c.date_format}
        for column in rows.columns:
            values = pl.concat(batch.raw(column.name) for batch in batches)
            if column.name in dated:
                values = dates.parse(values, dated[column.name])
            elif column.kind == "binary":
                values = values.str.decode("hex")
            frame[column.name] = values.to_pandas()
        return pd.DataFrame(frame)
