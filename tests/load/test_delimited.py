"""A text file gives one table, however it was saved."""

import csv
import io
import re
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.errors import InputError
from pipeline.load import delimited, grid, load
from pipeline.load.grid import MAX_BYTES
from tests.load.conftest import saved

CLEAN = "city,units,price\nZürich,3,1234.5\nLyon,12,19.99\nOslo,1,8.25\n"
ROWS = [("Zürich", 3, 1234.5), ("Lyon", 12, 19.99), ("Oslo", 1, 8.25)]
HEADER, BODY = CLEAN.split("\n", 1)

SAME = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "double-spaced": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "bars": CLEAN.replace(",", "|"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "declared separator": "sep=;\n" + CLEAN.replace(",", ";"),
    "spaces after separators": CLEAN.replace(",", ", "),
    "invisible padding": CLEAN.replace("Lyon", "Lyon\u200b").replace("12,", "\xa012,"),
    "all quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "title": "Sales in 2024\n\n" + CLEAN,
    "export details": "Exported by,Ann\nOn,2024-05-01\n\n" + CLEAN,
    "empty rows and columns": ",,,,\n" + re.sub(r".+", r",\g<0>,", CLEAN) + ",,,,\n",
    "repeated header": CLEAN.replace("Oslo", f"\ufeff{HEADER}\nOslo"),
    "totals": CLEAN + "Total,16,1262.74\n",
    "remark": CLEAN + "\nSource: our own till\n",
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_gives_the_clean_table(read, content):
    table = read(content)
    assert table.types == {"city": "TEXT", "units": "INTEGER", "price": "REAL"}
    assert table.rows == ROWS


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("utf-8", ["giá bán", "số lượng"]),
        ("cp949", ["판매 가격", "상품 수량"]),
        ("gb18030", ["销售价格", "商品数量"]),
        ("cp1251", ["Цена товара", "Количество"]),
        ("cp1254", ["Satış fiyatı", "Ürün sayısı"]),
    ],
)
def test_headers_in_other_scripts_are_right_or_refused(read, encoding, names):
    content = f"{','.join(names)}\n1,2\n3,4\n".encode(encoding)
    assert list(read(content, encoding=encoding).types) == names
    if encoding in ("gb18030", "cp1254"):
        with pytest.raises(InputError, match=f'reads "{",".join(names)}" in .*--encoding'):
            read(content)
    else:
        assert list(read(content).types) == names


@pytest.mark.parametrize("others", [2, 200])
def test_an_encoding_that_the_detector_is_unsure_of_must_be_named(read, others):
    content = ("city,price\n" + "Hanoi,2\n" * others + "Đà Lat,1\n").encode("cp1258")
    with pytest.raises(InputError, match=f"not clear: line {others + 2} reads .*--encoding"):
        read(content)
    assert read(content, encoding="cp1258").first[-1] == "Đà Lat"


@given(
    st.lists(
        st.sampled_from(["1", "2,5", "1.000", "NA", "", "x", "007", "3/4/2024", "13/4/2024"]),
        min_size=1,
        max_size=4,
    )
)
def test_blocks_and_compact_columns_change_nothing(read, monkeypatch, values):
    text = "Title\n\nid;a;b\n" + "".join(
        f'{i};{value};"é {i % 2}"\n' for i, value in enumerate(values * 3 + ["1"] * 9)
    )

    def outcome(block, repeats):
        monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", block)
        monkeypatch.setattr(grid, "_REPEATS", repeats)
        try:
            table = read(text, separator=";")
        except InputError as error:
            return str(error)
        return table.types, table.rows, table.loaded.notes

    assert outcome(40, 0) == outcome(10**6, 10**6)


def test_a_guessed_encoding_is_shown_and_can_be_overruled(read):
    assert "--encoding" in read(CLEAN.encode("cp1252")).loaded.notes[0]
    assert read(CLEAN.encode("mac_roman"), encoding="mac_roman").rows == ROWS


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        (BODY, "line 1 .* looks like data.*--header-row", {"header_row": 0}),
        (f"{HEADER}\n,pcs,EUR\n{BODY}", 'line 2, column "units": "pcs".*--skip-rows 2', {"skip_rows": [2]}),
        (CLEAN + "Rome,1,2,3\n", "line 5 .* 4 field.*--skip-rows 5", {"skip_rows": [5]}),
        (CLEAN + "Total,99,1\n", "line 5 .* totals.*--skip-rows 5", {"skip_rows": [5]}),
        (CLEAN + ",16,1262.74\n", "line 5 .* totals.*--skip-rows 5", {"skip_rows": [5]}),
        (f"{HEADER}\nTotal,16,1262.74\n{BODY}", "line 2 .* count twice.*--skip-rows 2", {"skip_rows": [2]}),
        (
            CLEAN.replace("Oslo", "Alps Total,15,1254.49\nOslo") + "Grand Total,16,1262.74\n",
            "line 4 .* count twice.*--skip-rows 4,6",
            {"skip_rows": [4, 6]},
        ),
    ],
)
def test_the_option_in_the_message_settles_the_layout(read, content, message, options):
    with pytest.raises(InputError, match=message):
        read(content)
    assert read(content, **options).rows == ROWS


def test_short_rows_are_padded_only_on_request(read):
    with pytest.raises(InputError, match=r"line 5 .*--pad-rows"):
        read(CLEAN + "Rome,4\n")
    assert read(CLEAN + "Rome,4\n", pad_rows=True).rows == [*ROWS, ("Rome", 4, None)]


def test_an_open_quote_does_not_swallow_rows(read):
    content = CLEAN.replace("Lyon", '"Lyon')
    with pytest.raises(InputError, match=r"line 3 opens a quote.*--no-quotes"):
        read(content)
    assert read(content, no_quotes=True).first == ["Zürich", '"Lyon', "Oslo"]


def test_a_firm_named_total_is_data(read):
    assert read("firm,sales\nBP,7\nTotal,3\nShell,1\n").first == ["BP", "Total", "Shell"]
    assert read("firm,sales\nBP,1\nShell,2\nTotal,3\n", keep_totals=True).first == ["BP", "Shell", "Total"]


def test_a_row_after_a_gap_is_not_taken_for_the_header(read):
    content = "name,price\n\napple,n/a\npear,3\n"
    with pytest.raises(InputError, match="--header-row 1 or --header-row 3"):
        read(content)
    assert read(content, header_row=1).rows == [("apple", None), ("pear", 3)]


def test_headings_become_distinct_names(read):
    table = read(f",a,A,{'x' * 70},two  words\n1,2,3,4,5\n")
    assert list(table.types) == ["column_1", "a", "A_2", "x" * 64, "two words"]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "is empty"),
        (",,\n\n", {}, "is empty"),
        (HEADER, {}, "a header but no rows"),
        ('[{"a": 1}]', {}, "HTML, XML or JSON"),
        (bytes(range(256)) * 4, {}, "not CSV, TSV, Excel or Parquet"),
        (CLEAN.encode("cp1252"), {"encoding": "utf-8"}, "not utf-8 text"),
        (CLEAN, {"encoding": "klingon"}, '--encoding "klingon" is unknown'),
        (CLEAN, {"separator": ";;"}, "--separator takes one"),
        (CLEAN, {"sheet": "a"}, "--sheet does not apply"),
        (CLEAN, {"header_row": 9}, "nothing on that row"),
        (CLEAN, {"date_format": "dd/mm/yyyy"}, "no date format"),
        (CLEAN, {"text": "prise"}, 'Did you mean "price"'),
        (CLEAN, {"text": "price", "number": "price"}, "--text and --number both"),
        ("a," * 1000 + "a\n" + "1," * 1000 + "1\n", {}, "1,001 columns, and the limit is 1,000"),
    ],
)
def test_bad_input_is_named(read, sqlite, content, options, message):
    with pytest.raises(InputError, match=message):
        read(content, **options)
    assert not sqlite.tables()


def test_a_path_that_is_no_file(sqlite):
    with pytest.raises(InputError, match=r"cannot read absent\.csv"):
        load("absent.csv", "t", sqlite.url)
    with pytest.raises(InputError, match="not a regular file"):
        load(".", "t", sqlite.url)


def test_a_file_past_the_limit_is_refused_unread(sqlite):
    path = saved("")
    with path.open("r+b") as sparse:
        sparse.truncate(MAX_BYTES + 1)
    with pytest.raises(InputError, match="limit of 1 GiB"):
        load(path, "t", sqlite.url)


@given(
    st.lists(
        st.text("ab ,;|\t\n\"'\\%é가", max_size=8).map(lambda text: f"x{text}x"), min_size=1, max_size=8
    ),
    st.sampled_from(",;|\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_reads_what_the_csv_module_wrote(read, texts, separator, quoting, end):
    rows, buffer = [(text, number, text[::-1]) for number, text in enumerate(texts)], io.StringIO()
    writer = csv.writer(buffer, delimiter=separator, quoting=quoting, lineterminator=end)
    writer.writerows([("a", "b", "c"), *rows])
    assert read(buffer.getvalue()).rows == rows


@given(st.lists(st.sampled_from([*'1a,,;\n\n".-% $', "Total", "2024-01-31", "n/a", "date"]), max_size=30))
def test_any_text_is_loaded_or_refused(read, sqlite, pieces):
    before = read(CLEAN)
    try:
        table = read("".join(pieces))
    except InputError:
        assert sqlite.rows("SELECT city, units, price FROM t") == before.rows
    else:
        assert len(table.rows) == table.loaded.rows > 0
