"""What a column's cells become."""

import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.errors import InputError


def column(*cells: str, name: str = "x", separator: str = ";") -> str:
    return "\n".join(f"{cell}{separator}other" for cell in [name, *cells])


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (["1", "-2", "+3"], "INTEGER", [1, -2, 3]),
        (["12.0", "", "7e0"], "INTEGER", [12, None, 7]),
        (["9007199254740993.0", "2.0"], "INTEGER", [9007199254740993, 2]),
        (["1,234.5", "12,34,567"], "REAL", [1234.5, 1234567]),
        (["1.234,5", "1\xa0234,25", "1'000"], "REAL", [1234.5, 1234.25, 1000]),
        (["$1,200", "($5.50)", "$ -"], "REAL", [1200, -5.5, 0]),
        (["25.000 ₫", "900 ₫"], "INTEGER", [25000, 900]),
        (["12,5 €", "3,25- €"], "REAL", [12.5, -3.25]),
        (["7%", "12.5%"], "REAL", [0.07, 0.125]),
        (["１２．５", "−3"], "REAL", [12.5, -3]),
        (["1.5", "NA", "n/a", "-", "NULL", "#DIV/0!"], "REAL", [1.5, *[None] * 5]),
        (["08001", "10115"], "TEXT", ["08001", "10115"]),
        (["+4915112345678"], "TEXT", ["+4915112345678"]),
        (["123456789012345678901234", "2"], "TEXT", ["123456789012345678901234", "2"]),
        (["US", "NA", "None", "#N/A"], "TEXT", ["US", "NA", "None", None]),
        (["1001-01", "2750-02"], "TEXT", ["1001-01", "2750-02"]),
        (["TRUE", "false", ""], "BOOLEAN", [1, 0, None]),
        (["9:05", "23:59:30"], "TIME", ["09:05:00", "23:59:30"]),
        (["5/8/2022", "25/02/2023"], "DATE", ["2022-08-05", "2023-02-25"]),
        (["5/8/2022", "2/25/2023"], "DATE", ["2022-05-08", "2023-02-25"]),
        (["31.01.24", "15.02.24"], "DATE", ["2024-01-31", "2024-02-15"]),
        (["31 Jan 2024", "1 September 2024"], "DATE", ["2024-01-31", "2024-09-01"]),
        (["2024년 1월 31일"], "DATE", ["2024-01-31"]),
        (["9999-12-31", "0000-00-00", "2024-01-31"], "DATE", ["9999-12-31", None, "2024-01-31"]),
        (["1/31/2024 9:05 PM"], "DATETIME", ["2024-01-31 21:05:00"]),
        (["2024-01-31T10:00:00+02:00"], "DATETIME", ["2024-01-31 08:00:00"]),
    ],
)
def test_type_and_values(read, cells, kind, values):
    table = read(column(*cells))
    assert (table.types["x"], table.first) == (kind, values)


@pytest.mark.parametrize(
    ("cells", "message", "options", "values"),
    [
        (["1.234", "950"], 'line 2, column "x": "1.234".*--decimal', {"decimal": "comma"}, [1234, 950]),
        (["1,234", "950"], 'line 2, column "x": "1,234".*--decimal', {"decimal": "comma"}, [1.234, 950]),
        (["1.5", "2.5", "3,5"], 'line 4, .*"3,5".*--text', {"text": "x"}, ["1.5", "2.5", "3,5"]),
        (["1", "2", "tbd"], 'line 4, column "x": "tbd".*--na "tbd"', {"na": "tbd"}, [1, 2, None]),
        (["1", "2", "inf"], 'line 4, .*"inf" is not a number', {"na": "inf"}, [1, 2, None]),
        (["$5", "€6"], 'line 3, .*"€6".*--text', {"text": "x"}, ["$5", "€6"]),
        (["1e400"], "line 2, .*too large.*--text", {"text": "x"}, ["1e400"]),
        (["5/8/2022"], "line 2, .*%d/%m/%Y or %m/%d/%Y", {"date_format": "%d/%m/%Y"}, ["2022-08-05"]),
        (
            ["24.01.31", "24.02.15"],
            "line 2, .*day-first and year-first",
            {"date_format": "%y.%m.%d"},
            ["2024-01-31", "2024-02-15"],
        ),
        (
            ["2024-01-31", "2024-02-30", "2024-03-01"],
            'line 3, .*"2024-02-30" is not a date',
            {"na": "2024-02-30"},
            ["2024-01-31", None, "2024-03-01"],
        ),
    ],
)
def test_a_doubt_names_the_cell_and_an_option_settles_it(read, cells, message, options, values):
    with pytest.raises(InputError, match=message):
        read(column(*cells))
    assert read(column(*cells), **options).first == values


def test_one_word_far_down_a_column_of_numbers_is_reported(read):
    with pytest.raises(InputError, match='line 20002, column "x": "about 7" is not a number'):
        read(column(*map(str, range(20_000)), "about 7"))


def test_another_column_settles_the_decimal_mark(read):
    assert read("a;b\n1.234;0,5\n").rows == [(1234, 0.5)]


def test_codes_are_numbers_on_request(read):
    assert read(column("007", "12"), number="x").first == [7, 12]


def test_day_numbers_under_the_name_of_a_date(read):
    content = column("45322", "45323.5", name="order_date")
    with pytest.raises(InputError, match=r'line 2, .*--date "order_date".*--number "order_date"'):
        read(content)
    assert read(content, date="order_date").first == ["2024-01-31 00:00:00", "2024-02-01 12:00:00"]
    assert read(content, number="order_date").first == [45322, 45323.5]


def test_eight_digits_are_a_date_only_under_the_name_of_one(read):
    assert read(column("20240131", name="Order Date")).first == ["2024-01-31"]
    assert read(column("20240131", name="account")).first == [20240131]


@pytest.mark.parametrize("cell", ["5", "soon"])
def test_date_refuses_what_is_no_date(read, cell):
    with pytest.raises(InputError, match=f'line 2, column "x": "{cell}" is not a date'):
        read(column(cell), date="x")


@given(
    st.lists(st.integers(-(10**13), 10**13), min_size=1, max_size=8),
    st.sampled_from([",.", ".,", " ,", "'."]),
    st.sampled_from(["{}", "{} €", "${}"]),
)
def test_money_in_any_spelling(read, cents, marks, unit):
    cells = [unit.format(f"{cent / 100:,.2f}".translate(str.maketrans(",.", marks))) for cent in cents]
    assert read(column(*cells)).first == [cent / 100 for cent in cents]


@given(
    st.lists(st.dates(datetime.date(1970, 1, 1), datetime.date(2069, 12, 31)), min_size=1, max_size=6),
    st.sampled_from(["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y"]),
)
def test_dates_are_right_or_asked_about(read, days, pattern):
    content = column(*(day.strftime(pattern) for day in days))
    swappable = all(day.day <= 12 for day in days) and any(day.day != day.month for day in days)
    options = {}
    if swappable and "%m" in pattern and pattern.endswith("%Y"):
        with pytest.raises(InputError, match="day-first and month-first"):
            read(content)
        options = {"date_format": pattern}
    assert read(content, **options).first == [str(day) for day in days]
