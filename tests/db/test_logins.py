"""Passwords and limits of an account, on PyMySQL's connections and on connectorx's."""

from pathlib import Path

import psutil
import pytest

from tests.faults.checks import assert_failed, ended, gate, started
from tests.sales import sales

# A query is described on one kind of connection, and read on the other.
QUERY = ("--query", "SELECT * FROM sales", "--name", "sales")
PASSWORD = " Zq7x@:/?#%41&+='\"\\é한😀 "


@pytest.fixture
def login(mysql, account):
    def create(clause=""):
        user = account(mysql.server, PASSWORD, clause)
        mysql.execute(f"GRANT ALL ON {mysql.name}.* TO {user}")
        return user

    mysql.put("sales", sales(), key="id")
    return create


def test_a_password_of_any_characters_works_and_is_never_shown(mysql, login, monkeypatch):
    url = mysql.server.url(mysql.name, login(), PASSWORD)
    monkeypatch.setenv("PIPELINE_DATABASE_URL", url)
    monkeypatch.setenv("PIPELINE_DEBUG", "1")
    with gate(mysql, 30) as (condition, stopped):
        query = f"SELECT * FROM sales WHERE {condition}"
        with started("run", "--query", query, "--name", "m", "--json") as process:
            session = stopped()
            family = [parent := psutil.Process(process.pid), *parent.children()]
            arguments = [member.cmdline() for member in family]
            mysql.execute(f"KILL {session}")
            failed = ended(process)
    with started("run", *QUERY, "--json") as process:
        done = ended(process)
    assert (len(arguments), failed.status, done.status) == (2, 75, 0), done.err
    stored = [mysql.rows(f"SELECT * FROM {table}") for table in mysql.tables()]
    assert "Zq7x" not in repr([arguments, failed, done, stored])


def test_a_password_comes_from_a_file(mysql, login, cli):
    Path("secret").write_text(PASSWORD + "\r\n", encoding="utf-8")
    url = mysql.server.url(mysql.name, login())
    outcome = cli("run", "--db", f"{url}{'&' if '?' in url else '?'}password_file=secret", *QUERY)
    assert outcome.status == 0, outcome.err


def test_a_wrong_password_is_refused_and_not_shown(mysql, login, cli, monkeypatch):
    arguments = ("run", "--db", mysql.server.url(mysql.name, login(), "Zq7x"), *QUERY)
    assert_failed(cli(*arguments), 2, "Access denied")
    monkeypatch.setenv("PIPELINE_DEBUG", "1")
    assert "Zq7x" not in cli(*arguments).err


def test_an_account_out_of_connections_is_told_to_try_again(mysql, login, cli):
    url = mysql.server.url(mysql.name, login("WITH MAX_USER_CONNECTIONS 1"), PASSWORD)
    assert_failed(cli("run", "--db", url, *QUERY), 75, "max_user_connections")


def test_one_connection_is_enough_to_read(mysql, sqlite, login, cli):
    url = mysql.server.url(mysql.name, login("WITH MAX_USER_CONNECTIONS 1"), PASSWORD)
    outcome = cli("run", "--db", url, "--results-db", sqlite.url, *QUERY)
    assert outcome.status == 0, outcome.err
    assert sqlite.value("SELECT COUNT(*) FROM sales_predictions") == 60


def test_three_connections_are_enough_for_any_number_of_workers(mysql, login, cli):
    url = mysql.server.url(mysql.name, login("WITH MAX_USER_CONNECTIONS 3"), PASSWORD)
    mysql.put("large", sales(70_000), key="id")
    outcome = cli("run", "--db", url, "--table", "large", "--formula", "price ~ size", "--workers", 4)
    assert outcome.status == 0, outcome.err
    assert mysql.value("SELECT COUNT(*) FROM large_predictions") == 70_000


def test_a_login_that_only_pymysql_knows(mysql, login, cli):
    user = login()
    if mysql.server.is_mariadb:
        # MariaDB's other plugins are not in the packages that the tests ask for.
        mysql.execute(
            f"ALTER USER {user} IDENTIFIED VIA unix_socket OR mysql_native_password USING PASSWORD('a')"
        )
    else:
        mysql.execute(f"ALTER USER {user} IDENTIFIED WITH sha256_password BY 'a'")
    outcome = cli("run", "--db", mysql.server.url(mysql.name, user, "a"), *QUERY)
    assert outcome.status == 0, outcome.err
    assert mysql.value("SELECT COUNT(*) FROM sales_predictions") == 60
