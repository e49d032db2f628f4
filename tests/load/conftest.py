import io
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import openpyxl
import pytest

from pipeline.load import Loaded, load
from tests.databases import Database


def saved(content: str | bytes) -> Path:
    """A file in the test's own folder, with a name that says nothing of its format."""
    path = Path("data")
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def workbook(merged: str | None = None, **sheets: list[list]) -> bytes:
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        if merged:
            sheet.merge_cells(merged)
    book.save(buffer)
    return buffer.getvalue()


@dataclass(frozen=True)
class Table:
    """What the database holds after a load, without the column that numbers the rows."""

    loaded: Loaded
    types: dict[str, str]
    rows: list[tuple]

    @property
    def first(self) -> list:
        return [row[0] for row in self.rows]


def put(db: Database, content: str | bytes, **options: object) -> Table:
    loaded = load(saved(content), "t", db.url, **options)
    names = ", ".join("`" + column.name.replace("`", "``") + "`" for column in loaded.columns)
    types = {column.name: column.type for column in loaded.columns}
    return Table(loaded, types, db.rows(f"SELECT {names} FROM t"))


@pytest.fixture
def read(sqlite: Database) -> Callable[..., Table]:
    """How a file is read does not depend on the database, so these tests use the quicker one."""
    return lambda content, **options: put(sqlite, content, replace=True, **options)
