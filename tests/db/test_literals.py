"""Both forms of INSERT store the same values, bit for bit."""

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.db.database import Database
from pipeline.db.insert import insert
from pipeline.db.mysql import literals

SCHEMA = {"n": pl.Int64, "i": pl.Int64, "u": pl.UInt64, "d": pl.Float64, "t": pl.String}
ROW = st.tuples(
    st.none() | st.integers(-(2**63), 2**63 - 1),
    st.none() | st.integers(0, 2**64 - 1),
    st.none() | st.floats(allow_nan=False, allow_infinity=False),
    st.none() | st.text("aZ0 .#-", max_size=5) | st.text(max_size=5),
)


@pytest.fixture(params=[1, 10**9], ids=["packed", "listed"])
def store(request, mysql, monkeypatch):
    monkeypatch.setattr(literals, "PACKED_ROWS", request.param)
    monkeypatch.setattr(literals, "_PACKED_BYTES", 300)
    with Database.at(mysql.url) as database:
        yield lambda frame: database.transact(lambda connection: insert(connection, "t", frame))


@given(st.lists(ROW, min_size=1, max_size=6))
def test_any_values(mysql, store, rows):
    mysql.execute(
        "CREATE TABLE IF NOT EXISTS t (n INT PRIMARY KEY, i BIGINT, u BIGINT UNSIGNED, d DOUBLE, t TEXT)",
        "DELETE FROM t",
    )
    rows = [(n, *row) for n, row in enumerate(rows)]
    store(pl.DataFrame(rows, SCHEMA, orient="row"))
    assert mysql.rows("SELECT * FROM t ORDER BY n") == rows


def test_numbers_stay_numbers_for_columns_that_would_read_text_otherwise(mysql, store):
    mysql.execute("CREATE TABLE t (y YEAR, b BIT(8), e ENUM('2', '1'), v VARCHAR(9) CHARACTER SET utf16)")
    store(pl.DataFrame({"y": [0, 2024], "b": [1, 20], "e": [1, None], "v": ["a", "b c"]}))
    assert mysql.rows("SELECT y + 0, b + 0, e, v FROM t ORDER BY 1") == [
        (0, 1, "2", "a"),
        (2024, 20, None, "b c"),
    ]


@pytest.mark.parametrize(
    ("text", "form"), [("I-1", "SELECT"), ("a ", "VALUES"), ("", "VALUES"), ("'", "VALUES")]
)
def test_only_short_plain_text_is_packed(text, form):
    assert next(literals.row_sources([pl.Series([text] * literals.PACKED_ROWS)], 2**20)).startswith(form)
