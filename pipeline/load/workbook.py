"""Reads one sheet of a workbook into a grid."""

import datetime
import io
import posixpath
import re
import unicodedata
import zipfile
import zlib
from xml.etree import ElementTree

import polars as pl
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from pipeline.errors import InputError, did_you_mean
from pipeline.load.grid import MAX_BYTES, Grid, check_size

_ZIP = b"PK\x03\x04"
SIGNATURES = (_ZIP, b"\xd0\xcf\x11\xe0")

_TYPED = (int, float, datetime.date)
_BOOK, _LINKS = "xl/workbook.xml", "xl/_rels/workbook.xml.rels"
_FORMULA = re.compile(rb"[<:]f[ />]")


def read(data: bytes, name: str | None, notes: list[str]) -> tuple[Grid, str]:
    """The cells, and the name of their sheet."""
    try:
        if data.startswith(_ZIP):
            _check_unpacked_size(data)
        with CalamineWorkbook.from_filelike(io.BytesIO(data)) as book:
            sheet = _only_table(book, notes) if name is None else _named(book, name)
            grid = _grid(sheet)
        if data.startswith(_ZIP):
            _check_computed(data, sheet.name)
        return grid, sheet.name
    except (CalamineError, ElementTree.ParseError, KeyError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"the file is no readable workbook ({error}). Save it again as xlsx or CSV, with no password."
        ) from None


def _check_unpacked_size(data: bytes) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise InputError(f"the workbook unpacks to more than {MAX_BYTES >> 30} GiB. Save it as CSV.")


def _check_computed(data: bytes, sheet: str) -> None:
    """A script saves a formula with no value, or with 0 and a request to calculate it on opening."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if _BOOK not in archive.namelist():
            return
        book = ElementTree.fromstring(archive.read(_BOOK))
        cells = archive.read(_sheet_file(archive, book, sheet))
    if not _FORMULA.search(cells):
        return
    uncalculated = any(part.get("fullCalcOnLoad") in ("1", "true") for part in book.iterfind("{*}calcPr"))
    for _, cell in ElementTree.iterparse(io.BytesIO(cells)):
        if cell.tag.endswith("}row"):
            cell.clear()
        elif cell.find("{*}f") is not None:
            value = cell.findtext("{*}v")
            # Empty text is a proper result of a formula.
            if (not value and cell.get("t") != "str") or (value == "0" and uncalculated):
                raise InputError(
                    f"cell {cell.get('r')} has a formula that was saved without its value. "
                    "Open the workbook in a spreadsheet program, recalculate it, and save it again."
                )


def _sheet_file(archive: zipfile.ZipFile, book: ElementTree.Element, name: str) -> str:
    """The workbook names a link for each sheet, and each link a file."""
    sheet = next(sheet for sheet in book.iterfind(".//{*}sheet") if sheet.get("name") == name)
    link = next(value for key, value in sheet.items() if key.endswith("}id"))
    links = ElementTree.fromstring(archive.read(_LINKS))
    target = next(other.attrib["Target"] for other in links if other.get("Id") == link)
    return posixpath.normpath(posixpath.join("/xl", target)).lstrip("/")


def _sheet(book: CalamineWorkbook, name: str) -> CalamineSheet:
    return book.get_sheet_by_name(name, load_merged_cells=True)


def _named(book: CalamineWorkbook, name: str) -> CalamineSheet:
    for stored in book.sheet_names:
        if stored.strip().casefold() == name.strip().casefold():
            return _sheet(book, stored)
    raise InputError(
        f'the workbook has no sheet "{name}", only {_listed(book.sheet_names)}.'
        + did_you_mean(name, book.sheet_names)
    )


def _only_table(book: CalamineWorkbook, notes: list[str]) -> CalamineSheet:
    sheets = [
        _sheet(book, sheet.name)
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    used = [sheet for sheet in sheets if sheet.height]
    # A single row or column beside a real table is a cover sheet or a remark.
    tables = [sheet for sheet in used if sheet.height > 1 and sheet.width > 1] or used
    if not tables:
        raise InputError("the workbook has no visible sheet with data.")
    if len(tables) > 1:
        raise InputError(
            f"the workbook has data on the sheets {_listed([sheet.name for sheet in tables])}. "
            "Choose one with --sheet."
        )
    if others := [sheet.name for sheet in used if sheet is not tables[0]]:
        notes.append(f"Left out the sheets without a table: {_listed(others)}.")
    return tables[0]


def _listed(names: list[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)


def _grid(sheet: CalamineSheet) -> Grid:
    if sheet.end is None:
        raise InputError(f'the sheet "{sheet.name}" is empty.')
    check_size(sheet.end[0] + 1, sheet.end[1] + 1)
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
    # A label merged down several rows applies to each. A merged number does not: it would count many times.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        merged = rows[top : bottom + 1] if left < len(rows[0]) else []
        if merged and isinstance(merged[0][left], str | datetime.date):
            for row in merged:
                row[left] = merged[0][left]
    text, typed = {}, {}
    for position, cells in enumerate(zip(*rows, strict=True)):
        text[str(position)] = pl.Series([_text(cell) for cell in cells], dtype=pl.String)
        typed[str(position)] = pl.Series([isinstance(cell, _TYPED) for cell in cells])
    return Grid.of(pl.DataFrame(text), pl.int_range(1, len(rows) + 1, eager=True), typed=pl.DataFrame(typed))


def _text(cell: object) -> str | None:
    match cell:
        case None:
            return None
        case str():
            return unicodedata.normalize("NFC", cell)
        case bool():
            return str(cell).upper()
        case float() if cell.is_integer() and abs(cell) <= 2**53:
            return str(int(cell))
        case CellError():
            return cell.value
        case datetime.timedelta():
            minutes, seconds = divmod(abs(cell).total_seconds(), 60)
            sign = "-" if cell.days < 0 else ""
            return f"{sign}{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".removesuffix(".000")
        case _:
            return str(cell)
