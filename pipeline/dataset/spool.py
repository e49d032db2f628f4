"""Partitions of rows in Arrow files, so that any number of passes see one snapshot in bounded memory."""

import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import BinaryIO, Self, TypeVar

import polars as pl
import pyarrow as pa

from pipeline.dataset.executor import Executor
from pipeline.errors import InputError, PipelineError

R = TypeVar("R")

PARTITION_ROWS = 1 << 17
_PARTITION_CELLS = 1 << 21


def partition_rows(width: int) -> int:
    return min(PARTITION_ROWS, _PARTITION_CELLS // width)


@dataclass(frozen=True)
class Part:
    path: Path
    height: int

    @classmethod
    def write(cls, folder: Path, frame: pl.DataFrame) -> Self:
        with new_file(folder) as file:
            frame.rechunk().write_ipc(file)
        return cls(Path(file.name), frame.height)

    def read(self, columns: Sequence[str] | None = None) -> pl.DataFrame:
        """The file is mapped, not copied, so a column costs nothing until it is used."""
        frame = from_ipc(pa.memory_map(str(self.path)))
        return frame[list(columns)] if columns else frame


@dataclass(frozen=True)
class Spool:
    """Where partitions are kept, and what works on them."""

    folder: Path
    executor: Executor


def starts(parts: Sequence[Part], first: int = 0) -> list[int]:
    """The number of each partition's first row."""
    return list(accumulate((part.height for part in parts[:-1]), initial=first))


def from_ipc(source: object) -> pl.DataFrame:
    """polars' own reader would copy and check every value."""
    return pl.DataFrame(pa.ipc.open_file(source).read_all().to_reader())


def detached(frame: pl.DataFrame) -> pl.DataFrame:
    """A copy. A few rows of text would otherwise keep their whole partition mapped."""
    return from_ipc(frame.write_ipc(None).getvalue())


@contextmanager
def new_file(folder: Path) -> Iterator[BinaryIO]:
    """Named afresh each time, since a task may run twice."""
    with writing(folder), (folder / f"{secrets.token_hex(8)}.arrow").open("wb") as file:
        yield file


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise cannot_write(folder, error.strerror or str(error)) from None


def cannot_write(folder: Path, reason: str) -> PipelineError:
    return PipelineError(
        f"cannot write to the spool in {folder.parent}: {reason}. Make room, or pass --spool DIR."
    )


def folder_for(root: str | None, token: str) -> Path:
    parent = Path(root or tempfile.gettempdir()).expanduser().absolute()
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise InputError(f"--spool {parent} is not a folder that can be written to.")
    return parent / f"pipeline-{token}"


def remove(folder: Path, token: str) -> None:
    """The path may come from the run history, so only a folder named for the run's token is touched.

    A copy of that history may call a run dead that is still at work.
    """
    if folder.name == f"pipeline-{token}" and not _is_in_use(folder):
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def spool(folder: Path) -> Iterator[Path]:
    """A folder that only this user can read, removed afterwards."""
    with writing(folder):
        folder.mkdir(mode=0o700)
    try:
        with _lock(folder):
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _is_in_use(folder: Path) -> bool:
    with _lock(folder) as taken_already:
        return taken_already


@contextmanager
def _lock(folder: Path) -> Iterator[bool]:
    """Lock the folder, and say whether a living process has done so before. Not every system has locks."""
    with ExitStack() as held:
        taken_already = False
        if sys.platform != "win32":
            import fcntl

            try:
                fcntl.flock(held.enter_context((folder / "in-use").open("ab")), fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:
                taken_already = isinstance(error, BlockingIOError)
        yield taken_already


def derive(folder: Path, function: Callable[[R], pl.DataFrame], item: R) -> Part:
    return Part.write(folder, function(item))
