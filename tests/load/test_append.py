"""The table's own types decide how an appended file is read, and no value is changed to fit."""

import pytest

from pipeline.errors import InputError
from tests.load.conftest import put


def test_columns_match_by_name(db):
    put(db, "code,x,note\n007,1.5,a\n")
    table = put(db, "X,CODE\n2,12\n", append=True)
    assert db.rows("SELECT code, x, note FROM t") == [("007", 1.5, "a"), ("12", 2, None)]
    assert "no column for note" in table.loaded.notes[0]


def test_a_missing_table_is_created(db):
    assert put(db, "x,y\n1,2\n", append=True).loaded.action == "created"


def test_the_stored_type_settles_day_numbers(db):
    put(db, "sold,paid_to_date\n2024-01-01,5\n")
    rows = put(db, "sold,paid_to_date\n45322,45322\n", append=True).rows
    assert (str(rows[1][0]), rows[1][1]) == ("2024-01-31", 45322)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,prise\n2,1\n", 'no column "prise". Did you mean "price"'),
        ("id,price\n2,1\n1,1\n", "repeats a key of t"),
        ("id,price\n2,1\n,1\n", 'line 3, column "id": nothing is no value'),
        ("id,price\n2,1\n3,free\n", 'line 3, column "price": "free" is not a number'),
        ("id,price\n2,1\n003,1\n", 'line 3, column "id": "003" looks like a code'),
        ("id,sold\n2,2024-01-31 10:00\n", 'line 2, column "sold": .* does not fit the type DATE'),
    ],
)
def test_a_misfit_adds_nothing(db, content, message):
    put(db, "id,price,sold\n1,2.5,2024-01-01\n")
    with pytest.raises(InputError, match=message):
        put(db, content, append=True)
    assert db.rows("SELECT id FROM t") == [(1,)]


@pytest.mark.parametrize(
    ("kind", "fits", "misfit"),
    [
        ("INT", "2", "2.5"),
        ("DECIMAL(10,2)", "2.25", "2.2555"),
        ("FLOAT", "0.1", "0.123456789012"),
        ("VARCHAR(3)", "abc", "abcd"),
        ("ENUM('a','b')", "b", "2"),
        ("DATETIME", "2024-01-31 10:00:00", "2024-01-31 10:00:00.5"),
    ],
)
def test_mysql_is_not_left_to_round_or_cut(mysql, kind, fits, misfit):
    mysql.execute(f"CREATE TABLE t (id INT PRIMARY KEY, x {kind})")
    with pytest.raises(InputError, match=r'line 3, column "x": .* does not fit'):
        put(mysql, f"id,x\n1,{fits}\n2,{misfit}\n", append=True)
    assert [str(x) for _, x in put(mysql, f"id,x\n1,{fits}\n", append=True).rows] == [fits]


def test_a_table_without_transactions_is_refused(mysql):
    mysql.execute("CREATE TABLE t (x INT PRIMARY KEY) ENGINE=MyISAM")
    with pytest.raises(InputError, match="no transactions"):
        put(mysql, "x\n1\n", append=True)
