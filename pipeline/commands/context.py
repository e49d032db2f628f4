"""What a command works with: its databases, its monitor and its spool."""

import secrets
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from pipeline.dataset.executor import executor
from pipeline.dataset.spool import Spool, folder_for, spool
from pipeline.db.database import Database
from pipeline.errors import InputError, TryAgain
from pipeline.monitor import RunMonitor
from pipeline.options.job import Job
from pipeline.options.request import RunRequest
from pipeline.results.active_run import ActiveRun
from pipeline.results.history import Run
from pipeline.results.store import ResultStore


@dataclass(frozen=True)
class RunContext:
    source: Database
    store: ResultStore
    monitor: RunMonitor

    @property
    def origin(self) -> str:
        source, results = str(self.source.address), str(self.store.database.address)
        return "" if source == results else source

    def begin(self, request: RunRequest) -> AbstractContextManager[ActiveRun]:
        ignores_case = self.source.backend.ignores_case
        return self.store.begin(request, self.monitor, origin=self.origin, ignores_case=ignores_case)

    def check_origin(self, run: Run) -> None:
        if run.origin != self.origin:
            raise InputError(
                f"{run.model} was fitted on {run.origin or self.store.database.address}, "
                f"not on {self.source.address}. Pass that as --db."
            )


@contextmanager
def run_context(
    source_url: str, results_url: str, timeout: float | None = None, create: bool = True
) -> Iterator[RunContext]:
    with (
        RunMonitor(timeout) as monitor,
        Database.at(source_url, read_only=True) as source,
        Database.at(results_url, create=create) as results,
    ):
        monitor.on_stop(source.stop)
        monitor.on_stop(results.stop)
        yield RunContext(source, ResultStore(results), monitor)


@contextmanager
def computing(folder: Path, monitor: RunMonitor, job: Job) -> Iterator[Spool]:
    """Partitions are the unit of parallel work, so BLAS gets one thread. NaN stands for a missing value."""
    with (
        threadpool_limits(1, "blas"),
        np.errstate(all="ignore"),
        spool(folder) as private,
        executor(monitor, job.workers, job.scheduler) as pool,
    ):
        try:
            yield Spool(private, pool)
        except Exception:
            if private.exists():
                raise
            raise TryAgain(
                f"the spool {private} was removed: by a run that took over when this one lost its lock, "
                "or by a cleaner of temporary files."
            ) from None


@contextmanager
def scratch() -> Iterator[Spool]:
    """A spool for a command that only reads, and so leaves no record of one."""
    with RunMonitor() as monitor, computing(folder_for(None, secrets.token_hex(6)), monitor, Job()) as space:
        yield space
