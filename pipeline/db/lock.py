"""A named lock that dies with its holder."""

import hashlib
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from sqlalchemy import Connection

from pipeline.db.database import Database
from pipeline.errors import TryAgain

T = TypeVar("T")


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


@contextmanager
def locked(database: Database, *names: str, wait: float = 0) -> Iterator[Lock]:
    """Hold every name, or raise `TryAgain` after `wait` seconds."""
    with database.retry(database.connect) as connection:
        lock = Lock(database, connection)
        try:
            with database.backend.holding(lock, sorted({name.lower() for name in names}), wait):
                try:
                    yield lock
                except KeyboardInterrupt:
                    # The signal may be an answer to a silent server, for which the release would wait.
                    database.stop()
                    raise
        finally:
            # Its session was set up for holding locks, so it does not go back to the pool.
            connection.invalidate()


def digest(*parts: str) -> str:
    """A name of fixed length, for any text."""
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:40]
