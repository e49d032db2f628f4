"""The file that `-o` names. It is written whole or not at all."""

import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pipeline.errors import InputError, PipelineError

_SQLITE_HEADER = b"SQLite format 3\0"


def check(path: Path) -> None:
    """Call it before any database is opened: closing a file drops the locks that SQLite holds on it."""
    with _reporting(path, InputError):
        real = Path(os.path.realpath(path))
        if real.is_dir():
            raise InputError(f"-o {path} is a folder. Name a file.")
        if not path.exists() and not real.parent.is_dir():
            raise InputError(f"-o {path} is in a folder that does not exist. Create {real.parent} first.")
        owner = real.with_name(re.sub("-(wal|shm|journal)$", "", real.name) or real.name)
        if _is_sqlite(real) or _is_sqlite(owner):
            raise InputError(f"-o {path} would overwrite a SQLite database. Name another file.")


def write(path: Path, chunks: Iterable[bytes]) -> int:
    """Returns the number of bytes."""
    with _reporting(path, PipelineError):
        # A pipe or a device cannot be replaced, only written to.
        if path.exists() and not path.is_file():
            with path.open("wb") as file:
                return sum(map(file.write, chunks))
        real = Path(os.path.realpath(path))
        draft = real.with_name(f".pipeline-{secrets.token_hex(6)}")
        try:
            with draft.open("xb") as file:
                if real.exists():
                    shutil.copymode(real, draft)
                size = sum(map(file.write, chunks))
                file.flush()
                os.fsync(file.fileno())
            draft.replace(real)
            return size
        finally:
            draft.unlink(missing_ok=True)


def _is_sqlite(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER


@contextmanager
def _reporting(path: Path, kind: type[PipelineError]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise kind(f"cannot write {path}: {error.strerror or error}. Pass another -o.") from None
