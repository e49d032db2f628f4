import polars as pl
import pytest

from pipeline.dataset.columns import Column, Columns
from pipeline.dataset.executor import executor
from pipeline.dataset.rows import Dataset
from pipeline.dataset.spool import Spool
from pipeline.monitor import RunMonitor

_KINDS = {pl.Int64: ("integer", "int", "BIGINT"), pl.Float64: ("number", "float", "DOUBLE")}


@pytest.fixture
def rows_of(tmp_path):
    """`rows_of(frame, size)` spools a polars frame in partitions of that size, with no database."""
    with executor(RunMonitor()) as threads:

        def spooled(frame, size=1000):
            columns = (Column(c.name, *_KINDS.get(c.dtype, ("text", "text", "VARCHAR"))) for c in frame)
            return Dataset.of(Columns("t", columns), frame.iter_slices(size), Spool(tmp_path, threads))

        yield spooled
