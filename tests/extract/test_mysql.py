"""Every MySQL column type arrives exactly, by the cursor and by the bulk path, and can be a key."""

import re
from decimal import Decimal

import polars as pl
import pytest

import pipeline
from pipeline.commands.context import scratch
from pipeline.dataset.rows import Batch
from pipeline.db.database import Database
from pipeline.db.mysql import bulk, literals
from pipeline.extract import scan
from pipeline.extract.source import reflect
from pipeline.options.job import Job

# The type, two literals, the kind, and what the literals must arrive as.
TYPES = [
    ("TINYINT", "-128", "2", "integer", [-128, 2]),
    ("TINYINT(1)", "0", "5", "integer", [0, 5]),
    ("TINYINT UNSIGNED", "255", "0", "integer", [255, 0]),
    ("SMALLINT", "-32768", "1", "integer", [-32768, 1]),
    ("MEDIUMINT UNSIGNED", "16777215", "1", "integer", [16777215, 1]),
    ("INT(5) ZEROFILL", "42", "1", "integer", [42, 1]),
    ("INT UNSIGNED", "4294967295", "1", "integer", [2**32 - 1, 1]),
    ("BIGINT", "-9223372036854775808", "9007199254740993", "integer", [-(2**63), 2**53 + 1]),
    ("BIGINT UNSIGNED", "18446744073709551615", "1", "integer", [2**64 - 1, 1]),
    ("BIT(1)", "1", "0", "integer", [1, 0]),
    ("BIT(64)", "18446744073709551615", "256", "integer", [2**64 - 1, 256]),
    ("YEAR", "2024", "0", "integer", [2024, 0]),
    ("FLOAT", "1234567", "0.5", "number", [1234567.0, 0.5]),
    ("DOUBLE", "1.5e-12", "0.1e0 + 0.2e0", "number", [1.5e-12, 0.1 + 0.2]),
    ("DOUBLE(8,2)", "1.25", "-3", "number", [1.25, -3.0]),
    ("DECIMAL(10,2)", "19.99", "-99999999.99", "number", [19.99, -99999999.99]),
    ("DECIMAL(15,14)", "0.00000000000123", "1", "number", [1.23e-12, 1.0]),
    ("DECIMAL(18,0)", "999999999999999999", "-1", "integer", [10**18 - 1, -1]),
    ("DECIMAL(65,2)", "9" * 63, "0.01", "number", ["9" * 63 + ".00", "0.01"]),
    ("DATE", "'2024-02-29'", "'0000-00-00'", "date", ["2024-02-29", "0000-00-00"]),
    (
        "DATETIME",
        "'2024-02-29 01:02:03'",
        "'2016-00-00'",
        "date",
        ["2024-02-29 01:02:03", "2016-00-00 00:00:00"],
    ),
    (
        "TIMESTAMP(3) NULL",
        "'2024-01-01'",
        "'2024-01-02'",
        "date",
        [f"2024-01-0{d} 00:00:00.000" for d in (1, 2)],
    ),
    ("TIME", "'-838:59:59'", "'10:00'", "other", ["-838:59:59", "10:00:00"]),
    ("CHAR(3)", "'a'", "''", "text", ["a", ""]),
    ("VARCHAR(9)", "'giá 😀'", "' x '", "text", ["giá 😀", " x "]),
    ("VARCHAR(9) CHARACTER SET latin1", "'é€'", "'b'", "text", ["é€", "b"]),
    ("VARCHAR(9) COLLATE utf8mb4_bin", "'é'", "'É'", "text", ["é", "É"]),
    ("TEXT CHARACTER SET utf8mb3", "'한국'", "'b'", "text", ["한국", "b"]),
    ("LONGTEXT", "'a\nb'", "'c'", "text", ["a\nb", "c"]),
    ("ENUM('z', 'a')", "'z'", "'a'", "text", ["z", "a"]),
    ("SET('x', 'y')", "'x,y'", "''", "text", ["x,y", ""]),
    ("BINARY(2)", "x'00ff'", "x'27'", "binary", ["00FF", "2700"]),
    ("BLOB", "x'5c00'", "''", "binary", ["5C00", ""]),
]


@pytest.fixture(params=["cursor", "bulk", "bulk as text"])
def path(request, monkeypatch):
    if request.param != "cursor":
        monkeypatch.setattr(scan, "SMALL_CELLS", 0)
    if request.param == "bulk as text":
        monkeypatch.setattr(bulk, "_LIKE_A_PARAMETER", re.compile(""))


def read(database, **options):
    with Database.at(database.url, read_only=True) as source_database, scratch() as spool:
        source = reflect(source_database, Job(**options))
        rows = scan.extract(source, [column.name for column in source.columns], spool)
        batches = [Batch(rows.columns, part) for part in rows.parts]
        return source, {c.name: pl.concat(b.raw(c.name) for b in batches).to_list() for c in rows.columns}


def every_type(mysql):
    columns = ", ".join(f"c{i} {kind}" for i, (kind, *_) in enumerate(TYPES))
    values = [", ".join(row[1 + i] for row in TYPES) for i in range(2)]
    mysql.execute(
        "SET sql_mode = ''",
        f"CREATE TABLE t (n INT PRIMARY KEY, y DOUBLE, {columns})",
        f"INSERT INTO t VALUES (1, 1, {values[0]}), (2, 5, {values[1]})",
    )


def test_every_type_is_read_exactly(mysql, path, caplog):
    caplog.set_level("INFO")
    every_type(mysql)
    mysql.execute("INSERT INTO t (n) VALUES (3)")
    source, values = read(mysql, table="t")
    found = {kind: (source.columns[f"c{i}"].kind, values[f"c{i}"]) for i, (kind, *_) in enumerate(TYPES)}
    assert found == {sql: (kind, [*expected, None]) for sql, _, _, kind, expected in TYPES}
    assert "reading by cursor" not in caplog.text


def test_every_type_joins_back_as_a_key(mysql):
    every_type(mysql)
    for i, (kind, *_) in enumerate(TYPES):
        pipeline.run("t", db=mysql.url, name="m", formula="y ~ n", key=f"c{i}", keep_runs=1)
        joined = mysql.rows(f"SELECT t.y, p.actual FROM t JOIN m_predictions p USING (c{i}) ORDER BY n")
        assert joined == [(1, 1), (5, 5)], kind
        assert pipeline.predict("m", db=mysql.url).rows == 0, kind


def test_every_type_of_key_survives_an_overwritten_slot(mysql, monkeypatch):
    """The third run overwrites the first one's rows: in place, where the type allows."""
    monkeypatch.setattr(literals, "PACKED_ROWS", 1)
    every_type(mysql)
    for i, (kind, *_) in enumerate(TYPES):
        for _ in range(3):
            mysql.execute("UPDATE t SET y = y + 1")
            pipeline.run("t", db=mysql.url, name="m", formula="y ~ n", key=f"c{i}", keep_runs=1)
        joined = mysql.rows(f"SELECT t.y - p.actual FROM t JOIN m_predictions p USING (c{i})")
        assert joined == [(0,), (0,)], kind


def test_json_geometry_and_a_bare_null_do_not_stop_a_run(mysql, path):
    mysql.execute(
        "CREATE TABLE t (x INT, y INT, j JSON, g POINT)",
        "INSERT INTO t VALUES (2, 1, '[1]', POINT(1, 2)), (5, 2, '[1]', NULL), (9, 5, '[1]', NULL)",
    )
    assert read(mysql, table="t")[1]["j"] == ["[1]"] * 3
    assert read(mysql, query="SELECT x, NULL AS nothing FROM t")[1]["nothing"] == [None] * 3
    result = pipeline.run(query="SELECT *, NULL AS nothing FROM t;", name="m", db=mysql.url)
    assert result.summary["formula"] == "y ~ x"


def test_aggregates_keep_their_digits(mysql):
    mysql.execute("CREATE TABLE t (g INT, p DECIMAL(20,14))", "INSERT INTO t VALUES (1, 1e-14), (1, 2)")
    _, values = read(mysql, query="SELECT g, SUM(p) AS total, COUNT(*) AS n FROM t GROUP BY g -- a comment")
    assert (Decimal(values["total"][0]), values["n"]) == (Decimal("2.00000000000001"), [2])


def test_users_sql_is_sent_as_it_is(db, path):
    db.execute("CREATE TABLE t (a VARCHAR(9))", "INSERT INTO t VALUES ('5% :x ?'), ('giá'), ('b')")
    assert read(db, table="t", where="a LIKE '5%:x ?' OR a = 'giá' -- why")[1]["a"] == ["5% :x ?", "giá"]


@pytest.mark.parametrize(
    ("definition", "keys"),
    [
        ("a INT, b INT, c INT NOT NULL UNIQUE, PRIMARY KEY (b, a)", [("b", "a"), ("c",)]),
        ("a INT UNIQUE, b INT NOT NULL, c INT NOT NULL, UNIQUE (b, c)", [("b", "c")]),
        ("a INT, b INT NOT NULL, UNIQUE (a, b)", []),
    ],
)
def test_unique_keys_without_nulls_are_found(db, definition, keys):
    db.execute(f"CREATE TABLE t ({definition})")
    with Database.at(db.url, read_only=True) as database:
        assert reflect(database, Job(table="t")).unique == keys
