import datetime
import io
import zipfile

import pytest
import xlsxwriter
import xlwt

from pipeline.errors import InputError
from tests.load.conftest import workbook

TABLE = [["city", "price"], ["Lyon", 1.234], ["Oslo", 2]]
ROWS = [("Lyon", 1.234), ("Oslo", 2)]


def test_cells_keep_their_types(read):
    moment = datetime.datetime(2024, 1, 2, 3, 4, 5)
    header = ["code", "n", "x", "paid", "day", "moment", "time"]
    table = read(workbook(Data=[header, ["007", 3, 1e-7, True, moment.date(), moment, moment.time()]]))
    assert list(table.types.values()) == ["TEXT", "INTEGER", "REAL", "BOOLEAN", "DATE", "DATETIME", "TIME"]
    assert table.rows == [("007", 3, 1e-7, 1, "2024-01-02", "2024-01-02 03:04:05", "03:04:05")]


def test_numbers_typed_as_text_do_not_change_real_ones(read):
    assert read(workbook(Data=[*TABLE, ["Rome", "1.000,5"]])).rows == [*ROWS, ("Rome", 1000.5)]


def test_a_merged_title_and_a_margin(read):
    rows = [[], [None, "Prices"], [], *([None, *row] for row in TABLE)]
    assert read(workbook(merged="B2:C2", Data=rows)).rows == ROWS


def test_a_label_merged_downwards_applies_to_each_row(read):
    assert read(workbook(merged="A2:A3", Data=TABLE)).first == ["Lyon", "Lyon"]


def test_xls(read):
    book, buffer = xlwt.Workbook(), io.BytesIO()
    sheet = book.add_sheet("Data")
    for row, cells in enumerate(TABLE):
        for position, cell in enumerate(cells):
            sheet.write(row, position, cell)
    book.save(buffer)
    assert read(buffer.getvalue()).rows == ROWS


def test_a_cover_sheet_is_passed_over(read):
    assert read(workbook(Cover=[["Made by Ann"]], Data=TABLE)).rows == ROWS


def test_two_tables_need_a_choice(read):
    content = workbook(Old=TABLE[:2], New=TABLE)
    with pytest.raises(InputError, match=r'"Old", "New".*--sheet'):
        read(content)
    with pytest.raises(InputError, match='Did you mean "New"'):
        read(content, sheet="Neww")
    assert read(content, sheet="new").rows == ROWS


def scripted(value=0):
    """As pandas and XlsxWriter save a formula: with 0 for its value, unless they are given one."""
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as book:
        for name in ("Plain", "Data"):
            sheet = book.add_worksheet(name)
            for row, cells in enumerate([["a", "b", "c"], [2, 3, 0], [4, 5, 0]]):
                sheet.write_row(row, 0, cells)
        sheet.write_formula("C2", "=A2*B2", None, value)
    return buffer.getvalue()


def test_a_formula_stored_as_zero_is_refused_unless_its_value_was_given(read):
    with pytest.raises(InputError, match="cell C2 has a formula that was saved without its value"):
        read(scripted(), sheet="Data")
    assert read(scripted(), sheet="Plain").rows == [(2, 3, 0), (4, 5, 0)]
    assert read(scripted(6), sheet="Data").rows == [(2, 3, 6), (4, 5, 0)]


def test_a_zero_that_a_spreadsheet_calculated_is_kept(read):
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(scripted())) as old, zipfile.ZipFile(buffer, "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b' fullCalcOnLoad="1"', b""))
    assert read(buffer.getvalue(), sheet="Data").rows == [(2, 3, 0), (4, 5, 0)]


def test_formulas_on_another_sheet_do_not_matter(read):
    assert read(workbook(Data=TABLE, Sums=[["sum", "=SUM(Data!B:B)"]]), sheet="Data").rows == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (workbook(Data=[*TABLE, ["Rome", "ask"]]), 'cell B4, column "price": "ask" is not a number'),
        (workbook(Data=[*TABLE, ["Rome", "=B2*2"]]), "cell B4 has a formula that was saved without its"),
        (workbook(Data=[]), "no visible sheet with data"),
        (workbook(Data=TABLE)[:-100], "no readable workbook"),
    ],
    ids=["word", "formula", "empty", "cut short"],
)
def test_bad_workbooks_are_named(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)
