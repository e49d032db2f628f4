"""Times one program from start to exit, and watches the memory of all its processes."""

import compileall
import os
import subprocess
import sysconfig
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parents[1]
_SAMPLE_SECONDS = 0.025
# Finding children reads the whole process table, which would take time from what is measured.
_SAMPLES_PER_SEARCH = 8


class Failure(Exception):
    """A side failed, or gave another answer than the others."""


@dataclass
class Sample:
    seconds: float
    megabytes: float | None = None
    out: str = ""
    err: str = ""
    stages: dict[str, float] = field(default_factory=dict)


def compile_bytecode() -> None:
    """For all sides alike, whichever installer was used and whatever PYTHONDONTWRITEBYTECODE says."""
    for folder in (
        sysconfig.get_path("purelib"),
        *(ROOT / n for n in ("pipeline", "migrations", "benchmarks")),
    ):
        compileall.compile_dir(folder, quiet=2)


def measure(command: list[str], folder: Path, **variables: str) -> Sample:
    """Memory is the sampled peak of the summed resident sets, so shared pages count once per process."""
    environment = os.environ | variables
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    done, sizes = threading.Event(), [0]
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        start = time.perf_counter()
        with subprocess.Popen(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=out, stderr=err
        ) as process:
            root = psutil.Process(process.pid)
            watcher = threading.Thread(target=_watch, args=(root, done, sizes), daemon=True)
            watcher.start()
            status = process.wait()
            seconds = time.perf_counter() - start
        done.set()
        watcher.join()
        out.seek(0)
        err.seek(0)
        sample = Sample(seconds, max(sizes) / 1e6, out.read(), err.read())
    if status:
        raise Failure(f"`{' '.join(command)}` exited with {status}:\n{sample.err[-2000:]}")
    return sample


def _watch(root: psutil.Process, done: threading.Event, sizes: list[int]) -> None:
    tree = [root]
    while not done.wait(_SAMPLE_SECONDS):
        if len(sizes) % _SAMPLES_PER_SEARCH == 0:
            with suppress(psutil.Error):
                tree = [root, *root.children(recursive=True)]
        sizes.append(sum(map(_resident, tree)))


def _resident(process: psutil.Process) -> int:
    try:
        return process.memory_info().rss
    except psutil.Error:
        return 0
