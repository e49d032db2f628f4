"""Reads through a streaming cursor: SQLite, small tables, and wherever connectorx cannot be used."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl
from sqlalchemy import Connection

from pipeline.dataset.columns import Column
from pipeline.dataset.rows import DTYPES, frame_of
from pipeline.dataset.spool import Part, partition_rows
from pipeline.db.database import Database
from pipeline.errors import InputError

# Python's objects are large, so few rows are held as such at a time.
_FETCH_ROWS = 2048


def read(
    database: Database, select: str, columns: Sequence[Column], folder: Path, progress: Callable[[int], None]
) -> tuple[list[Part], set[str]]:
    """The partitions, and the integer columns in which SQLite turned out to hold fractions."""

    def work(connection: Connection) -> tuple[list[Part], set[str]]:
        parts, widened = list[Part](), set[str]()
        for frame in _partitions(connection, select, columns):
            types = zip(columns, frame.dtypes, strict=True)
            widened.update(column.name for column, dtype in types if dtype != DTYPES[column.storage])
            parts.append(Part.write(folder, frame))
            progress(sum(part.height for part in parts))
        return parts, widened

    return database.transact(work)


def _partitions(connection: Connection, select: str, columns: Sequence[Column]) -> Iterator[pl.DataFrame]:
    result = connection.exec_driver_sql(select, execution_options={"stream_results": True})
    frames, size = [], partition_rows(len(columns))
    try:
        for rows in result.partitions(min(size, _FETCH_ROWS)):
            frames.append(frame_of(map(_series, columns, zip(*rows, strict=True))))
            if len(frames) * _FETCH_ROWS >= size:
                yield pl.concat(frames, how="vertical_relaxed")
                frames = []
    except BaseException:
        # Closing the cursor would read all of the remaining rows first.
        connection.invalidate()
        raise
    if frames:
        yield pl.concat(frames, how="vertical_relaxed")


def _series(column: Column, values: Sequence[Any]) -> pl.Series:
    """In SQLite a numeric column may hold anything. Its importer leaves an empty cell as empty text."""
    with suppress(TypeError):
        return pl.Series(values=values, dtype=DTYPES[column.storage])
    values = [None if value == "" else value for value in values]
    for value in values:
        if isinstance(value, str | bytes):
            raise InputError(
                f"{column.name} is a column of numbers, and holds {value[:40]!r}. "
                "Correct it, or leave such rows out with --where."
            )
    whole = not any(isinstance(value, float) for value in values)
    return pl.Series(values=values, dtype=DTYPES[column.storage] if whole else pl.Float64)
