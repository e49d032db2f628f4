"""Partitions of rows in Arrow files, so that any number of passes see one snapshot in bounded memory."""

import io
import os
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Self, TypeVar

import polars as pl

from pipeline.errors import InputError, PipelineError
from pipeline.executor import Executor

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
        return cls(store(folder, [serialise(frame)]), frame.height)

    def read(self, columns: Sequence[str] | None = None) -> pl.DataFrame:
        return pl.read_ipc(self.path.absolute().as_posix(), columns=list(columns) if columns else None)


@dataclass(frozen=True)
class Spool:
    """Where partitions are kept, and what works on them."""

    folder: Path
    executor: Executor


def starts(parts: Sequence[Part], first: int = 0) -> list[int]:
    """The number of each partition's first row."""
    return list(accumulate((part.height for part in parts[:-1]), initial=first))


def serialise(frame: pl.DataFrame) -> memoryview:
    buffer = io.BytesIO()
    frame.rechunk().write_ipc(buffer)
    return buffer.getbuffer()


def store(folder: Path, blocks: Sequence[memoryview]) -> Path:
    """A new file, named afresh each time, since a task may run twice."""
    path = folder / f"{secrets.token_hex(8)}.arrow"
    with writing(folder), path.open("wb") as file:
        file.writelines(blocks)
    return path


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
    """The path may come from the run history, so only a folder named for the run's token is touched."""
    if folder.name == f"pipeline-{token}":
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def spool(folder: Path) -> Iterator[Path]:
    """A folder that only this user can read, removed afterwards."""
    with writing(folder):
        folder.mkdir(mode=0o700)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def derive(folder: Path, function: Callable[[R], pl.DataFrame], item: R) -> Part:
    return Part.write(folder, function(item))
