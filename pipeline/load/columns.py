"""Gives each column of text the type that its cells have."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Literal, get_args

import polars as pl

from pipeline.errors import InputError
from pipeline.load import moments, names, numbers
from pipeline.load.grid import Cells, excerpt
from pipeline.options.loading import LoadOptions

Kind = Literal["text", "number", "date"]

# Missing in any column: nobody means these as words.
_NEVER_TEXT = ["#N/A", "\\N"]
# Missing only among numbers and dates. In text, NA may be Namibia and None a level.
_MISSING = (
    r"(?i)^(?:n/?a|n\.a\.?|<na>|nan|nat|\(?null\)?|none|nil|missing|[-–—]{1,3}|[.?]|\.\.\.?"
    r"|#(?:div/0!|value!|ref!|num!|null!|name\?))$"
)
_LIKELY_MISSING = ["NA", "N/A", "n/a", "NULL", "null", "NaN", "nan"]


@dataclass(frozen=True)
class TypedColumn:
    """Typed values, the cells that they came from, and in a few words how they were read."""

    cells: Cells
    held: pl.Series
    read_as: str = ""

    @property
    def values(self) -> pl.Series:
        """Text that repeats is held as a Categorical."""
        return self.held.cast(pl.String) if self.held.dtype == pl.Categorical else self.held

    @property
    def name(self) -> str:
        return self.cells.name


def typed(
    table: list[Cells],
    options: LoadOptions,
    stored: Mapping[str, Kind],
    separator: str | None,
    notes: list[str],
) -> list[TypedColumn]:
    """`stored` has the kinds of the columns that these will be appended to."""
    headings = [cells.name for cells in table]
    kinds = {name: stored[found] for name in headings if (found := names.find(name, stored))}
    asked = _asked(options, headings)
    kinds |= asked
    markers = [*_NEVER_TEXT, *(marker.strip() for marker in options.na)]
    table = [cells.without(cells.values.is_in(markers)) for cells in table]

    @cache
    def decimal_marks() -> set[str]:
        """Those that the columns of numbers prove. Only an ambiguous column asks."""
        candidates = (cells.distinct() for cells in table if kinds.get(cells.name) != "text")
        spellings = (numbers.spell(_known(cells)) for cells in candidates)
        return {s.proven[0] for s in spellings if s and _is_numeric(s) and len(s.proven) == 1}

    reader = _Reader(options=options, marks=decimal_marks, comma_separated=separator == ",", notes=notes)

    def convert(cells: Cells) -> TypedColumn:
        kind = kinds.get(cells.name)
        if kind == "text":
            return TypedColumn(cells, cells.values)
        known = _known(cells)
        if not known.values.count() and (kind or not cells.values.count()):
            notes.append(f'Column "{cells.name}" has no values.')
            return TypedColumn(cells, known.values)
        spelling = numbers.spell(known)
        if spelling and kind == "number" and cells.name not in asked:
            _refuse_codes(spelling)
        column = reader.column(known, spelling, kind)
        if column is None:
            return _text(cells, notes)
        if (dropped := cells.values.is_not_null() & known.values.is_null()).any():
            count = cells.count(dropped)
            notes.append(f"{count:,} marker(s) of a missing value became NULL, from {cells.first(dropped)}.")
        return column

    columns = []
    for cells in table:
        distinct = cells.distinct()
        column = convert(distinct)
        held = cells.values if column.held is distinct.values else cells.spread(column.held)
        columns.append(TypedColumn(cells, held, column.read_as))
    return columns


def _known(cells: Cells) -> Cells:
    """Without what means missing among numbers and dates."""
    return cells.without(cells.values.str.contains(_MISSING))


def _asked(options: LoadOptions, headings: list[str]) -> dict[str, Kind]:
    asked: dict[str, Kind] = {}
    for kind in get_args(Kind):
        for name in names.resolve(f"--{kind}", getattr(options, kind), headings):
            if asked.setdefault(name, kind) != kind:
                raise InputError(f'--{asked[name]} and --{kind} both name the column "{name}".')
    return asked


def _is_numeric(spelling: numbers.Spelling) -> bool:
    return spelling.readable.sum() == spelling.cells.values.count()


def _refuse_codes(spelling: numbers.Spelling) -> None:
    if (codes := numbers.is_code(spelling) & spelling.readable).any():
        raise InputError(
            f"{spelling.cells.first(codes)} looks like a code, but the table holds numbers there. "
            f'Pass --number "{spelling.cells.name}" to store it as one, or make that column text.'
        )


def _text(cells: Cells, notes: list[str]) -> TypedColumn:
    if (marked := cells.values.is_in(_LIKELY_MISSING)).any():
        marker = cells.values.filter(marked)[0]
        notes.append(
            f"At {cells.first(marked)} was kept as text. If it means a missing value, pass --na {marker}."
        )
    return TypedColumn(cells, cells.values)


@dataclass(frozen=True)
class _Reader:
    options: LoadOptions
    marks: Callable[[], set[str]]
    comma_separated: bool
    notes: list[str]

    def column(
        self, cells: Cells, spelling: numbers.Spelling | None, kind: Kind | None
    ) -> TypedColumn | None:
        """None for a column of text."""
        if not cells.values.count():
            return None
        if cells.all_match("(?i)^(?:true|false)$"):
            return TypedColumn(cells, cells.values.str.to_lowercase() == "true")
        if kind == "number":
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
            column = self._numbers(spelling)
            if column and spelling.units is None and (kind == "date" or names.like_date(cells.name)):
                days = moments.from_numbers(cells, column.values, kind == "date")
                return TypedColumn(cells, *days) if days else column
            return column
        if days := moments.days(cells, given, self.notes):
            return TypedColumn(cells, *days)
        if kind == "date":
            raise moments.no_date(cells, cells.values.is_not_null())
        if (times := moments.times(cells)) is not None:
            return TypedColumn(cells, times)
        if spelling:
            self._report_words(cells, cells.values.is_not_null() & ~spelling.readable)
        return None

    def _numbers(self, spelling: numbers.Spelling) -> TypedColumn | None:
        mark = numbers.decimal_mark(spelling, self.options.decimal, self.marks, self.comma_separated)
        values, how = numbers.values(spelling, mark)
        if values is None:
            self.notes.append(
                f'Column "{spelling.cells.name}" is text, which keeps every digit of its long numbers.'
            )
            return None
        return TypedColumn(spelling.cells, values, how)

    def _report_words(self, cells: Cells, words: pl.Series) -> None:
        """A few words among numbers are mistakes. Many different ones make a column of codes."""
        share = cells.count(words) / cells.count(cells.values.is_not_null())
        if share <= 0.05 or (share <= 0.5 and cells.values.filter(words).n_unique() <= 3):
            raise _stray(cells, words)
        if share <= 0.9:
            self.notes.append(
                f"Numbers and words are mixed, so the column is text, from {cells.first(words)}."
            )


def _stray(cells: Cells, words: pl.Series) -> InputError:
    index, count = words.arg_true()[0], cells.count(words)
    row = cells.rows[index]
    layout = f" If that row holds units or names, pass --skip-rows {row} or --header-row {row}."
    return InputError(
        f"{cells.first(words)} is not a number{f', nor are {count - 1:,} more cells' if count > 1 else ''}. "
        f"Correct it, pass --na {excerpt(cells.values[index])} if it means a missing value, "
        f'or --text "{cells.name}" to keep the column as text.{"" if index else layout}'
    )
