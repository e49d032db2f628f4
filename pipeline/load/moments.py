"""Columns of dates and of times of day."""

import datetime
from dataclasses import replace

import polars as pl

from pipeline.dataset import dates
from pipeline.errors import InputError
from pipeline.load.grid import Cells

# Spreadsheets count days from here. Before March 1900 they disagree with each other.
_DAY_ZERO = datetime.datetime(1899, 12, 30)
_SERIALS = (61, 2_958_465)
_LIKELY_SERIALS = (25_569, 62_093)  # 1970 to 2069
_TIME = r"^([01]?[0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9](\.[0-9]{1,6})?)?$"


def times(cells: Cells) -> pl.Series | None:
    if not cells.all_match(_TIME):
        return None
    return cells.values.str.replace("^(.{4,5})$", "${1}:00").str.to_time("%H:%M:%S%.f")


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
    return _narrowed(moments), pattern if len(distinct) else ""


def from_numbers(cells: Cells, numbers: pl.Series, certain: bool) -> tuple[pl.Series, str] | None:
    """Dates written as 20240131 or 45322. Unless `certain`, only the column's name suggests dates."""
    digits = numbers.cast(pl.String)
    compact = dates.parse(digits, dates.COMPACT)
    is_compact = digits.str.contains(r"^(19|20)\d{6}$") & compact.is_not_null()
    if is_compact.sum() == numbers.count():
        return compact.dt.date(), dates.COMPACT
    if not certain:
        if numbers.is_between(*_LIKELY_SERIALS).all():
            raise InputError(
                f"{cells.first(numbers.is_not_null())} may be a spreadsheet's number for a date. "
                f'Pass --date "{cells.name}" if it is, or --number "{cells.name}".'
            )
        return None
    odd = numbers.is_not_null() & ~(is_compact if is_compact.any() else numbers.is_between(*_SERIALS))
    if odd.any():
        raise no_date(cells, odd)
    # A day's fraction is exact only to about a microsecond.
    milliseconds = (numbers * 86_400_000.0).round().cast(pl.Int64).cast(pl.Duration("ms"))
    moments = pl.select(pl.lit(_DAY_ZERO) + milliseconds).to_series()
    return _narrowed(moments.cast(pl.Datetime("us"))), "spreadsheet day numbers"


def no_date(cells: Cells, where: pl.Series) -> InputError:
    return InputError(f"{cells.first(where)} is not a date. Correct it, or pass --date-format.")


def _narrowed(moments: pl.Series) -> pl.Series:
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
