"""Opens SQLite connections, and says what their errors mean to a user and to a scheduler."""

import sqlite3
from collections.abc import Iterator
from contextlib import suppress

from pipeline.db.failures import BadStatement, BrokenView, Busy, Duplicate
from pipeline.db.sqlite.address import SqliteAddress
from pipeline.errors import InputError, PipelineError


class SqliteConnection(sqlite3.Connection):
    def interrupt(self) -> None:
        """Stop the statement that is running, unless the connection is closed."""
        with suppress(sqlite3.ProgrammingError):
            super().interrupt()


def connect(address: SqliteAddress, read_only: bool, caught: list[KeyboardInterrupt]) -> SqliteConnection:
    """A signal that stops a statement is added to `caught`, since the driver reports only an interruption."""
    connection = sqlite3.connect(
        f"{address.path.as_uri()}?mode={'ro' if read_only else 'rwc'}",
        uri=True,
        timeout=1,
        isolation_level=None,
        check_same_thread=False,
        factory=SqliteConnection,
    )
    # A call into Python now and then lets a signal stop a long statement.
    answers = _until_signal(caught)
    next(answers)
    connection.set_progress_handler(answers.__next__, 5_000_000)
    if not read_only:
        # With a write-ahead log, readers neither block a run nor see part of one.
        connection.execute("PRAGMA journal_mode = WAL")
    return connection


def _until_signal(caught: list[KeyboardInterrupt]) -> Iterator[bool]:
    """A generator resumes inside its `try`. A function would meet the signal before it got there."""
    while True:
        try:
            while True:
                yield False
        except KeyboardInterrupt as stop:
            caught.append(stop)
            yield True


def failure(error: sqlite3.Error, place: object) -> PipelineError:
    name = getattr(error, "sqlite_errorname", "SQLITE_ERROR")
    if name.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
        return Busy(f"{place}: another program is writing to the database.")
    if name in ("SQLITE_CONSTRAINT_PRIMARYKEY", "SQLITE_CONSTRAINT_UNIQUE"):
        return Duplicate(str(error), value=str(error))
    if name.startswith(("SQLITE_CANTOPEN", "SQLITE_NOTADB")):
        return InputError(f"{place}: {error}.")
    # SQLite has one code for all that is wrong with a statement, and speaks only English.
    if str(error).startswith("no such table"):
        return BrokenView(f"{place}: {error}")
    if name.startswith(("SQLITE_ERROR", "SQLITE_CONSTRAINT", "SQLITE_MISMATCH")):
        return BadStatement(f"{place}: {error}")
    return PipelineError(f"{place}: {error}")
