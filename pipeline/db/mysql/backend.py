"""The `Backend` for MySQL and MariaDB."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import polars as pl
import pymysql
from sqlalchemy import ClauseElement, ColumnElement, Connection, Engine, Index, Table, create_engine
from sqlalchemy.dialects.mysql.base import MySQLDialect
from sqlalchemy.schema import CreateColumn, CreateIndex

from pipeline.dataset.columns import INSTANT_MARK, Column
from pipeline.db.backend import Backend, Catalog, SqlType
from pipeline.db.database import Database, quote
from pipeline.db.lock import Lock
from pipeline.db.mysql import driver, errors, in_place, literals, locks, types
from pipeline.db.mysql.address import MysqlAddress
from pipeline.db.mysql.columns import describe, unique_keys
from pipeline.monitor import RunMonitor

if TYPE_CHECKING:
    from pipeline.dataset.spool import Part


class MysqlBackend(Backend):
    transactional_ddl = False
    parallel_writes = True
    ignores_case = False
    enforces_types = True
    indexes_afterwards = True

    counter_type = SqlType("BIGINT")
    # Servers that are too old for invisible columns take these for comments.
    serial_type = SqlType("BIGINT AUTO_INCREMENT /*!80023 INVISIBLE */ /*M!100303 INVISIBLE */")

    _dialect = MySQLDialect(paramstyle="named")

    def __init__(self, address: MysqlAddress) -> None:
        self._address = address

    def engine(self, read_only: bool, **options: Any) -> Engine:
        return create_engine("mysql+pymysql://", **options)

    def connect(self, read_only: bool, silence: float | None) -> driver.MysqlConnection:
        return driver.connect(self._address, read_only, silence)

    def translate(self, error: BaseException | None) -> BaseException | None:
        if not isinstance(error, pymysql.Error):
            return None
        return errors.failure(*errors.parts(error), self._address)

    def holding(self, lock: Lock, names: Iterable[str], wait: float) -> AbstractContextManager[None]:
        return locks.holding(lock, names, wait)

    def use_server_zone(self, connection: Connection) -> None:
        connection.exec_driver_sql(driver.BACK_TO_SERVER_ZONE)

    def literal(self, text: str) -> str:
        return literals.literal(text)

    def catalog(self, connection: Connection) -> Catalog:
        ignores_case = bool(connection.exec_driver_sql("SELECT @@lower_case_table_names").scalar())
        tables = connection.exec_driver_sql("SHOW FULL TABLES")
        return Catalog({name: kind == "VIEW" for name, kind in tables}, ignores_case)

    def unique_keys(self, connection: Connection, table: str) -> list[tuple[str, ...]]:
        return unique_keys(connection, table)

    def describe(
        self, connection: Connection, relation: str, keys: Sequence[str]
    ) -> list[tuple[Column, str]]:
        return describe(connection, relation, keys)

    def with_instant(self, column: str) -> str:
        # Given a table's column, UNIX_TIMESTAMP returns what is stored. Through a view, MySQL's goes by the
        # local time, and has no function that does better. For a zero date, MariaDB's returns NULL.
        return f"CONCAT({column}, '{INSTANT_MARK}', COALESCE(UNIX_TIMESTAMP({column}), 0))"

    def children(self, connection: Connection, table: str) -> list[str]:
        name = self.literal(table)
        query = (
            "SELECT DISTINCT table_name FROM information_schema.key_column_usage "
            f"WHERE referenced_table_schema = DATABASE() AND referenced_table_name = {name} "
            f"AND NOT (table_schema = DATABASE() AND table_name = {name})"
        )
        return sorted(connection.exec_driver_sql(query).scalars())

    def has_transactions(self, connection: Connection, table: str) -> bool:
        query = (
            "SELECT e.transactions FROM information_schema.tables t "
            "JOIN information_schema.engines e USING (engine) "
            f"WHERE t.table_schema = DATABASE() AND t.table_name = {self.literal(table)}"
        )
        return connection.exec_driver_sql(query).scalar() == "YES"

    def column_type(self, column: Column, *, short: bool) -> SqlType:
        return SqlType(types.of_column(column, short))

    def value_type(self, values: pl.Series, longest_varchar: int) -> SqlType:
        return SqlType(types.of_values(values, longest_varchar))

    def label_type(self, labels: Sequence[str]) -> SqlType:
        # An ENUM compares with text in any session's collation.
        return SqlType(f"ENUM({', '.join(map(self.literal, labels))})")

    def label_text(self, column: ColumnElement[Any], labels: Sequence[str]) -> ColumnElement[Any]:
        return column

    def create_index(self, connection: Connection, index: Index) -> None:
        assert index.table is not None
        table, name = quote(index.table.name), str(index.name)
        parts = connection.exec_driver_sql(f"SHOW INDEX FROM {table}").mappings()
        if name not in {part["Key_name"] for part in parts}:
            # CREATE INDEX would need a privilege of its own.
            columns = self.sql(CreateIndex(index)).partition("(")[2]
            kind = "UNIQUE" if index.unique else "INDEX"
            connection.exec_driver_sql(f"ALTER TABLE {table} ADD {kind} {quote(name)} ({columns}")

    def _own_table_options(self, table: Table) -> str:
        return "ENGINE=InnoDB ROW_FORMAT=DYNAMIC CHARSET=utf8mb4"

    def _user_table_options(self, connection: Connection) -> str:
        # Naming the character set where it is the default would also reset the database's collation.
        charset = connection.exec_driver_sql("SELECT @@character_set_database").scalar()
        return "ENGINE=InnoDB" if charset == "utf8mb4" else "ENGINE=InnoDB CHARSET=utf8mb4"

    def widen(self, connection: Connection, table: Table, names: Iterable[str]) -> None:
        if changes := [f"MODIFY {self.sql(CreateColumn(table.c[name]))}" for name in names]:
            connection.exec_driver_sql(f"ALTER TABLE {quote(table.name)} {', '.join(changes)}")

    def rename(self, connection: Connection, *renames: tuple[str, str]) -> None:
        steps = ", ".join(f"{quote(old)} TO {quote(new)}" for old, new in renames)
        connection.exec_driver_sql(f"RENAME TABLE {steps}")

    def define_view(self, connection: Connection, name: str, select: ClauseElement | str) -> None:
        text = select if isinstance(select, str) else self.sql(select)
        connection.exec_driver_sql(f"CREATE OR REPLACE VIEW {quote(name)} AS {text}")

    def view_definition(self, connection: Connection, name: str) -> str | None:
        query = (
            "SELECT view_definition FROM information_schema.views "
            f"WHERE table_schema = DATABASE() AND table_name = {self.literal(name)}"
        )
        return connection.exec_driver_sql(query).scalar()

    def send_rows(self, connection: Connection, head: str, columns: list[pl.Series]) -> None:
        longest = _driver(connection).longest_statement
        assert longest
        for rows in literals.row_sources(columns, longest - len(head.encode())):
            connection.exec_driver_sql(f"{head} {rows}")

    def update_in_place(
        self, connection: Connection, table: str, rows: pl.DataFrame, key: Sequence[str], number: str
    ) -> bool:
        longest = _driver(connection).longest_statement
        assert longest
        return in_place.update(connection, table, rows, key, number, longest)

    def read_in_bulk(
        self,
        database: Database,
        select: str,
        columns: Sequence[Column],
        folder: Path,
        monitor: RunMonitor,
        meanwhile: Callable[[], object],
    ) -> "list[Part] | None":
        from pipeline.db.mysql import bulk

        with database.connect() as connection:
            encrypted = _driver(connection).encrypted
        if not bulk.can_read(self._address, encrypted):
            return None
        database.close_idle()
        return database.retry(
            lambda: bulk.read(self._address, encrypted, select, columns, folder, monitor, meanwhile)
        )


def _driver(connection: Connection) -> driver.MysqlConnection:
    return cast(driver.MysqlConnection, connection.connection.dbapi_connection)
