"""`pipeline show`, `pipeline runs`, and a run's predictions as a DataFrame. They need only SELECT."""

from typing import TYPE_CHECKING

from pipeline.commands.context import scratch
from pipeline.dataset import dates
from pipeline.dataset.rows import Batch
from pipeline.db.address import Address
from pipeline.db.database import Database
from pipeline.extract.scan import extract
from pipeline.extract.source import reflect
from pipeline.options.job import Job
from pipeline.results.history import ListedRun, Run
from pipeline.results.record import StoredRun
from pipeline.results.store import ResultStore

if TYPE_CHECKING:
    import pandas as pd


def show(name: str, url: str) -> StoredRun:
    with ResultStore.at(url, read_only=True) as store:
        return store.read(name)


def runs(name: str | None, limit: int, url: str) -> list[ListedRun]:
    with ResultStore.at(url, read_only=True) as store:
        return store.runs(name, limit)


def predictions(run: Run, address: Address) -> "pd.DataFrame":
    import pandas as pd
    import polars as pl

    with Database(address, read_only=True) as database, scratch() as spool:
        stored = ResultStore(database).predictions(run)
        source = reflect(database, Job(query=stored.select))
        rows = extract(source, [column.name for column in source.columns], spool)
        batches, frame = [Batch(rows.columns, part) for part in rows.parts], {}
        carried = zip(stored.layout.names, stored.layout.columns, strict=True)
        dated = {name: c.date_format for name, c in carried if c.kind == "date" and c.date_format}
        for column in rows.columns:
            values = pl.concat(batch.raw(column.name) for batch in batches)
            if column.name in dated:
                values = dates.parse(values, dated[column.name])
            elif column.kind == "binary":
                values = values.str.decode("hex")
            frame[column.name] = values.to_pandas()
        return pd.DataFrame(frame)
