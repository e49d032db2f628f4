"""The `Backend` for SQLite."""

import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from itertools import chain
from typing import Any

import polars as pl
from sqlalchemy import ClauseElement, ColumnElement, Connection, Engine, Table, case, create_engine, event
from sqlalchemy.dialects.sqlite.base import SQLiteDialect

from pipeline.dataset.columns import Column
from pipeline.db.backend import Backend, Catalog, SqlType
from pipeline.db.database import quote
from pipeline.db.lock import Lock
from pipeline.db.sqlite import driver, literals, locks
from pipeline.db.sqlite.address import SqliteAddress
from pipeline.db.sqlite.columns import describe, unique_keys
from pipeline.errors import InputError

# Old builds bind at most 999 values in a statement.
_BOUND_VALUES = 900
_DOUBLE_DIGITS = 15
_STORAGE_TYPES = {"int": "INTEGER", "uint": "INTEGER", "float": "REAL", "text": "TEXT"}
_VALUE_TYPES = {
    pl.Int64: "INTEGER",
    pl.Float64: "REAL",
    pl.String: "TEXT",
    pl.Binary: "BLOB",
    pl.Boolean: "BOOLEAN",
    pl.Date: "DATE",
    pl.Datetime: "DATETIME",
    pl.Time: "TIME",
}


class SqliteBackend(Backend):
    transactional_ddl = True
    parallel_writes = False
    ignores_case = True
    enforces_types = False
    indexes_afterwards = False

    counter_type = SqlType("INTEGER")
    serial_type = SqlType("INTEGER")

    _dialect = SQLiteDialect(paramstyle="named")

    def __init__(self, address: SqliteAddress) -> None:
        self._address = address
        self._signals: list[KeyboardInterrupt] = []

    def engine(self, read_only: bool, **options: Any) -> Engine:
        engine = create_engine("sqlite://", **options)
        # Python's driver begins no transaction before DDL, and a late write lock could not wait.
        begin = "BEGIN" if read_only else "BEGIN IMMEDIATE"
        event.listen(engine, "begin", lambda connection: connection.exec_driver_sql(begin))
        return engine

    def connect(self, read_only: bool, silence: float | None) -> driver.SqliteConnection:
        return driver.connect(self._address, read_only, self._signals)

    def translate(self, error: BaseException | None) -> BaseException | None:
        if self._signals:
            return self._signals.pop()
        return driver.failure(error, self._address) if isinstance(error, sqlite3.Error) else None

    def holding(self, lock: Lock, names: Iterable[str], wait: float) -> AbstractContextManager[None]:
        return locks.holding(self._address.path, names, wait)

    def use_server_zone(self, connection: Connection) -> None:
        """SQLite has no time zones."""

    def literal(self, text: str) -> str:
        return literals.literal(text)

    def catalog(self, connection: Connection) -> Catalog:
        tables = connection.exec_driver_sql(
            "SELECT name, type FROM sqlite_master WHERE type IN ('table', 'view')"
        )
        return Catalog({name: kind == "view" for name, kind in tables}, self.ignores_case)

    def unique_keys(self, connection: Connection, table: str) -> list[tuple[str, ...]]:
        return unique_keys(connection, table)

    def describe(
        self, connection: Connection, relation: str, keys: Sequence[str]
    ) -> list[tuple[Column, str]]:
        return describe(connection, relation, keys)

    def children(self, connection: Connection, table: str) -> list[str]:
        name = self.literal(table)
        query = (
            "SELECT DISTINCT t.name FROM sqlite_master t, pragma_foreign_key_list(t.name) k "
            f"WHERE t.type = 'table' AND k.`table` = {name} COLLATE NOCASE AND t.name <> {name}"
        )
        return sorted(connection.exec_driver_sql(query).scalars())

    def has_transactions(self, connection: Connection, table: str) -> bool:
        return True

    def column_type(self, column: Column, *, short: bool) -> SqlType:
        return SqlType("BLOB" if column.kind == "binary" else _STORAGE_TYPES[column.storage])

    def value_type(self, values: pl.Series, longest_varchar: int) -> SqlType:
        if values.dtype != pl.Decimal:
            return SqlType(_VALUE_TYPES[type(values.dtype)])
        # SQLite would make a double of it.
        digits = values.cast(pl.String).str.replace_all(r"\D", "").str.strip_chars("0").str.len_chars()
        return SqlType("TEXT" if (digits > _DOUBLE_DIGITS).any() else "NUMERIC")

    def label_type(self, labels: Sequence[str]) -> SqlType:
        return SqlType("INTEGER")

    def label_text(self, column: ColumnElement[Any], labels: Sequence[str]) -> ColumnElement[Any]:
        return case(dict(enumerate(labels, 1)), value=column)

    def _own_table_options(self, table: Table) -> str:
        # A key of one INTEGER is the row id itself.
        key = [column.type.compile(self._dialect) for column in table.primary_key]
        return "" if key in ([], ["INTEGER"]) else "WITHOUT ROWID"

    def _user_table_options(self, connection: Connection) -> str:
        return ""

    def widen(self, connection: Connection, table: Table, names: Iterable[str]) -> None:
        """SQLite has no lengths."""

    def rename(self, connection: Connection, *renames: tuple[str, str]) -> None:
        for old, new in renames:
            connection.exec_driver_sql(f"ALTER TABLE {quote(old)} RENAME TO {quote(new)}")

    def define_view(self, connection: Connection, name: str, select: ClauseElement | str) -> None:
        text = select if isinstance(select, str) else self.sql(select)
        self.drop_view(connection, name)
        connection.exec_driver_sql(f"CREATE VIEW {quote(name)} AS {text}")

    def update_statistics(self, connection: Connection, table: str) -> None:
        # A sample of each index is enough, and takes the same time at any size.
        connection.exec_driver_sql("PRAGMA analysis_limit = 1000")
        connection.exec_driver_sql(f"ANALYZE {quote(table)}")

    def view_definition(self, connection: Connection, name: str) -> str | None:
        query = f"SELECT sql FROM sqlite_master WHERE name = {self.literal(name)}"
        return connection.exec_driver_sql(query).scalar()

    def send_rows(self, connection: Connection, head: str, columns: list[pl.Series]) -> None:
        """SQLite's parser may round a double by an ulp, so values are bound, many rows to a statement."""
        if any(column.dtype == pl.UInt64 and (column >= 2**63).any() for column in columns):
            raise InputError(
                "SQLite holds no integer above 2^63 - 1. CAST such a column to text in a --query."
            )
        values = tuple(chain.from_iterable(zip(*(column.to_list() for column in columns), strict=True)))
        row = "(" + ",".join("?" * len(columns)) + ")"
        size = max(1, _BOUND_VALUES // len(columns)) * len(columns)
        whole = len(values) - len(values) % size
        for chunks in ([values[i : i + size] for i in range(0, whole, size)], [values[whole:]]):
            if chunks and chunks[0]:
                connection.exec_driver_sql(
                    f"{head} VALUES " + ",".join([row] * (len(chunks[0]) // len(columns))), chunks
                )
