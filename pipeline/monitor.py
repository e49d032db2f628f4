"""Times the stages of a command, reports their progress, and stops them at the deadline."""

import logging
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import TracebackType
from typing import Self

from pipeline.errors import TryAgain

log = logging.getLogger("pipeline")

# Called with the stage's name, the work done, and the work in all where that is known.
Listener = Callable[[str, int, int | None], None]
listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


class RunMonitor:
    def __init__(self, timeout: float | None = None) -> None:
        self.seconds: dict[str, float] = {}
        self._timeout = timeout
        self._timer = threading.Timer(timeout, self._expire) if timeout else None
        self._expired = False
        self._stoppers: list[Callable[[], None]] = []
        self._stage = ""
        self._listener = listener.get()

    def __enter__(self) -> Self:
        if sys.platform != "win32":
            # Importing polars makes Ctrl-C restart a blocked read, instead of ending it.
            signal.siginterrupt(signal.SIGINT, True)
        if self._timer:
            self._timer.daemon = True
            self._timer.start()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self._timer:
            self._timer.cancel()
        if isinstance(error, Exception):
            self.check()

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        self.check()
        self._stage, start = name, time.perf_counter()
        self.progress(0)
        yield
        spent = time.perf_counter() - start
        self.seconds[name] = round(self.seconds.get(name, 0) + spent, 3)
        log.info("%s: %.2f s", name, spent)

    def progress(self, done: int, total: int | None = None) -> None:
        self.check()
        if self._listener:
            self._listener(self._stage, done, total)

    def on_stop(self, stopper: Callable[[], None]) -> None:
        """Register what wakes a thread that is blocked on a socket or a child process."""
        self._stoppers.append(stopper)

    def disarm(self) -> None:
        """Past the commit point, the deadline can no longer make the command a failure."""
        if self._timer:
            self._timer.cancel()
        self._expired = False

    def stop(self) -> None:
        for stopper in list(self._stoppers):
            stopper()

    def cause(self, error: BaseException) -> BaseException:
        """Past the deadline, whatever broke was broken by `stop`: the timeout is the cause."""
        if self._expired:
            return TryAgain(f"the run did not finish within --timeout {self._timeout:g} seconds.")
        return error

    def check(self) -> None:
        if self._expired:
            raise self.cause(TimeoutError()) from None

    def _expire(self) -> None:
        self._expired = True
        self.stop()
