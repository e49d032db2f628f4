"""Columns of dates and of times of day."""

from dataclasses import replace

import polars as pl

from pipeline.data import dates
from pipeline.errors import InputError
from pipeline.load.grid import Cells

_TIME = r"^([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9](\.[0-9]{1,6})?)?$"


def times(cells: Cells) -> pl.Series | None:
    if not cells.values.str.contains(_TIME).all():
        return None
    return cells.values.str.replace("^(.{5})$", "${1}:00").str.to_time("%H:%M:%S%.f")


def fits(cells: Cells, pattern: str) -> bool:
    """Whether most of the first values are dates in this format."""
    sample = cells.values.drop_nulls().head(100)
    return 2 * dates.parse(sample, pattern).count() > len(sample)


def days(cells: Cells, given: str | None, notes: list[str]) -> tuple[pl.Series, str] | None:
    """Dates or datetimes, and the format that they were written in. None where the column holds no dates."""
    stored = cells.typed & cells.values.str.contains(r"^\d{4}-\d\d-\d\d").fill_null(False)
    written = replace(cells, values=cells.values.set(stored, None))
    patterns = [given] if given and fits(written, given) else dates.candidates(written.values)
    if not patterns and 2 * stored.sum() < cells.values.count():
        return None
    patterns = patterns or [dates.ISO]
    try:
        pattern = dates.choose_format(cells.name, patterns, [dates.try_formats(written.values, patterns)])
    except dates.DateError as error:
        raise InputError(
            f"{cells.first(written.values == error.value)} {error.problem}. {error.remedy} "
            f'To keep the column as it is written, pass --text "{cells.name}".'
        ) from None
    distinct = written.values.drop_nulls().unique()
    moments = written.values.replace_strict(distinct, dates.parse(distinct, pattern), default=None)
    moments = moments.cast(pl.Datetime("us"))
    if stored.any():
        moments = dates.parse(cells.values, dates.ISO).zip_with(stored, moments)
    notes += _doubts(written, moments, pattern, stored.any())
    return narrowed(moments), pattern if len(distinct) else ""


def narrowed(moments: pl.Series) -> pl.Series:
    """Dates, where no datetime has a time of day."""
    return moments.dt.date() if (moments == moments.dt.truncate("1d")).all() else moments


def _doubts(written: Cells, moments: pl.Series, pattern: str, beside_stored: bool) -> list[str]:
    present = written.values.is_not_null()
    doubts = {
        "stands for an unknown date, and is NULL": present & moments.is_null(),
        "has a time zone, so the column is in UTC": written.values.str.contains(dates.OFFSET),
        "has a two-digit year, taken as 1970 to 2069": present & ("%y" in pattern),
        "is text among date cells. Check that the spreadsheet did not swap day and month in those": (
            present & (beside_stored and not pattern.startswith("%Y"))
        ),
    }
    return [f"At {written.first(where)} {doubt}." for doubt, where in doubts.items() if where.any()]
