"""The columns of rows that are made for each segment and period, and are in no table."""

import polars as pl

from pipeline.dataset.columns import Columns
from pipeline.dataset.rows import DTYPES
from pipeline.errors import InputError
from pipeline.linalg.arrays import Ints
from pipeline.model.encoder import Segments

MAX_ROWS = 20_000_000


def check_size(segments: int, periods: int, option: str) -> None:
    if segments * periods > MAX_ROWS:
        raise InputError(
            f"{option} makes {periods:,} periods for each of {segments:,} segments, "
            f"and the limit is {MAX_ROWS:,} rows."
        )


def segment_values(columns: Columns, segments: Segments) -> list[pl.Series]:
    """For each `--by` column, each segment's commonest spelling."""
    commonest = [spellings[0] for spellings in segments.levels.spellings]
    return [
        pl.Series([value[place] for value in commonest], dtype=DTYPES[columns[name].storage])
        for place, name in enumerate(segments.by)
    ]


def date_text(days: Ints, pattern: str) -> pl.Series:
    return pl.Series(days).cast(pl.Date).cast(pl.Datetime).dt.to_string(pattern)
