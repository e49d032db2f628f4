"""What a user can say about a file to settle what its contents leave open."""

from collections.abc import Sequence
from dataclasses import dataclass

from pipeline.dataset import dates
from pipeline.errors import InputError


@dataclass(frozen=True)
class Options:
    """Each is the flag of the same name. Rows are numbered as an editor or a spreadsheet shows them."""

    sheet: str | None = None
    encoding: str | None = None
    separator: str | None = None
    no_quotes: bool = False
    header_row: int | None = None
    skip_rows: Sequence[int] = ()
    pad_rows: bool = False
    keep_totals: bool = False
    decimal: str | None = None
    date_format: str | None = None
    na: Sequence[str] = ()
    text: Sequence[str] = ()
    number: Sequence[str] = ()
    date: Sequence[str] = ()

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
        if self.date_format is not None:
            dates.check_format(self.date_format)
