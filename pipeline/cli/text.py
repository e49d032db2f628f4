"""Numbers, counts and tables for a terminal."""

from collections.abc import Mapping, Sequence


def number(value: float | None, digits: int = 6) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e12 else f"{value:,.{digits}g}"


def share(value: float | None) -> str:
    return "-" if value is None else f"{value:.2%}"


def count(how_many: int, noun: str) -> str:
    return f"{how_many:,} {noun}{'s' * (how_many != 1)}"


def cut(text: str, length: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= length else text[: length - 3] + "..."


def causes(counts: Mapping[str, int], suffix: str = "") -> list[str]:
    return [f"{count(rows, 'row')}{suffix}: {cause}." for cause, rows in counts.items()]


def table(rows: Sequence[Sequence[str]], alignment: str) -> list[str]:
    """`alignment` has a < or a > for each column."""
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]

    def padded(cell: str, width: int, side: str) -> str:
        return format(cell, f"{side}{width + len(cell) - _width(cell)}")

    return ["  " + "  ".join(map(padded, row, widths, alignment)).rstrip() for row in rows]


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
