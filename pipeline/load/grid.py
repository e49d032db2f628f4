"""A file's cells as text, with the row numbers that messages point to."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import polars as pl

from pipeline.errors import InputError

# All of the cells are held in memory. InnoDB stores at most 1,017 columns.
MAX_BYTES = 2**30
MAX_CELLS = 200_000_000
MAX_COLUMNS = 1000

# Spaces, and the invisible characters that fixed-width exports and web pages leave around a value.
_PADDING = " \t\r\n\0\xa0\u2009\u200b\u202f\u3000\ufeff"
# A column whose values occur this often on average is held as a Categorical: 4 bytes a cell, not 16 or more.
_REPEATS = 4


def check_size(rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"the file has {columns:,} columns, and the limit is {MAX_COLUMNS:,}.")
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"the file has {rows:,} rows of {columns:,} cells, and the limit is {MAX_CELLS:,} cells. "
            "Split it, and load the parts with --append."
        )


def excerpt(text: object) -> str:
    """A value short and plain enough to quote on a terminal."""
    shown = "".join(char if char.isprintable() else " " for char in str(text)[:61])
    return f'"{shown[:57]}..."' if len(shown) > 60 else f'"{shown}"'


@dataclass(frozen=True)
class Cells:
    """One column. `typed` marks the cells that a workbook holds as numbers or dates, in no locale."""

    name: str
    values: pl.Series
    rows: pl.Series
    typed: pl.Series
    letter: str | None = None
    row_word: str = "line"
    # How many of the file's cells each of these stands for, if not one.
    repeats: pl.Series | None = None

    def first(self, where: pl.Series) -> str:
        """The first cell where a condition holds, as the start of a sentence."""
        index = where.arg_true()[0]
        row, value = self.rows[index], self.values[index]
        place = f"cell {self.letter}{row}" if self.letter else f"{self.row_word} {row}"
        return f'{place}, column "{self.name}": {"nothing" if value is None else excerpt(value)}'

    def count(self, where: pl.Series) -> int:
        """Of the file's cells for which a condition holds."""
        return int(where.sum() if self.repeats is None else self.repeats.filter(where).sum())

    def distinct(self) -> Self:
        """As plain text. Of values that are held as a Categorical, each comes once, with its first row."""
        if self.values.dtype != pl.Categorical:
            return self
        codes = self.values.to_physical()
        first = codes.arg_unique()
        return replace(
            self,
            values=self.values.gather(first).cast(pl.String),
            rows=self.rows.gather(first),
            typed=self.typed.gather(first),
            repeats=codes.unique_counts(),
        )

    def spread(self, found: pl.Series) -> pl.Series:
        """From a value for each of the `distinct` cells, one for each of these."""
        if self.values.dtype != pl.Categorical:
            return found
        codes = self.values.to_physical()
        positions = pl.int_range(len(found), dtype=pl.UInt32, eager=True)
        return found.gather(codes.replace_strict(codes.unique(maintain_order=True), positions))

    def all_match(self, pattern: str) -> bool:
        # Most columns fail within their first cells.
        return all(text.str.contains(pattern).all() for text in (self.values.head(100), self.values))

    def without(self, where: pl.Series) -> Self:
        return replace(self, values=self.values.set(where.fill_null(False), None)) if where.any() else self


@dataclass(frozen=True)
class Grid:
    """`text` is stripped, and NULL where a cell is empty. A text file has `fields`; a sheet has `typed`."""

    text: pl.DataFrame
    rows: pl.Series
    fields: pl.Series | None = None
    typed: pl.DataFrame | None = None

    @classmethod
    def of(
        cls,
        text: pl.DataFrame,
        rows: pl.Series,
        fields: pl.Series | None = None,
        typed: pl.DataFrame | None = None,
    ) -> Self:
        stripped = pl.all().str.strip_chars(_PADDING)
        text = text.select(stripped).select(pl.when(pl.all() != "").then(pl.all()))
        text.columns = [str(position) for position in range(text.width)]
        return cls(text=text, rows=rows.cast(pl.Int32), fields=fields, typed=typed)

    @classmethod
    def joined(cls, pieces: Iterable["Grid"]) -> Self:
        """The pieces of a text file, each made compact as it comes. The first shows which columns repeat."""
        texts, rows, fields = list[pl.DataFrame](), list[pl.Series](), list[pl.Series]()
        repeating, height, width = list[str](), 0, 0
        for piece in pieces:
            if not texts:
                repeating = [cells.name for cells in piece.text if cells.n_unique() * _REPEATS <= len(cells)]
            height, width = height + piece.text.height, max(width, piece.text.width)
            check_size(height, width)
            compact = (
                cells.cast(pl.Categorical) if cells.name in repeating else cells for cells in piece.text
            )
            assert piece.fields is not None
            # Where columns are cut into chunks differently, polars copies them all to work across them.
            texts.append(pl.DataFrame(list(compact)).rechunk())
            rows.append(piece.rows)
            fields.append(piece.fields)
        if not texts:
            raise InputError("the file is empty.")
        return cls(pl.concat(texts, how="diagonal"), pl.concat(rows), pl.concat(fields))

    def where(self, keep: pl.Series) -> "Grid":
        if keep.all():
            return self
        return Grid(
            text=self.text.filter(keep),
            rows=self.rows.filter(keep),
            fields=None if self.fields is None else self.fields.filter(keep),
            typed=None if self.typed is None else self.typed.filter(keep),
        )

    def __getitem__(self, rows: slice) -> "Grid":
        """Unlike `where`, this copies nothing."""
        return Grid(
            text=self.text[rows],
            rows=self.rows[rows],
            fields=None if self.fields is None else self.fields[rows],
            typed=None if self.typed is None else self.typed[rows],
        )

    def filled(self, index: int) -> list[str]:
        return [cell for cell in self.text.row(index) if cell is not None]

    def place(self, index: int) -> str:
        return f"{'line' if self.typed is None else 'row'} {self.rows[index]}"

    def show(self, index: int) -> str:
        return f"{self.place(index)} ({excerpt(', '.join(self.filled(index)))})"

    def column(self, position: int, name: str) -> Cells:
        values = self.text.to_series(position)
        if self.typed is None:
            return Cells(
                name=name, values=values, rows=self.rows, typed=pl.repeat(False, len(values), eager=True)
            )
        return Cells(
            name=name,
            values=values,
            rows=self.rows,
            typed=self.typed.to_series(position),
            letter=column_letter(position),
        )


def column_letter(position: int) -> str:
    return (column_letter(position // 26 - 1) if position >= 26 else "") + chr(ord("A") + position % 26)
