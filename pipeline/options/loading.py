"""The options of `load`: what a user can say about a file to settle what its contents leave open.

Each is declared once, as a flag and a Python keyword.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from pipeline.errors import InputError

_LAYOUT = "where the table is in the file"
_VALUES = "what its values mean"


def _option(group: str, help: str, default: Any = None, **flag: Any) -> Any:
    """`group` is its heading in --help, and `flag` the rest of what argparse takes."""
    return field(default=default, metadata={"group": group, "flag": {"help": help, **flag}})


def _switch(group: str, help: str) -> Any:
    return _option(group, help, False, action="store_true")


def _repeatable(help: str, metavar: str) -> Any:
    return _option(_VALUES, help, (), action="append", metavar=metavar)


def row_numbers(listing: str) -> list[int]:
    return [int(number) for number in listing.split(",")]


@dataclass(frozen=True)
class LoadOptions:
    """Rows are numbered as an editor or a spreadsheet shows them."""

    sheet: str | None = _option(_LAYOUT, "the sheet of a workbook that has several", metavar="NAME")
    encoding: str | None = _option(
        _LAYOUT, "such as utf-8, cp1252 or cp949 (default: detected)", metavar="NAME"
    )
    separator: str | None = _option(_LAYOUT, "such as ';' or tab (default: detected)", metavar="CHAR")
    no_quotes: bool = _switch(_LAYOUT, "take quotes for ordinary characters")
    header_row: int | None = _option(
        _LAYOUT, "the row with the column names, or 0 for none", type=int, metavar="N"
    )
    skip_rows: Sequence[int] = _option(
        _LAYOUT, "rows to leave out", (), type=row_numbers, action="extend", metavar="N,M"
    )
    pad_rows: bool = _switch(_LAYOUT, "fill the end of short rows with NULL")
    keep_totals: bool = _switch(_LAYOUT, "keep a last row that looks like totals")

    decimal: str | None = _option(
        _VALUES, "the decimal mark of numbers such as 1.234", choices=["point", "comma"]
    )
    date_format: str | None = _option(_VALUES, "such as %%d/%%m/%%Y", metavar="FORMAT")
    na: Sequence[str] = _repeatable("text that means missing (repeatable)", "TEXT")
    text: Sequence[str] = _repeatable("columns to keep as text", "A,B")
    number: Sequence[str] = _repeatable("columns that must be numbers", "A,B")
    date: Sequence[str] = _repeatable("columns of dates such as 45322", "A,B")

    def __post_init__(self) -> None:
        for name in ("na", "text", "number", "date"):
            if isinstance(value := getattr(self, name), str):
                object.__setattr__(self, name, (value,))
        if self.separator in ("tab", "\\t"):
            object.__setattr__(self, "separator", "\t")
        if self.separator is not None and (
            len(self.separator) != 1 or not self.separator.isascii() or self.separator in '"\r\n'
        ):
            raise InputError("--separator takes one ASCII character, such as ';', or the word tab.")
        if self.decimal not in (None, "point", "comma"):
            raise InputError("--decimal takes point or comma.")
        if not all(0 <= row < 2**31 for row in (self.header_row or 0, *self.skip_rows)):
            raise InputError("--header-row and --skip-rows take row numbers, counted from 1.")
