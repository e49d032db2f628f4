"""Gives each column of text the type that its cells have."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import polars as pl

from pipeline.errors import InputError
from pipeline.load import moments, names, numbers
from pipeline.load.grid import Cells, excerpt
from pipeline.load.options import Options

Kind = Literal["text", "number"]

# Missing in any column: nobody means these as words.
_NEVER_TEXT = ["#N/A", "\\N"]
# Missing only among numbers and dates. In text, NA may be Namibia and None a level.
_MISSING = (
    r"(?i)^(?:n/?a|n\.a\.?|<na>|nan|nat|\(?null\)?|none|nil|missing|[-–—]{1,3}|[.?]|\.\.\.?"
    r"|#(?:div/0!|value!|ref!|num!|null!|name\?))$"
)
_LIKELY_MISSING = ["NA", "N/A", "n/a", "NULL", "null", "NaN", "nan"]


@dataclass(frozen=True)
class Column:
    """Typed values, the cells that they came from, and in a few words how they were read."""

    cells: Cells
    values: pl.Series
    read_as: str = ""

    @property
    def name(self) -> str:
        return self.cells.name


def typed(
    table: list[Cells], options: Options, stored: Mapping[str, Kind], separator: str | None, notes: list[str]
) -> list[Column]:
    """`stored` has the kinds of the columns that these will be appended to."""
    headings = [cells.name for cells in table]
    as_text = names.resolve("--text", options.text, headings)
    as_text += [name for name in headings if stored.get(names.find(name, stored) or "") == "text"]
    as_number = names.resolve("--number", options.number, headings)
    markers = [*_NEVER_TEXT, *(marker.strip() for marker in options.na)]
    table = [cells.without(cells.values.is_in(markers)) for cells in table]
    present = {
        cells.name: cells.without(cells.values.str.contains(_MISSING))
        for cells in table
        if cells.name not in as_text
    }
    spellings = {name: numbers.spell(cells) for name, cells in present.items()}
    marks = {s.proven[0] for s in spellings.values() if s and _is_numeric(s) and len(s.proven) == 1}
    reader = _Reader(options, marks, separator == ",", notes)

    def convert(cells: Cells) -> Column:
        if cells.name in as_text:
            return Column(cells, cells.values)
        known = present[cells.name]
        if not known.values.count() and (names.find(cells.name, stored) or not cells.values.count()):
            notes.append(f'Column "{cells.name}" has no values.')
            return Column(cells, known.values)
        column = reader.column(known, spellings[cells.name], cells.name in as_number)
        if column is None:
            return _text(cells, notes)
        if (dropped := cells.values.is_not_null() & known.values.is_null()).any():
            notes.append(
                f"{dropped.sum():,} marker(s) of a missing value became NULL, from {cells.first(dropped)}."
            )
        return replace(column, cells=cells)

    return [convert(cells) for cells in table]


def _is_numeric(spelling: numbers.Spelling) -> bool:
    return spelling.readable.sum() == spelling.cells.values.count()


def _text(cells: Cells, notes: list[str]) -> Column:
    if (marked := cells.values.is_in(_LIKELY_MISSING)).any():
        marker = cells.values.filter(marked)[0]
        notes.append(
            f"At {cells.first(marked)} was kept as text. If it means a missing value, pass --na {marker}."
        )
    return Column(cells, cells.values)


@dataclass(frozen=True)
class _Reader:
    options: Options
    marks: set[str]
    comma_separated: bool
    notes: list[str]

    def column(self, cells: Cells, spelling: numbers.Spelling | None, is_number: bool) -> Column | None:
        """None for a column of text."""
        if not cells.values.count():
            return None
        if is_number:
            if spelling is None or not _is_numeric(spelling):
                raise _stray(cells, cells.values.is_not_null() & (not spelling or ~spelling.readable))
            return self._numbers(spelling)
        given = self.options.date_format
        if spelling and _is_numeric(spelling) and not (given and moments.fits(cells, given)):
            if (codes := numbers.is_code(spelling)).any():
                self.notes.append(
                    f"At {cells.first(codes)} looks like a code, so the column is text. "
                    f'--number "{cells.name}" reads it as numbers.'
                )
                return None
            return self._numbers(spelling)
        if cells.values.str.contains("(?i)^(?:true|false)$").all():
            return Column(cells, cells.values.str.to_lowercase() == "true")
        if (times := moments.times(cells)) is not None:
            return Column(cells, times)
        if days := moments.days(cells, given, self.notes):
            return Column(cells, *days)
        if spelling:
            self._report_words(cells, cells.values.is_not_null() & ~spelling.readable)
        return None

    def _numbers(self, spelling: numbers.Spelling) -> Column | None:
        mark = numbers.decimal_mark(spelling, self.options.decimal, self.marks, self.comma_separated)
        values, how = numbers.values(spelling, mark)
        if values is None:
            self.notes.append(
                f'Column "{spelling.cells.name}" is text, which keeps every digit of its long numbers.'
            )
            return None
        return Column(spelling.cells, values, how)

    def _report_words(self, cells: Cells, words: pl.Series) -> None:
        """A few words among numbers are mistakes. Many different ones make a column of codes."""
        share = words.sum() / cells.values.count()
        if share <= 0.05 or (share <= 0.5 and cells.values.filter(words).n_unique() <= 3):
            raise _stray(cells, words)
        if share <= 0.9:
            self.notes.append(
                f"Numbers and words are mixed, so the column is text, from {cells.first(words)}."
            )


def _stray(cells: Cells, words: pl.Series) -> InputError:
    index, count = words.arg_true()[0], words.sum()
    row = cells.rows[index]
    layout = f" If that row holds units or names, pass --skip-rows {row} or --header-row {row}."
    return InputError(
        f"{cells.first(words)} is not a number{f', nor are {count - 1:,} more cells' if count > 1 else ''}. "
        f"Correct it, pass --na {excerpt(cells.values[index])} if it means a missing value, "
        f'or --text "{cells.name}" to keep the column as text.{"" if index else layout}'
    )
