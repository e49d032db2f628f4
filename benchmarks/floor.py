"""The least that storing a run's predictions can take: the server's work alone, on statements made before."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl

from benchmarks.peers import bulk
from benchmarks.process import Sample
from benchmarks.workspace import Source, Workspace
from pipeline.db.mysql.literals import row_sources

_STATEMENT_BYTES = 4_000_000
_OVERWRITE = "ON DUPLICATE KEY UPDATE a = VALUES(a), b = VALUES(b), c = VALUES(c), run = run + 1"


class WriteFloor:
    """Overwrites a key's three doubles, on two connections that each have one half of the keys."""

    def __init__(self, space: Workspace, source: Source) -> None:
        self._space = space
        self._source = source
        self._statements: list[bytes] = []

    def prepare(self) -> None:
        space, shape = self._space, self._source.shape
        key = bulk.query(space.peer_url, f"SELECT {shape.key} FROM {self._source.table}").to_series().sort()
        doubles = np.random.default_rng(1).normal(size=(3, len(key)))
        self._statements = [
            f"INSERT INTO write_floor (k, a, b, c) {rows} {_OVERWRITE}".encode()
            for rows in row_sources([key, *map(pl.Series, "abc", doubles)], _STATEMENT_BYTES)
        ]
        columns = f"k {shape.key_type} PRIMARY KEY, a DOUBLE, b DOUBLE, c DOUBLE, run INT DEFAULT 0"
        space.execute("DROP TABLE IF EXISTS write_floor", f"CREATE TABLE write_floor ({columns})")
        self.run()

    def run(self) -> Sample:
        start, middle = time.perf_counter(), len(self._statements) // 2
        with ThreadPoolExecutor(2) as threads:
            list(threads.map(self._send, (self._statements[:middle], self._statements[middle:])))
        return Sample(time.perf_counter() - start)

    def _send(self, statements: list[bytes]) -> None:
        with bulk.connect(self._space.peer_url) as connection:
            for statement in (b"BEGIN", *statements, b"COMMIT"):
                connection.query(statement)
