"""Progress and logs on standard error: bars for a terminal, plain lines for a file."""

import logging
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, TextIO

from pipeline.monitor import listener, log

if TYPE_CHECKING:
    from rich.progress import Progress

# Work that is over sooner gets no bar.
_QUIET_SECONDS = 1.0
_CONTROL = re.compile("[\0-\t\v-\x1f\x7f-\x9f]")


def write(stream: TextIO, text: str) -> None:
    """Users' text can neither steer the terminal nor fail in its encoding."""
    text = _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)
    encoding = stream.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def tell(text: str) -> None:
    """A line on standard error. A log that is full, or has no reader, must not stop the work."""
    with suppress(OSError):
        write(sys.stderr, text)


class _Lines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell(self.format(record))


class _Bar:
    def __init__(self) -> None:
        self._state: tuple[str, int, int | None] = ("", 0, None)
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._draw, daemon=True)

    def __call__(self, stage: str, done: int, total: int | None) -> None:
        self._state = stage, done, total
        if not self._thread.ident:
            self._thread.start()

    def close(self) -> None:
        self._done.set()
        if self._thread.ident:
            self._thread.join()

    def _draw(self) -> None:
        if self._done.wait(_QUIET_SECONDS):
            return
        with _progress() as progress:
            shown, task = None, progress.add_task("", rows="")
            while not self._done.wait(0.1):
                stage, done, total = self._state
                if shown != (shown := (stage, total)):
                    progress.remove_task(task)
                    task = progress.add_task(stage, total=total, rows="")
                progress.update(
                    task, completed=done, rows=f"{done:,} rows" if done and not total else "", refresh=True
                )


def _progress() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn

    columns = ("{task.description:8}", BarColumn(), TaskProgressColumn(), "{task.fields[rows]}")
    return Progress(
        *columns, console=Console(stderr=True), transient=True, auto_refresh=False, redirect_stdout=False
    )


@contextmanager
def attached() -> Iterator[None]:
    handler, bar, level = _Lines(), _Bar() if sys.stderr.isatty() else None, log.level
    handler.setFormatter(
        logging.Formatter("%(message)s" if bar else "%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S")
    )
    log.addHandler(handler)
    log.setLevel(logging.WARNING if bar else logging.INFO)
    token = listener.set(bar)
    try:
        yield
    finally:
        listener.reset(token)
        log.removeHandler(handler)
        log.setLevel(level)
        if bar:
            bar.close()
