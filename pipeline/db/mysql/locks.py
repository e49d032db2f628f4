"""Named locks by GET_LOCK, which the server frees when their connection ends."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import func, select

from pipeline.db.failures import Held
from pipeline.db.lock import Lock, digest
from pipeline.errors import PipelineError

# A holder whose machine vanished loses the lock after this long; a live one pings well within it.
_IDLE_SECONDS = 120
_PING_SECONDS = 15


@contextmanager
def holding(lock: Lock, names: Iterable[str], wait: float) -> Iterator[None]:
    done = threading.Event()
    try:
        for name in names:
            _take(lock, name, wait)
        _execute(lock, f"SET SESSION wait_timeout = {_IDLE_SECONDS}")
        threading.Thread(target=_ping, args=(lock, done), daemon=True).start()
        yield
    finally:
        done.set()
        # Closing would release the locks too, but only some time after the next run may have asked for them.
        with suppress(PipelineError):
            _execute(lock, "DO RELEASE_ALL_LOCKS()")


def _take(lock: Lock, name: str, wait: float) -> None:
    # Lock names are server-wide, and at most 64 characters.
    key = f"pipeline:{digest(lock.database.address.database.lower(), name)}"
    if not lock.transact(lambda connection: connection.scalar(select(func.get_lock(key, wait)))):
        raise Held.of(name)


def _ping(lock: Lock, until: threading.Event) -> None:
    with suppress(PipelineError):
        while not until.wait(_PING_SECONDS):
            _execute(lock, "DO 0")


def _execute(lock: Lock, statement: str) -> None:
    lock.transact(lambda connection: connection.exec_driver_sql(statement))
