"""The least that storing a run's predictions can take: the server's work alone, on statements made before."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl

from benchmarks.peers import bulk
from benchmarks.process import Sample
from benchmarks.workspace import Source, Workspace
from pipeline.db.mysql.literals import row_sources


def statements(space: Workspace, source: Source) -> list[bytes]:
    """The source's keys in order, each with three doubles."""
    key = bulk.query(space.peer_url, f"SELECT {source.shape.key} FROM {source.table}").to_series().sort()
    doubles = np.random.default_rng(1).normal(size=(3, len(key)))
    columns = [key, *map(pl.Series, "abc", doubles)]
    return [f"INSERT INTO write_floor {rows}".encode() for rows in row_sources(columns)]


def write(space: Workspace, source: Source, inserts: list[bytes]) -> Sample:
    """Two connections, each with one half of the keys in one transaction."""

    def send(half: list[bytes]) -> None:
        with bulk.connect(space.peer_url) as connection:
            for statement in (b"BEGIN", *half, b"COMMIT"):
                connection.query(statement)

    columns = f"k {source.shape.key_type} PRIMARY KEY, a DOUBLE, b DOUBLE, c DOUBLE"
    space.execute(f"CREATE TABLE write_floor ({columns})")
    try:
        start, middle = time.perf_counter(), len(inserts) // 2
        with ThreadPoolExecutor(2) as threads:
            list(threads.map(send, (inserts[:middle], inserts[middle:])))
        return Sample(time.perf_counter() - start)
    finally:
        space.execute("DROP TABLE write_floor")
