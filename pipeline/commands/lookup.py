"""`pipeline show`, `pipeline runs`, and a run's predictions as a DataFrame. They need only SELECT."""

from typing import TYPE_CHECKING

import polars as pl

from pipeline.commands.context import scratch
from pipeline.dataset.rows import DTYPES, Batch, Dataset, frame_of
from pipeline.db.address import Address
from pipeline.db.database import Database
from pipeline.extract.frame import as_typed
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

    with Database(address, read_only=True) as database, scratch() as spool:
        stored = ResultStore(database).predictions(run)
        source = reflect(database, Job(query=stored.select))
        names = [column.name for column in source.columns]
        rows = extract(source, names, spool)
        carried = dict(zip(stored.layout.names, stored.layout.columns, strict=True))
        whole = _whole(rows)
        typed = {name: as_typed(whole.raw(name), carried.get(name, whole.columns[name])) for name in names}
        return pd.DataFrame({name: values.to_pandas() for name, values in typed.items()})


def _whole(rows: Dataset) -> Batch:
    nothing = frame_of(pl.Series(dtype=DTYPES[column.storage]) for column in rows.columns)
    return Batch(
        rows.columns, pl.concat([nothing, *(Batch(rows.columns, part).whole for part in rows.parts)])
    )
