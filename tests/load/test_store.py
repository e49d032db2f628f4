"""A table gets every row or none, and only where it was asked to."""

import secrets

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.db.database import Database
from pipeline.errors import InputError, TryAgain
from pipeline.load import load, store
from tests.load.conftest import put, saved

OLD, NEW = "name,x\na,1\nb,2\n", "name,x\nc,3\n"
OLD_ROWS = [("a", 1), ("b", 2)]
# More rows than one piece of the write holds.
MANY = "name,x\n" + "".join(f"n{i},{i}\n" for i in range(70_000))


def stored(db) -> list[tuple]:
    return db.rows("SELECT name, x FROM t")


def test_mysql_types(mysql):
    row = f"1,1.5,a,{'a' * 256},true,2024-01-31,2024-01-31 10:00:00.5,10:00"
    table = put(mysql, f"a,b,c,d,e,f,g,h\n{row}\n")
    kinds = ["BIGINT", "DOUBLE", "VARCHAR(255)", "TEXT", "BOOLEAN", "DATE", "DATETIME(6)", "TIME"]
    assert list(table.types.values()) == kinds
    assert [str(value) for value in table.rows[0][4:]] == [
        "1",
        "2024-01-31",
        "2024-01-31 10:00:00.500000",
        "10:00:00",
    ]


@given(
    st.lists(
        st.tuples(st.integers(-(2**63), 2**63 - 1), st.floats(allow_nan=False, allow_infinity=False)),
        max_size=6,
    )
)
def test_numbers_arrive_bit_for_bit(db, drawn):
    rows = [(0, 0.5), *drawn]
    assert put(db, "n,x\n" + "".join(f"{n},{x!r}\n" for n, x in rows), replace=True).rows == rows


def test_odd_names_and_values_stay_text(db):
    names = ["order", "my col", "giá", "gia", "50%", "a`b", ":x", "*"]
    values = ("O'Brien\\", "'); DROP TABLE t; --", "%s", ":y", "?", "=1+1", "😀", "<script>")
    load(saved("\t".join(names) + "\n" + "\t".join(values)), "a`b 50%", db.url)
    frame = db.frame("SELECT * FROM `a``b 50%`").iloc[:, : len(names)]
    assert (list(frame), tuple(frame.iloc[0])) == (names, values)


def test_rows_keep_their_order(db):
    assert [x for _, x in put(db, MANY).rows] == list(range(70_000))


def test_an_existing_table_needs_a_flag(db):
    put(db, OLD)
    with pytest.raises(InputError, match="--replace or --append"):
        put(db, NEW)
    assert stored(db) == OLD_ROWS
    assert put(db, NEW, append=True).rows == [*OLD_ROWS, ("c", 3)]
    assert put(db, NEW, replace=True).rows == [("c", 3)]
    assert db.tables() == {"t"}


@pytest.mark.parametrize("flag", ["replace", "append"])
@pytest.mark.parametrize(
    ("table", "message"),
    [("v", "is a view"), ("pipeline_runs", "reserved"), ("PIPELINE_X", "reserved"), ("t" * 65, "1 to 64")],
)
def test_views_and_the_pipelines_own_tables_are_refused(db, table, message, flag):
    db.execute(
        "CREATE TABLE pipeline_runs (x INT PRIMARY KEY)", "CREATE VIEW v AS SELECT x FROM pipeline_runs"
    )
    with pytest.raises(InputError, match=message):
        load(saved("x\n1\n"), table, db.url, **{flag: True})
    assert (db.tables(), db.rows("SELECT * FROM v")) == ({"pipeline_runs", "v"}, [])


def test_a_table_that_others_refer_to_is_not_replaced(db):
    put(db, "id,x\n1,2\n")
    db.execute("CREATE TABLE child (id BIGINT PRIMARY KEY, FOREIGN KEY (id) REFERENCES t (id))")
    with pytest.raises(InputError, match="foreign keys of child"):
        put(db, NEW, replace=True)
    assert db.rows("SELECT * FROM t") == [(1, 2)]


@pytest.mark.parametrize("flag", ["replace", "append"])
def test_a_write_that_fails_halfway_changes_nothing(db, monkeypatch, flag):
    put(db, OLD)
    insert = store.insert

    def fail_after_the_first_piece(connection, table, rows):
        insert(connection, table, rows)
        if rows["x"][0]:
            raise TryAgain("gone")

    monkeypatch.setattr(store, "_PIECE_CELLS", 30)
    monkeypatch.setattr(store, "insert", fail_after_the_first_piece)
    with pytest.raises(TryAgain):
        put(db, "\n".join(MANY.split()[:100]), **{flag: True})
    assert (stored(db), db.tables()) == (OLD_ROWS, {"t"})


def test_the_work_table_of_a_dead_load_is_cleared(mysql):
    mysql.execute("CREATE TABLE pipeline_load_0123456789abcdef_new (x INT PRIMARY KEY)")
    put(mysql, OLD)
    assert mysql.tables() == {"t"}


def test_one_load_of_a_table_at_a_time(db):
    with Database.at(db.url) as other, store.claim(other, "t"), pytest.raises(TryAgain, match="load of t"):
        put(db, OLD)
    assert not db.tables()


@pytest.mark.parametrize(
    ("content", "options", "key"),
    [
        ("order_id,x\n1,5\n2,5\n", {}, ["order_id"]),
        ("Invoice No,x\nB,5\nA,5\n", {}, ["Invoice No"]),
        ("order_id,x\n1,5\n1,5\n", {}, ["row_id"]),
        ("order_id,x\n1,5\n2,5\n", {"key": []}, ["row_id"]),
        ("row_id,x\n1,5\n1,5\n", {}, ["row_id_2"]),
        ("a,b\n1,5\n1,6\n", {"key": "A,b"}, ["a", "b"]),
    ],
)
def test_key(db, content, options, key):
    table = put(db, content, **options)
    assert (table.loaded.key, len(table.rows)) == (key, 2)


@pytest.mark.parametrize(
    ("content", "message"),
    [("a,b\n1,5\n1,6\n", "line 3, .* repeats"), ("a,b\n1,5\n,6\n", "line 3, .* no value")],
)
def test_a_key_must_identify_every_row(db, content, message):
    with pytest.raises(InputError, match=message):
        put(db, content, key="a")
    assert not db.tables()


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("a,b\nShop,1\nshop,2\n", {"key": "a"}, r"--key for equal \('shop'\)"),
        (f"a,b\n{'x' * 300},1\n", {"key": "a"}, "over 255 characters"),
        (",".join(f"c{i}" for i in range(300)) + "\n" + "a," * 299 + "a", {}, "too many columns"),
    ],
    ids=["collation", "long key", "wide"],
)
def test_what_mysql_cannot_hold_is_explained(mysql, content, options, message):
    with pytest.raises(InputError, match=message):
        put(mysql, content, **options)
    assert not mysql.tables()


def test_any_text_fits_in_a_latin1_database(mysql):
    mysql.execute("ALTER DATABASE CHARACTER SET latin1")
    assert put(mysql, "name,x\n가격,1\n").first == ["가격"]


def test_with_few_grants_where_primary_keys_are_required(local_server):
    server, password = local_server(), secrets.token_hex(8)
    server.execute(
        "SET GLOBAL "
        + ("innodb_force_primary_key" if server.is_mariadb else "sql_require_primary_key")
        + " = ON",
        "CREATE DATABASE shop",
        f"CREATE USER loader IDENTIFIED BY '{password}'",
        "GRANT SELECT, INSERT, CREATE, DROP, ALTER ON shop.* TO loader",
    )
    url = server.url("shop", "loader", password)
    load(saved("id,x\nB,1\nA,2\n"), "t", url)
    load(saved(OLD), "t", url, replace=True)
    load(saved(NEW), "t", url, append=True)
    assert server.execute("SELECT * FROM shop.t") == [*OLD_ROWS, ("c", 3)]
