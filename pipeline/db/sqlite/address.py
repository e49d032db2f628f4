"""A SQLite URL, which names a file."""

from dataclasses import dataclass
from pathlib import Path

from pipeline.errors import InputError


@dataclass(frozen=True)
class SqliteAddress:
    path: Path

    @property
    def database(self) -> str:
        return self.path.name

    def __str__(self) -> str:
        return str(self.path)


def parse(rest: str) -> SqliteAddress:
    """`rest` follows the scheme."""
    if not rest.startswith("/") or rest in ("/", "/:memory:"):
        raise InputError("a SQLite URL names a file: sqlite:///relative.db or sqlite:////absolute/path.db.")
    return SqliteAddress(Path(rest[1:]).expanduser().absolute())
