"""The bulk path, the cursor and the mysql client take a user's SQL to mean the same rows."""

import polars as pl
import pytest

from pipeline.commands.context import scratch
from pipeline.dataset.rows import Batch
from pipeline.db.database import Database
from pipeline.db.mysql import bulk
from pipeline.extract import cursor, scan
from pipeline.extract.source import reflect
from pipeline.options.job import Job
from tests.databases import MysqlDatabase
from tests.servers import LocalServer

pytestmark = pytest.mark.mysql

WORDS = [
    "café",
    "cafe",
    "CAFÉ",
    "a:b",
    "\\",
    "it's",
    'say "x"',
    "?",
    ":name",
    "50%",
    "ß",
    "ss",
    "😀",
    "a ",
    "a",
]

VIEWS = {
    "bands": "SELECT id, g, IF(x > 0.5, 'high', 'low') AS band, IF(x > 0.2, 'é', NULL) AS mark FROM t",
    "joined": "SELECT id, CONCAT(g, ':x') AS g FROM t UNION ALL SELECT 0, 'café:x'",
    "`odd:name`": "SELECT id, g, x AS `a:b` FROM t",
}

# A table or view, and a condition.
CASES = [
    ("bands", "band = 'high'"),
    ("bands", "mark = 'E' OR band IN ('LOW ', 'x')"),
    ("joined", "g = 'cafe:x'"),
    ("`odd:name`", "`a:b` > 0.5"),
    ("t", "CONCAT(id % 2, ' ') = '1' OR id < 5"),
    ("t", "g <> '\\\\' AND g <> 'a:b'"),
    ("t", "g <> 'café' AND latin <> 'é'"),
    ("t", "'ß' = 'ss' AND id < 9 OR '😀' = '😁' OR g = '😀'"),
    ("t", "g IN ('?', ':name', 'it''s') /* :no ? */ -- it's :not\n"),
    ("t", "g LIKE '%\\%' OR g REGEXP '^[[:upper:]]a'"),
    ("t", "at >= '2024-01-01 10:00:00' AND DATE_FORMAT(at, '%H:%i') < '20:00'"),
    ("t", "CAST(id AS CHAR) = '7 ' OR CHAR_LENGTH('é') = id OR MONTHNAME(at) = 'january '"),
]
# These depend on the sql_mode.
MODAL_CASES = [("t", """"g" = 'a' OR id = 2"""), ("t", "(g || 'x') = 'ax' OR LENGTH('\\n') = id")]

SETTINGS = {
    "stock": [],
    "latin1": ["SET GLOBAL init_connect = 'SET NAMES latin1'"],
    "ansi": ["SET GLOBAL sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES'"],
}


@pytest.fixture(scope="module")
def own_server():
    with LocalServer("--innodb-flush-method=nosync") as server:
        # init_connect is not run for an administrator.
        server.execute("CREATE USER reader IDENTIFIED BY 'secret'", "GRANT SELECT ON *.* TO reader")
        yield server


@pytest.fixture(scope="module")
def shop(own_server):
    shop = MysqlDatabase(own_server)
    rows = ", ".join(
        f"({i + 1}, {i * 7 % 10 / 10}, _utf8mb4 x'{word.encode().hex()}', '{['é', 'ex', 'E'][i % 3]}', "
        f"'2024-01-01 {i % 24}:30:00')"
        for i, word in enumerate(WORDS * 2)
    )
    shop.execute(
        "CREATE TABLE t (id INT PRIMARY KEY, x DOUBLE, g TEXT, latin VARCHAR(9) CHARSET latin1, at DATETIME)",
        f"INSERT INTO t VALUES {rows}",
        *(f"CREATE VIEW {name} AS {select}" for name, select in VIEWS.items()),
    )
    return shop


def by_client(shop, relation, condition):
    select = f"SELECT id, HEX(g) FROM {relation} WHERE {condition}"
    output = shop.server.client("mysql", "--skip-column-names", shop.name, "--execute", select)
    rows = (line.split("\t") for line in output.decode().splitlines())
    return sorted((int(number), bytes.fromhex(text).decode()) for number, text in rows)


def by_pipeline(url, job):
    with Database.at(url, read_only=True) as database, scratch() as spool:
        rows = scan.extract(reflect(database, job), ["id", "g"], spool)
        return sorted(pl.concat(Batch(rows.columns, part).whole for part in rows.parts).rows())


@pytest.mark.parametrize("setting", SETTINGS)
def test_three_readers_agree(shop, setting, monkeypatch):
    defaults = ("SET GLOBAL init_connect = ''", "SET GLOBAL sql_mode = DEFAULT")
    shop.server.execute(*defaults, *SETTINGS[setting])
    url = shop.server.url(shop.name, "reader", "secret")
    monkeypatch.setattr(scan, "SMALL_CELLS", 0)
    for number, (relation, condition) in enumerate(CASES + MODAL_CASES):
        expected = by_client(shop, relation, condition)
        assert expected, condition
        if number % 2:
            job = Job(query=f"SELECT * FROM {relation} WHERE {condition}")
        else:
            job = Job(table=relation.strip("`"), where=condition)
        with monkeypatch.context() as patch:
            patch.delattr(cursor, "read")
            assert by_pipeline(url, job) == expected, condition
        with monkeypatch.context() as patch:
            patch.setattr(bulk, "find_spec", lambda _: None)
            patch.delattr(bulk, "read")
            assert by_pipeline(url, job) == expected, condition
