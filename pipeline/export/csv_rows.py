"""A run's predictions as CSV, in which no text passes for a spreadsheet's formula."""

from collections.abc import Iterator

import polars as pl

from pipeline.dataset.rows import Batch, Dataset, frame_of

# A spreadsheet may evaluate a cell that begins with one of these, even full-width or after spaces.
_FORMULA = r"^(?:[\t\r\n]|[\s\x00-\x1f]*[=+\-@\x{FF1D}\x{FF0B}\x{FF0D}\x{FF20}])"
# A long DECIMAL is carried as text, and has to stay a number.
_NEGATIVE_NUMBER = r"^-[0-9]+(?:\.[0-9]+)?$"


def csv_chunks(rows: Dataset) -> Iterator[bytes]:
    """The header, and then one partition at a time."""
    yield _lines(frame_of(pl.Series([column.name]) for column in rows.columns))
    for part in rows.parts:
        yield _lines(Batch(rows.columns, part).whole)


def _lines(frame: pl.DataFrame) -> bytes:
    inert = frame.with_columns(_as_text(column.name) for column in frame if column.dtype == pl.String)
    # Some spreadsheets also split a line at tabs and semicolons, unless these are inside quotes.
    return inert.write_csv(include_header=False, quote_style="non_numeric").encode()


def _as_text(name: str) -> pl.Expr:
    """A leading apostrophe makes a cell text."""
    text = pl.col(name)
    is_risky = text.str.contains(_FORMULA) & ~text.str.contains(_NEGATIVE_NUMBER)
    return pl.when(is_risky).then("'" + text).otherwise(text).alias(name)
