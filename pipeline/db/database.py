"""A database: its SQLAlchemy engine, its transactions, and bounded retries."""

import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self, TypeVar

from sqlalchemy import Connection, QueuePool, event
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import DBAPIError

from pipeline.db import failures
from pipeline.db.address import Address, parse
from pipeline.db.backend import Backend, DriverConnection
from pipeline.db.sqlite.address import SqliteAddress
from pipeline.errors import InputError, TryAgain
from pipeline.monitor import log

T = TypeVar("T")

PATIENCE_SECONDS = 30.0
# A server goes on counting a connection for a moment after it was closed.
_CLOSING_SECONDS = 1.0
_TURN_SECONDS = 0.1


def quote(name: str) -> str:
    """An identifier. Backticks mean the same in SQLite and under every sql_mode of MySQL."""
    return "`" + name.replace("`", "``") + "`"


def backend_of(connection: Connection) -> Backend:
    backend: Backend = connection.get_execution_options()["backend"]
    return backend


class Database:
    """Driver errors leave as `PipelineError`s. `exec_driver_sql(text)` takes `%` and `:` literally."""

    def __init__(self, address: Address, read_only: bool = False, silence: float | None = None) -> None:
        self.address = address
        self.read_only = read_only
        self.backend = _backend_for(address)
        self._silence = silence
        self._stopped = threading.Event()
        self._open: weakref.WeakSet[DriverConnection] = weakref.WeakSet()
        # The threads that are in a transaction.
        self._working: set[int] = set()
        self._engine = self.backend.engine(
            read_only,
            creator=self._connect,
            poolclass=QueuePool,
            pool_size=0,
            pool_reset_on_return=None,
            execution_options={"no_parameters": True, "backend": self.backend},
        )
        event.listen(self._engine, "handle_error", self._translate)
        event.listen(self._engine, "do_execute_no_params", _execute_compiled)

    @classmethod
    def at(cls, url: str, *, read_only: bool = False, create: bool = False) -> Self:
        """`create` allows a SQLite file that does not exist yet."""
        address = parse(url)
        if isinstance(address, SqliteAddress) and not create and not address.path.exists():
            raise InputError(f"there is no database file {address}.")
        return cls(address, read_only)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close_idle()

    def __reduce__(self) -> tuple[Any, ...]:
        """A Dask worker makes connections of its own."""
        return Database, (self.address, self.read_only)

    def connect(self) -> Connection:
        """Where the server allows no more connections, threads take turns on those that are open."""
        deadline, thread = time.monotonic() + _CLOSING_SECONDS, threading.get_ident()
        while True:
            try:
                return self._engine.connect()
            except failures.NoFreeConnection:
                if self._working - {thread}:
                    deadline = time.monotonic() + _CLOSING_SECONDS
                if time.monotonic() > deadline or self._stopped.wait(_TURN_SECONDS):
                    raise

    def close_idle(self) -> None:
        self._engine.dispose()

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        with self.connect() as connection:
            self._working.add(threading.get_ident())
            try:
                with connection.begin():
                    yield connection
            finally:
                self._working.discard(threading.get_ident())

    def transact(self, work: Callable[[Connection], T]) -> T:
        """Run `work` in a transaction, again after a deadlock or a lock wait."""

        def attempt() -> T:
            with self.transaction() as connection:
                return work(connection)

        return self.retry(attempt)

    def retry(self, attempt: Callable[[], T]) -> T:
        deadline, pause = time.monotonic() + (self._silence or PATIENCE_SECONDS), 0.1
        while True:
            try:
                return attempt()
            except failures.Busy as error:
                # The pause lets the readers that queued behind this attempt through.
                if time.monotonic() + pause > deadline or self._stopped.wait(pause):
                    raise
                log.info("retrying: %s", error)
                pause = min(2 * pause, 2.0)

    @contextmanager
    def inspecting(self, connection: Connection) -> Iterator[None]:
        """For SQLAlchemy's inspector and Alembic, which expect some errors and must see them as they are."""
        connection.execution_options(skip_user_error_events=True)
        try:
            yield
        except DBAPIError as error:
            self._raise_translated(error.orig)
            raise
        finally:
            connection.execution_options(skip_user_error_events=False)

    def stop(self) -> None:
        """Break every connection, from any thread, and refuse new ones."""
        self._stopped.set()
        for connection in list(self._open):
            connection.interrupt()

    def _connect(self) -> DriverConnection:
        if self._stopped.is_set():
            raise TryAgain("the run was stopped.")
        connection = self.backend.connect(self.read_only, self._silence)
        self._open.add(connection)
        # `stop` may have come while it was being made.
        if self._stopped.is_set():
            connection.interrupt()
        return connection

    def _translate(self, context: ExceptionContext) -> None:
        self._raise_translated(context.original_exception)

    def _raise_translated(self, error: BaseException | None) -> None:
        if translated := self.backend.translate(error):
            raise translated


def _backend_for(address: Address) -> Backend:
    """Only the engine in use is imported."""
    if isinstance(address, SqliteAddress):
        from pipeline.db.sqlite.backend import SqliteBackend

        return SqliteBackend(address)
    from pipeline.db.mysql.backend import MysqlBackend

    return MysqlBackend(address)


def _execute_compiled(cursor: Any, statement: str, context: Any) -> bool:
    """SQLAlchemy doubles each % in a Core statement, which the driver undoes only if given parameters."""
    if context.compiled is None:
        return False
    cursor.execute(statement, ())
    return True
