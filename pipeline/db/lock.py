"""A named lock that dies with its holder: GET_LOCK in MySQL, a locked side file for SQLite."""

import hashlib
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import TypeVar

from sqlalchemy import Connection, func, select

from pipeline.db.address import SqliteAddress
from pipeline.db.database import Database
from pipeline.errors import PipelineError, TryAgain

T = TypeVar("T")

# A holder whose machine vanished loses the lock after this long; a live one pings well within it.
_IDLE_SECONDS = 120
_PING_SECONDS = 15


class Lock:
    def __init__(self, database: Database, connection: Connection) -> None:
        self.database = database
        self._connection = connection
        self._turn = threading.Lock()

    def transact(self, work: Callable[[Connection], T]) -> T:
        """Like `Database.transact`, on the lock's own connection: it cannot succeed once the lock is lost."""

        def attempt() -> T:
            with self._turn:
                # SQLAlchemy would reconnect, without the lock.
                if self._connection.invalidated:
                    raise TryAgain(f"{self.database.address} went away.")
                with self._connection.begin():
                    return work(self._connection)

        return self.database.retry(attempt)

    def ping(self, until: threading.Event) -> None:
        with suppress(PipelineError):
            while not until.wait(_PING_SECONDS):
                self.transact(lambda connection: connection.exec_driver_sql("DO 0"))


@contextmanager
def locked(database: Database, *names: str, wait: float = 0) -> Iterator[Lock]:
    """Hold every name, or raise `TryAgain` after `wait` seconds."""
    address = database.address
    with ExitStack() as stack:
        connection = stack.enter_context(database.retry(database.connect))
        lock = Lock(database, connection)
        if not database.is_sqlite:
            stack.callback(_release, lock, connection)
        for name in sorted({name.lower() for name in names}):
            if isinstance(address, SqliteAddress):
                held = _lock_file(stack, address, _digest(name), wait)
            else:
                # MySQL's lock names are server-wide, and at most 64 characters.
                held = _get_lock(lock, f"pipeline:{_digest(address.database.lower(), name)}", wait)
            if not held:
                raise TryAgain(f"another run holds {name}. Try again when it has finished.")
        if not database.is_sqlite:
            lock.transact(lambda c: c.exec_driver_sql(f"SET SESSION wait_timeout = {_IDLE_SECONDS}"))
            done = threading.Event()
            stack.callback(done.set)
            threading.Thread(target=lock.ping, args=(done,), daemon=True).start()
        try:
            yield lock
        except KeyboardInterrupt:
            # The signal may be an answer to a silent server, for which the release would wait.
            database.stop()
            raise


def _digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:40]


def _get_lock(lock: Lock, name: str, wait: float) -> bool:
    return bool(lock.transact(lambda connection: connection.scalar(select(func.get_lock(name, wait)))))


def _release(lock: Lock, connection: Connection) -> None:
    # Closing would release the locks too, but only some time after the next run may have asked for them.
    with suppress(PipelineError):
        lock.transact(lambda connection: connection.exec_driver_sql("DO RELEASE_ALL_LOCKS()"))
    connection.invalidate()


def _lock_file(stack: ExitStack, address: SqliteAddress, name: str, wait: float) -> bool:
    path = address.path.resolve()
    folder = path.with_name(f"{path.name}-locks")
    folder.mkdir(exist_ok=True)
    holder = stack.enter_context(closing(sqlite3.connect(folder / name, timeout=wait, isolation_level=None)))
    try:
        holder.execute("PRAGMA journal_mode = OFF")
        holder.execute("BEGIN IMMEDIATE")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorname != "SQLITE_BUSY":
            raise PipelineError(f"{folder}: {error}") from None
        return False
    return True
