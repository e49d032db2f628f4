"""`Backend`: all that differs between database engines. `mysql/` and `sqlite/` each have one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import polars as pl
from sqlalchemy import ClauseElement, ColumnElement, Connection, Dialect, Engine, Index, Table
from sqlalchemy.schema import CreateIndex, CreateTable
from sqlalchemy.types import UserDefinedType

from pipeline.dataset.columns import Column
from pipeline.monitor import RunMonitor

if TYPE_CHECKING:
    from pipeline.dataset.spool import Part
    from pipeline.db.database import Database
    from pipeline.db.lock import Lock


class SqlType(UserDefinedType[Any]):
    """A column type as the engine spells it. Values pass to and from the driver as they are."""

    cache_ok = True

    def __init__(self, spelling: str) -> None:
        self.spelling = spelling

    def get_col_spec(self, **_: object) -> str:
        return self.spelling


@dataclass(frozen=True)
class Catalog:
    """A database's tables and views, by name."""

    is_view: dict[str, bool]
    ignores_case: bool

    def find(self, name: str) -> str | None:
        """The stored spelling of the table or view that `name` means to the database."""
        if name in self.is_view:
            return name
        if not self.ignores_case:
            return None
        return next((stored for stored in self.is_view if stored.lower() == name.lower()), None)


class DriverConnection(Protocol):
    def interrupt(self) -> None:
        """Wake whichever thread waits on this connection."""


class Backend(ABC):
    """Callers ask what an engine can do, or have it done. They never ask which engine it is."""

    # CREATE and DROP are part of a transaction. Otherwise each one commits.
    transactional_ddl: ClassVar[bool]
    # Several connections can write at once.
    parallel_writes: ClassVar[bool]
    # Table names match in any case, whatever the server's settings.
    ignores_case: ClassVar[bool]
    # A column holds only values of its declared type, and rounds or cuts the others.
    enforces_types: ClassVar[bool]
    # An index on unsorted values is built much faster once the rows are there.
    indexes_afterwards: ClassVar[bool]

    # A row number that the writer gives; and one that the engine continues when a user adds rows.
    counter_type: ClassVar[SqlType]
    serial_type: ClassVar[SqlType]

    # For SQL with its values inline. Named parameters make it leave a % alone.
    _dialect: ClassVar[Dialect]

    # Connections

    @abstractmethod
    def engine(self, read_only: bool, **options: Any) -> Engine:
        """`options` are those of `create_engine`."""

    @abstractmethod
    def connect(self, read_only: bool, silence: float | None) -> DriverConnection:
        """`silence` is how many seconds the server may take to answer a statement."""

    @abstractmethod
    def translate(self, error: BaseException | None) -> BaseException | None:
        """What to raise in place of a driver's error. None for any other error."""

    @abstractmethod
    def holding(self, lock: "Lock", names: Iterable[str], wait: float) -> AbstractContextManager[None]:
        """Take each name, or raise `Held` after `wait` seconds. They are freed if the process dies."""

    @abstractmethod
    def use_server_zone(self, connection: Connection) -> None:
        """Have a writing connection take times as the user's own sessions do. Until then they are in UTC."""

    # SQL as text

    def sql(self, statement: ClauseElement) -> str:
        """A Core statement with its values inline."""
        return str(statement.compile(dialect=self._dialect, compile_kwargs={"literal_binds": True}))

    @abstractmethod
    def literal(self, text: str) -> str:
        """One text value as SQL that stays text in any session."""

    # The catalogue

    @abstractmethod
    def catalog(self, connection: Connection) -> Catalog: ...

    @abstractmethod
    def unique_keys(self, connection: Connection, table: str) -> list[tuple[str, ...]]:
        """Those without NULLs, the primary key first."""

    @abstractmethod
    def describe(
        self, connection: Connection, relation: str, keys: Sequence[str]
    ) -> list[tuple[Column, str]]:
        """Each column of a table, view or subquery, and the cast that reads it. `keys` may be invisible."""

    def with_instant(self, column: str) -> str:
        """SQL that reads a column for which `Column.is_instant` holds. See `dataset.instants`."""
        raise NotImplementedError

    @abstractmethod
    def children(self, connection: Connection, table: str) -> list[str]:
        """The other tables whose foreign keys refer to this one."""

    @abstractmethod
    def has_transactions(self, connection: Connection, table: str) -> bool: ...

    # Column types

    @abstractmethod
    def column_type(self, column: Column, *, short: bool) -> SqlType:
        """The type that holds a source's column again. `short` text has its length, and can be in a key."""

    @abstractmethod
    def value_type(self, values: pl.Series, longest_varchar: int) -> SqlType:
        """The type for a column of a file."""

    @abstractmethod
    def label_type(self, labels: Sequence[str]) -> SqlType:
        """The type for one of a few words, which is written as its number, counted from 1."""

    @abstractmethod
    def label_text(self, column: ColumnElement[Any], labels: Sequence[str]) -> ColumnElement[Any]:
        """The word in a column of `label_type`."""

    # Tables and views

    def create_table(self, connection: Connection, table: Table) -> None:
        """Create one of the pipeline's own tables, unless it exists. Its rows lie in their key's order."""
        create = self.sql(CreateTable(table, if_not_exists=True))
        connection.exec_driver_sql(f"{create} {self._own_table_options(table)}")
        for index in table.indexes:
            self.create_index(connection, index)

    def create_index(self, connection: Connection, index: Index) -> None:
        """Add an index to one of the pipeline's own tables, unless it has it."""
        connection.exec_driver_sql(self.sql(CreateIndex(index, if_not_exists=True)))

    def create_user_table(self, connection: Connection, table: Table) -> None:
        """Create a table like those that the user makes in this database."""
        connection.exec_driver_sql(f"{self.sql(CreateTable(table))} {self._user_table_options(connection)}")

    @abstractmethod
    def _own_table_options(self, table: Table) -> str: ...

    @abstractmethod
    def _user_table_options(self, connection: Connection) -> str: ...

    @abstractmethod
    def widen(self, connection: Connection, table: Table, names: Iterable[str]) -> None:
        """Give these columns the longer types that they have in `table`."""

    @abstractmethod
    def rename(self, connection: Connection, *renames: tuple[str, str]) -> None:
        """Rename tables, each from the first name to the second: all of them, or none."""

    @abstractmethod
    def define_view(self, connection: Connection, name: str, select: ClauseElement | str) -> None:
        """Create or replace a view."""

    def update_statistics(self, connection: Connection, table: str) -> None:
        """Tell the query planner of a table's new rows, if the engine does not find out by itself."""
        return

    def drop_view(self, connection: Connection, name: str) -> None:
        quoted = self._dialect.identifier_preparer.quote_identifier(name)
        connection.exec_driver_sql(f"DROP VIEW IF EXISTS {quoted}")

    @abstractmethod
    def view_definition(self, connection: Connection, name: str) -> str | None:
        """Empty or None where there is no such view, or this account may not see its definition."""

    # Bulk transfer

    @abstractmethod
    def send_rows(self, connection: Connection, head: str, columns: list[pl.Series]) -> None:
        """Complete and run `head`, an INSERT up to its column list. See `insert`."""

    def update_in_place(
        self, connection: Connection, table: str, rows: pl.DataFrame, key: Sequence[str], number: str
    ) -> bool:
        """See `insert.update_in_place`. An engine whose REPLACE is as fast never does it."""
        return False

    def read_in_bulk(
        self,
        database: "Database",
        select: str,
        columns: Sequence[Column],
        folder: Path,
        monitor: RunMonitor,
        meanwhile: Callable[[], object],
    ) -> "list[Part] | None":
        """Spool a large result faster than a cursor does, or return None to leave it to the cursor.

        `meanwhile` is called while the reader starts up.
        """
        return None
