"""Numbers, counts and names as a reader takes them in at a glance. The views have them in full."""

import math
import textwrap
from collections.abc import Mapping, Sequence

NO_VALUE = "-"
# From here on, a number's digits are too many to count, and it gets an exponent.
_LONG = 1e12
_LINE_WIDTH = 100


def number(value: float | None, digits: int = 3) -> str:
    """To so many significant digits; but all of those before the decimal point."""
    if value is None or not math.isfinite(value):
        return NO_VALUE
    if 10 ** (digits - 1) <= abs(value) < _LONG:
        return f"{value:,.0f}"
    return f"{value:z,.{digits}g}"


def aligned(rows: Sequence[Sequence[float | None]]) -> list[list[str]]:
    """Numbers in one unit, with the same decimals: as many as give the largest of each column four digits."""
    largest = [max(abs(value or 0) for value in column) for column in zip(*rows, strict=True)]
    size = min(filter(None, largest), default=1.0)
    if size < 1e-4 or max(largest, default=0) >= _LONG:
        return [[number(value, 4) for value in row] for row in rows]
    decimals = max(3 - math.floor(math.log10(size)), 0)
    return [[NO_VALUE if value is None else f"{value:z,.{decimals}f}" for value in row] for row in rows]


def percent(share: float | None, decimals: int | None = None) -> str:
    """Without `decimals`, a share near none or all gets one, and any other gets none."""
    if share is None or not math.isfinite(share):
        return NO_VALUE
    if decimals is None:
        # Rounding must not pass a good figure off as a perfect one.
        share = 0.999 if 0.999 < share < 1 else share
        decimals = 1 if abs(share) < 0.1 or 0.99 < share < 1 else 0
    return f"{share:z,.{decimals}%}"


def p_value(p: float | None) -> str:
    return "<0.001" if p is not None and p < 0.001 else number(p, 2)


def count(how_many: int, noun: str) -> str:
    return f"{how_many:,} {noun}" if how_many == 1 else f"{how_many:,} {noun}s"


def short(value: object, length: int = 60) -> str:
    """Users' text can be of any length, and can hold characters that no terminal or page allows."""
    if value is None:
        return NO_VALUE
    text = value.hex() if isinstance(value, bytes) else str(value)
    text = " ".join("".join(c if c.isprintable() else " " for c in text[: 4 * length]).split())
    return text if len(text) <= length else text[: length - 3] + "..."


def causes(counts: Mapping[str, int], suffix: str = "") -> list[str]:
    """A sentence for each cause, with how many rows it holds for."""
    return [f"{count(rows, 'row')}{suffix}: {cause}." for cause, rows in counts.items()]


def wrapped(sentence: str, indent: int = 2) -> str:
    """In lines that fit a terminal. Those after the first are indented."""
    return textwrap.fill(
        sentence, _LINE_WIDTH, subsequent_indent=" " * indent, break_long_words=False, break_on_hyphens=False
    )


def table(rows: Sequence[Sequence[str]], alignment: str) -> list[str]:
    """The lines of a table for a terminal. `alignment` has a < or a > for each column."""
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]

    def padded(cell: str, width: int, side: str) -> str:
        return format(cell, f"{side}{width + len(cell) - _width(cell)}")

    return ["  " + "  ".join(map(padded, row, widths, alignment)).rstrip() for row in rows]


def _width(text: str) -> int:
    """In a terminal's cells, of which a Chinese character takes two."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
