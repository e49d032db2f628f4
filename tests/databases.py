"""A test's own database. Plain drivers only, so that the package is never its own witness."""

import datetime
import gzip
import re
import secrets
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd
import pymysql

from tests.servers import Server

_TYPES = {
    "integer": "BIGINT",
    "boolean": "BIGINT",
    "floating": "DOUBLE",
    "mixed-integer-float": "DOUBLE",
    "date": "DATE",
}


class Database:
    """Each call has a connection of its own: it sees what is committed, from any thread, and locks nothing.

    SQL is sent as it is, `%` and `:` included.
    """

    url: str
    name: str
    is_sqlite: bool

    def connect(self) -> Any:
        """A driver connection in autocommit mode, for a test that holds a transaction open."""
        raise NotImplementedError

    def execute(self, *statements: str) -> None:
        with self._cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)

    def rows(self, sql: str) -> list[tuple]:
        with self._cursor() as cursor:
            cursor.execute(sql)
            return list(cursor.fetchall())

    def value(self, sql: str) -> Any:
        [(value,)] = self.rows(sql)
        return value

    def frame(self, sql: str) -> pd.DataFrame:
        """DECIMALs arrive as floats."""
        with self._cursor() as cursor:
            cursor.execute(sql)
            names = [column[0] for column in cursor.description]
            return pd.DataFrame.from_records(list(cursor.fetchall()), columns=names, coerce_float=True)

    def tables(self) -> set[str]:
        """Tables and views."""
        own = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"
        return {name for (name,) in self.rows(own if self.is_sqlite else "SHOW TABLES")}

    def put(self, table: str, frame: pd.DataFrame, key: str | Sequence[str] | None = None) -> None:
        """Create `table` with the frame's columns and rows, bit for bit; what is missing becomes NULL."""
        key = [key] if isinstance(key, str) else list(key or ())
        columns = [
            f"{_quote(name)} {_type(column)}{' NOT NULL' * (name in key)}" for name, column in frame.items()
        ]
        if key:
            columns.append(f"PRIMARY KEY ({', '.join(map(_quote, key))})")
        rows = list(zip(*(_values(column) for _, column in frame.items()), strict=True))
        target, mark = (_quote(table), "?") if self.is_sqlite else (_quote(table).replace("%", "%%"), "%s")
        with self._cursor() as cursor:
            cursor.execute(f"CREATE TABLE {_quote(table)} ({', '.join(columns)})")
            cursor.execute("BEGIN")
            cursor.executemany(f"INSERT INTO {target} VALUES ({', '.join([mark] * frame.shape[1])})", rows)
            cursor.execute("COMMIT")

    @contextmanager
    def _cursor(self) -> Iterator[Any]:
        with closing(self.connect()) as connection, closing(connection.cursor()) as cursor:
            yield cursor


class SqliteDatabase(Database):
    is_sqlite = True

    def __init__(self, path: Path) -> None:
        path.touch()
        self.path, self.name, self.url = path, path.name, f"sqlite:///{path}"

    def connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self.path, isolation_level=None, timeout=30, check_same_thread=False)


class MysqlDatabase(Database):
    """Creates a schema on `server`."""

    is_sqlite = False

    def __init__(self, server: Server) -> None:
        self.server = server
        self.name = f"test_{secrets.token_hex(6)}"
        self.url = server.url(self.name)
        server.execute(f"CREATE DATABASE {self.name} CHARACTER SET utf8mb4")

    def connect(self) -> pymysql.Connection:
        return self.server.connect(self.name)

    def restore(self, dump: Path) -> None:
        """Run a gzipped dump here, even one that drops and creates a schema of its own."""
        script = gzip.decompress(Path(dump).read_bytes()).decode()
        for schema in set(re.findall(r"^USE `?(\w+)`?;", script, re.MULTILINE)):
            script = re.sub(rf"(?<![\w@.])`?{schema}`?\.(?=[\w`])", f"{self.name}.", script)
        self.execute(*_statements(re.sub(r"(?m)^(USE|(DROP|CREATE) (SCHEMA|DATABASE)) .*", "", script)))

    def drop(self) -> None:
        # A transaction that the test left open would block the drop.
        sessions = f"SELECT id FROM information_schema.processlist WHERE db = '{self.name}'"
        for (session,) in self.server.execute(sessions):
            with suppress(pymysql.OperationalError):
                self.server.execute(f"KILL {session}")
        self.server.execute(f"DROP DATABASE IF EXISTS {self.name}")


def _quote(name: object) -> str:
    return "`" + str(name).replace("`", "``") + "`"


def _type(column: pd.Series) -> str:
    kind = pd.api.types.infer_dtype(column)
    if kind in ("datetime", "datetime64"):
        return "DATETIME(6)" if any(moment.microsecond for moment in column.dropna()) else "DATETIME"
    if kind in _TYPES:
        return _TYPES[kind]
    return f"VARCHAR({max([100, *(len(str(text)) for text in column.dropna())])})"


def _values(column: pd.Series) -> list[Any]:
    def stored(value: Any) -> Any:
        value = value.item() if hasattr(value, "item") else value
        return str(value) if isinstance(value, datetime.date) else value

    return [None if pd.isna(value) else stored(value) for value in column.tolist()]


def _statements(script: str) -> Iterator[str]:
    """Split as the mysql client does, for scripts that end each statement at the end of a line."""
    delimiter, lines = ";", []
    for line in script.split("\n"):
        text = line.strip()
        if text.startswith("DELIMITER "):
            delimiter = text.split()[1]
        elif text and not text.startswith(("--", "#")):
            lines.append(line)
            if text.endswith(delimiter):
                yield "\n".join(lines).rstrip().removesuffix(delimiter)
                lines = []
