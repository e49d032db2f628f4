"""Servers whose limits, language or time zone are not the stock ones."""

from pathlib import Path

import pytest

import pipeline
from pipeline.db.mysql.driver import check_version
from pipeline.errors import InputError
from pipeline.extract import scan
from tests.databases import MysqlDatabase
from tests.faults.checks import assert_failed
from tests.sales import sales
from tests.servers import LocalServer

pytestmark = pytest.mark.mysql

FORMULA = ("--formula", "price ~ size")


@pytest.fixture(scope="module")
def awkward_server():
    options = (
        *(
            "--log-bin=binlog",
            "--binlog-format=STATEMENT",
        ),
        *("--max-allowed-packet=512K", "--lc-messages=de_DE", "--explicit-defaults-for-timestamp=0"),
        *("--sync-binlog=0", "--innodb-flush-method=nosync"),
    )
    with pytest.MonkeyPatch.context() as patch:
        # Central Europe, spelled so that it needs no table of zones.
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        server = LocalServer(*options).start()
    with server:
        yield server


@pytest.fixture
def shop(awkward_server, account):
    """Its `url` is an ordinary account's."""
    shop = MysqlDatabase(awkward_server)
    shop.user = account(awkward_server, "secret")
    shop.execute(f"GRANT ALL ON {shop.name}.* TO {shop.user}")
    shop.url = awkward_server.url(shop.name, shop.user, "secret")
    return shop


def test_limits_on_statements_do_not_stop_a_run(shop, cli):
    shop.put("sales", sales(240), key="id")
    shop.execute(
        "INSERT INTO sales SELECT 1000 * a.id + b.id, a.size, a.region, b.price FROM sales a, sales b"
    )
    time_limit = "max_statement_time = 0.001" if shop.server.is_mariadb else "max_execution_time = 1"
    limits = f"SET {time_limit}, max_join_size = 10, sql_select_limit = 5"
    isolation = "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED"
    # Unlike the global settings, this spares the administrator who fills and checks the tables.
    shop.execute(f"SET GLOBAL init_connect = '{isolation}; {limits}'")
    try:
        outcomes = [
            cli("run", "--db", shop.url, "--name", "m", "--force", *source, *FORMULA)
            for source in (("--table", "sales"), ("--query", "SELECT * FROM sales"))
        ]
    finally:
        shop.execute("SET GLOBAL init_connect = ''")
    for outcome in outcomes:
        assert outcome.status == 0, outcome.err
    assert shop.value("SELECT COUNT(*) FROM m_predictions") == 240 + 240**2


def test_a_row_beyond_the_packet_limit_names_it(shop, cli):
    Path("long.csv").write_text(f"id,story\n1,{'word ' * 120_000}\n")
    assert_failed(cli("load", "long.csv", "--table", "t", "--db", shop.url), 1, "max_allowed_packet")
    assert shop.tables() == set()


def test_views_of_a_dropped_account_are_repaired_in_any_language(shop, account, cli):
    shop.put("sales", sales(), key="id")
    assert cli("run", "--db", shop.url, "--table", "sales").status == 0
    heir = account(shop.server, "secret")
    shop.execute(f"GRANT ALL ON {shop.name}.* TO {heir}", f"DROP USER {shop.user}")
    outcome = cli("run", "--db", shop.server.url(shop.name, heir, "secret"), "--table", "sales")
    assert outcome.status == 0, outcome.err
    assert shop.value("SELECT COUNT(*) FROM sales_predictions") == 60


def test_a_server_in_offline_mode_is_tried_again(shop, cli):
    # MariaDB has no such mode. Its nearest is to let the account have no connection.
    if shop.server.is_mariadb:
        closing, opening = f"ALTER USER {shop.user} WITH MAX_USER_CONNECTIONS -1", "DO 0"
    else:
        closing, opening = "SET GLOBAL offline_mode = ON", "SET GLOBAL offline_mode = OFF"
    shop.execute(closing)
    try:
        assert_failed(cli("run", "--db", shop.url, "--table", "sales"), 75, "for now")
    finally:
        shop.execute(opening)


@pytest.mark.parametrize("version", ["5.7.44-log", "10.5.27-MariaDB", "10.6.8-MariaDB-1:10.6.8+maria~focal"])
def test_an_old_server_is_told_the_versions_needed(version):
    with pytest.raises(InputError, match=r"MySQL 8\.0 or later, or MariaDB 10\.6\.9 or later"):
        check_version(version, "db")


def add_readings(shop, first, count):
    """One every 20 minutes from 21:20 UTC on 26 October 2024. At 01:00 UTC the clocks went back."""
    rows = ", ".join(
        f"({i}, '2024-10-26 21:20:00.25' + INTERVAL {20 * i} MINUTE, {i % 7}, {i * i % 11})"
        for i in range(first, first + count)
    )
    shop.execute(
        "SET time_zone = '+00:00'",
        "CREATE TABLE IF NOT EXISTS readings (id INT, at TIMESTAMP(2) NULL, x DOUBLE, y DOUBLE)",
        f"INSERT INTO readings VALUES {rows}",
    )


def in_utc(shop, query):
    return shop.server.execute(f"USE {shop.name}", "SET time_zone = '+00:00'", query)


@pytest.mark.parametrize(
    ("options", "small_cells"),
    [({"key": "at"}, 0), ({"key": "id,at"}, 10**6), ({"key": "id", "time": "at"}, 10**6)],
    ids=["key, in bulk", "part of the key", "beside the key"],
)
def test_each_instant_is_kept_through_the_end_of_summer_time(shop, monkeypatch, options, small_cells):
    monkeypatch.setattr(scan, "SMALL_CELLS", small_cells)
    add_readings(shop, -72, 1)
    add_readings(shop, 0, 10)
    pipeline.run("readings", db=shop.url, formula="y ~ x", **options)
    add_readings(shop, 10, 10)
    assert shop.value("SELECT COUNT(DISTINCT CAST(at AS CHAR)) FROM readings") == 18
    assert pipeline.predict("readings", db=shop.url).rows == 10
    assert pipeline.predict("readings", db=shop.url).rows == 0
    instants = "SELECT UNIX_TIMESTAMP(at), {} FROM {} ORDER BY 1"
    stored = in_utc(shop, instants.format("actual", "readings_predictions"))
    assert stored == in_utc(shop, instants.format("y", "readings"))
    joined = "SELECT COUNT(*), SUM(y = actual) FROM readings JOIN readings_predictions USING (at)"
    assert in_utc(shop, joined) == [(21, 21)]


def test_a_model_and_its_condition_see_the_local_time(shop):
    add_readings(shop, 0, 300)
    shop.execute("UPDATE readings SET y = DAYOFWEEK(at)")
    pipeline.run("readings", db=shop.url, formula="y ~ weekday(at)", key="at", where="HOUR(at) < 3")
    [(count, worst)] = shop.rows("SELECT COUNT(*), MAX(ABS(residual)) FROM readings_predictions")
    assert count == shop.value("SELECT COUNT(*) FROM readings WHERE HOUR(at) < 3")
    assert worst < 1e-9


def test_appended_times_are_local_as_in_the_client(shop, cli):
    shop.execute("CREATE TABLE t (id INT PRIMARY KEY, at TIMESTAMP NULL)")
    Path("more.csv").write_text("id,at\n1,2024-07-01 12:00:00\n")
    assert cli("load", "more.csv", "--table", "t", "--append", "--db", shop.url).status == 0
    assert shop.value("SELECT CAST(at AS CHAR) FROM t") == "2024-07-01 12:00:00"
