"""In SQLite a column may hold anything."""

import pytest

import pipeline
from pipeline.dataset import spool
from tests.extract.test_mysql import read


def test_a_fraction_late_in_an_integer_column_is_kept(sqlite, monkeypatch):
    monkeypatch.setattr(spool, "PARTITION_ROWS", 2)
    sqlite.execute("CREATE TABLE t (x INTEGER)", "INSERT INTO t VALUES (1), (2), (3), (4.5), (5)")
    assert read(sqlite, table="t")[1]["x"] == [1, 2, 3, 4.5, 5]


def test_empty_text_in_a_numeric_column_is_missing(sqlite):
    sqlite.execute("CREATE TABLE t (x REAL, n INT, u)", "INSERT INTO t VALUES ('', '', ''), ('2.5', 3, 4)")
    assert read(sqlite, table="t")[1] == {"x": [None, 2.5], "n": [None, 3], "u": [None, 4]}


@pytest.mark.parametrize("declared", ["REAL", "INTEGER", "DECIMAL(10,2)"])
def test_a_word_in_a_numeric_column_is_named(sqlite, declared):
    sqlite.execute(f"CREATE TABLE t (x {declared}, y REAL)", "INSERT INTO t VALUES (1, 1), ('n/a', 2)")
    with pytest.raises(pipeline.InputError, match="x is a column of numbers, and holds 'n/a'"):
        pipeline.run("t", db=sqlite.url)


def test_expressions_take_their_kind_from_their_values(sqlite):
    sqlite.execute("CREATE TABLE t (a INT)", "INSERT INTO t VALUES (NULL), (3)")
    source, _ = read(sqlite, query="SELECT a + 1 AS i, a / 2.0 AS r, a || 'x' AS t, x'00' AS b FROM t")
    assert [column.kind for column in source.columns] == ["integer", "number", "text", "binary"]
