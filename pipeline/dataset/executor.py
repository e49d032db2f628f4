"""Runs a function over partitions: on threads, or on an existing Dask cluster."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from pipeline.errors import InputError, TryAgain
from pipeline.monitor import RunMonitor
from pipeline.version import VERSION

T = TypeVar("T")
R = TypeVar("R")

# Each worker holds a partition in memory and a connection to the server, so more must be asked for.
DEFAULT_WORKERS = max(2, min(4, os.cpu_count() or 1))


@dataclass(frozen=True)
class Executor:
    monitor: RunMonitor
    workers: int
    submit: Callable[..., Any]
    remote: bool = False

    def map(self, function: Callable[[T], R], items: Sequence[T], width: int | None = None) -> Iterator[R]:
        """Results in the order of `items`, with at most `width` of them under way or waiting."""
        results: Iterator[R]
        if not self.remote and (len(items) == 1 or width == 1):
            results = (function(item) for item in items)
        else:
            results = self._window(function, items, width or 2 * self.workers)
        for done, result in enumerate(results, 1):
            self.monitor.progress(done, len(items))
            yield result

    def each(self, function: Callable[[T], R], items: Sequence[T], width: int | None = None) -> list[R]:
        return list(self.map(function, items, width))

    def _window(self, function: Callable[[T], R], items: Sequence[T], width: int) -> Iterator[R]:
        submitted = (self.submit(function, item) for item in items)
        pending = deque(islice(submitted, width))
        while pending:
            try:
                result = pending[0].result(timeout=0.5)
            except TimeoutError:
                self.monitor.check()
                if pending[0].done():
                    pending[0].result()
                continue
            pending.popleft()
            pending.extend(islice(submitted, 1))
            yield result


@contextmanager
def executor(
    monitor: RunMonitor, workers: int | None = None, scheduler: str | None = None
) -> Iterator[Executor]:
    with _cluster(monitor, workers, scheduler) if scheduler else _threads(monitor, workers) as chosen:
        try:
            yield chosen
        except BaseException:
            monitor.stop()
            raise


@contextmanager
def _threads(monitor: RunMonitor, workers: int | None) -> Iterator[Executor]:
    workers = workers or DEFAULT_WORKERS
    pool = futures.ThreadPoolExecutor(workers)
    try:
        # The context holds numpy's error settings.
        yield Executor(monitor, workers, lambda f, item: pool.submit(copy_context().run, f, item))
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _cluster(monitor: RunMonitor, workers: int | None, address: str) -> Iterator[Executor]:
    try:
        import distributed
    except ImportError:
        raise InputError("--scheduler needs Dask. Install this package with its [dask] extra.") from None
    dask: Any = distributed
    try:
        client = dask.Client(address, timeout=10, set_as_default=False)
    except OSError:
        raise TryAgain(f"cannot reach a Dask scheduler at {address}.") from None
    except (TypeError, ValueError) as error:
        raise InputError(f"--scheduler {address} is no Dask address: {error}") from None
    with client:
        threads = sum(client.nthreads().values())
        if not threads:
            raise TryAgain(f"the Dask cluster at {address} has no workers.")
        try:
            yield Executor(
                monitor=monitor,
                workers=workers or threads,
                submit=partial(client.submit, _on_worker, VERSION, pure=False),
                remote=True,
            )
        except dask.KilledWorker:
            raise TryAgain(f"workers of the Dask cluster at {address} keep dying. See their logs.") from None
        except (futures.CancelledError, dask.client.ClosedClientError, dask.comm.CommClosedError):
            raise TryAgain(f"the Dask cluster at {address} went away, or cancelled the work.") from None


def _on_worker(version: str, function: Callable[[T], R], item: T) -> R:
    if version != VERSION:
        raise InputError(f"a Dask worker has pipeline {VERSION}, not {version}. Install the same on all.")
    return function(item)
