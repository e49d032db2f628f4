"""Writes cells so that text stays text, and so that a formula's value shows before any recalculation."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from xlsxwriter import Workbook
from xlsxwriter.utility import quote_sheetname, xl_range_abs, xl_rowcol_to_cell

from pipeline.linalg.arrays import Floats

_STYLES: dict[str, dict[str, Any]] = {
    "title": {"bold": True, "font_size": 15},
    "step": {"bold": True, "font_size": 12, "font_color": "#1F4E79"},
    "note": {"font_color": "#595959"},
    "head": {"bold": True, "bg_color": "#DDE7F2", "bottom": 1, "text_wrap": True, "align": "right"},
    "label": {"bold": True, "bg_color": "#DDE7F2"},
    "input": {"font_color": "#0000FF", "align": "right"},
    "date": {"font_color": "#0000FF", "num_format": "yyyy-mm-dd hh:mm"},
    "result": {"bold": True, "bg_color": "#FFF4CC"},
    "fixed": {"font_color": "#595959", "align": "right"},
    "difference": {"font_color": "#595959", "num_format": "0.0E+00"},
    "plain": {},
}


class Book:
    def __init__(self, workbook: Workbook) -> None:
        self.workbook = workbook
        self.styles = {name: workbook.add_format(style) for name, style in _STYLES.items()}


class Sheet:
    """Rows and columns count from 0."""

    def __init__(self, book: Book, name: str) -> None:
        self.name = name
        self.cells: Any = book.workbook.add_worksheet(name)
        self._styles = book.styles

    def cell(self, row: int, column: int, fixed: bool = False) -> str:
        return f"{quote_sheetname(self.name)}!{xl_rowcol_to_cell(row, column, fixed, fixed)}"

    def range(self, row: int, column: int, height: int, width: int = 1) -> str:
        return (
            f"{quote_sheetname(self.name)}!{xl_range_abs(row, column, row + height - 1, column + width - 1)}"
        )

    def put(self, row: int, column: int, value: str | float | None, style: str = "plain") -> None:
        look = self._styles[style]
        if isinstance(value, str) and value.startswith("<r>"):
            # XlsxWriter takes such a string for XML that it made itself.
            self.cells.write_rich_string(row, column, value[:1], self._styles["plain"], value[1:], look)
        elif isinstance(value, str):
            self.cells.write_string(row, column, value, look)
        elif value is None or not math.isfinite(value):
            self.cells.write_blank(row, column, None, look)
        else:
            self.cells.write_number(row, column, value, look)

    def put_down(self, row: int, column: int, values: Iterable[str | float | None], style: str) -> None:
        for offset, value in enumerate(values):
            self.put(row + offset, column, value, style)

    def put_across(self, row: int, column: int, values: Sequence[str], style: str = "head") -> None:
        for offset, value in enumerate(values):
            self.put(row, column + offset, value, style)

    def formula(self, row: int, column: int, text: str, value: float, style: str = "plain") -> None:
        self.cells.write_formula(row, column, self._local(text), self._styles[style], float(value))

    def matrix(self, row: int, column: int, text: str, values: Floats, style: str = "plain") -> str:
        """An array formula, and the range that it fills. A vector runs down."""
        values, look = np.reshape(values, (len(values), -1)), self._styles[style]
        height, width = values.shape
        corner = (row + height - 1, column + width - 1)
        self.cells.write_array_formula(row, column, *corner, self._local(text), look, float(values[0, 0]))
        for (down, across), value in list(np.ndenumerate(values))[1:]:
            self.cells.write_number(row + down, column + across, value, look)
        return self.range(row, column, height, width)

    def _local(self, text: str) -> str:
        return "=" + text.replace(f"{quote_sheetname(self.name)}!", "")
