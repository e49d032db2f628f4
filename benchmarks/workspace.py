"""Where a benchmark runs: a schema whose source tables outlast it, and a folder that does not."""

from dataclasses import dataclass
from pathlib import Path

from benchmarks.shapes import Shape
from pipeline.db.catalog import catalog
from pipeline.db.database import Database
from pipeline.db.insert import insert
from tests.servers import Server

SCHEMA = "pipeline_bench"
SMALL = 1000
USUAL = 100_000
LARGE = 1_000_000
_KEPT = "data_"


@dataclass(frozen=True)
class Source:
    shape: Shape
    rows: int
    table: str
    url: str


class Workspace:
    def __init__(self, server: Server, folder: Path, scale: float) -> None:
        self.server, self.folder, self._scale = server, folder, scale
        self.peer_url = server.url(SCHEMA).partition("?")[0]
        # Plain TCP for every side: the drivers' defaults differ.
        self.url = f"{self.peer_url}?ssl_mode=disabled"
        server.execute(f"CREATE DATABASE IF NOT EXISTS {SCHEMA}")
        for name, kind in self.execute("SHOW FULL TABLES"):
            if not name.startswith(_KEPT):
                self.execute(f"DROP {'VIEW' if kind == 'VIEW' else 'TABLE'} `{name}`")

    def execute(self, *statements: str) -> list[tuple]:
        return self.server.execute(f"USE {SCHEMA}", *statements)

    def scaled(self, rows: int) -> int:
        return rows if rows <= SMALL else max(SMALL, round(rows * self._scale))

    def source(self, shape: Shape, rows: int, sqlite: bool = False) -> Source:
        """The table of this shape and size, before scaling; generated unless an earlier run left it."""
        rows = self.scaled(rows)
        url = f"sqlite:///{self.folder / 'bench.db'}" if sqlite else self.url
        table = f"{_KEPT}{shape.name}_{rows}"
        with Database.at(url, create=True) as database, database.transaction() as connection:
            if not catalog(connection).find(table):
                frame = shape.frame(rows)
                # Under another name until it is whole, so that half a table is never reused.
                connection.exec_driver_sql("DROP TABLE IF EXISTS unfinished")
                connection.exec_driver_sql(shape.create("unfinished", frame, sqlite))
                for part in frame.iter_slices(100_000):
                    insert(connection, "unfinished", part)
                connection.exec_driver_sql(f"ALTER TABLE unfinished RENAME TO {table}")
            # Into the buffer pool, so that the first side does not pay for the disk.
            connection.exec_driver_sql(f"SELECT SUM({shape.target}) FROM {table}").all()
        return Source(shape, rows, table, url)

    def csv(self, shape: Shape, rows: int) -> Path:
        path = self.folder / f"{shape.name}_{self.scaled(rows)}.csv"
        if not path.exists():
            shape.frame(self.scaled(rows)).write_csv(path)
        return path
