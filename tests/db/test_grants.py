"""Every command, for an account that has only sql/grants.sql, on servers with awkward settings."""

import re
from pathlib import Path

import pytest

from tests.databases import MysqlDatabase
from tests.faults.checks import assert_failed, assert_tidy, whole_run
from tests.sales import estimates, oracle, sales
from tests.servers import LocalServer, Server
from tests.servers.server import chosen_version

pytestmark = pytest.mark.mysql

GRANTS = Path(__file__).parents[2] / "sql" / "grants.sql"
REGIONS = {"east": "O'Brien\\", "north": 'say "50%"', "west": "giá\\n"}


@pytest.fixture(scope="module")
def strict_server():
    if chosen_version() == "mariadb":
        options = ("--innodb-force-primary-key", "--log-bin=binlog", "--gtid-strict-mode")
    else:
        options = ("--sql-require-primary-key=ON", "--gtid-mode=ON", "--enforce-gtid-consistency=ON")
    with LocalServer(*options, "--sync-binlog=0", "--innodb-flush-log-at-trx-commit=0") as server:
        yield server


def grant(server, user, source, results):
    script = re.sub("--.*", "", GRANTS.read_text()).replace("TO pipeline", f"TO {user}")
    script = script.replace("shop.retails", f"{source.name}.sales").replace("results.*", f"{results.name}.*")
    server.execute(*filter(str.strip, script.split(";")))


def awkward(rows, **options):
    frame = sales(rows, **options)
    return frame.assign(region=frame["region"].map(REGIONS))


@pytest.mark.parametrize(
    "mode", ["DEFAULT", "'ANSI_QUOTES'", "'NO_BACKSLASH_ESCAPES'", "''", "'ANSI,TRADITIONAL'"]
)
def test_every_command_works_with_the_least_grants(strict_server, account, cli, mode):
    server, frame = strict_server, awkward(60)
    server.execute("SET GLOBAL sql_mode = DEFAULT")
    source, results, user = MysqlDatabase(server), MysqlDatabase(server), account(server, "secret")
    source.put("sales", frame, key="id")
    grant(server, user, source, results)
    server.execute(f"SET GLOBAL sql_mode = {mode}")
    source_url, results_url = (server.url(db.name, user, "secret") for db in (source, results))

    def done(*arguments, db=source_url):
        more = ["--results-db", results_url] * (arguments[0] != "load")
        outcome = cli(*arguments, "--db", db, *more, "--json")
        assert outcome.status == 0, outcome.err
        return outcome.json

    done("run", "--table", "sales")
    assert estimates(results, "sales")["size"] == pytest.approx(oracle(frame).params["size"])
    assert {"region[O'Brien\\]", 'region[say "50%"]'} < set(estimates(results, "sales"))
    assert done("run", "--table", "sales")["status"] == "unchanged"
    done("run", "--table", "sales", "--force")
    assert done("rollback", "sales")["run_id"] == whole_run(results, 60) == 1

    # Read in bulk, and stored without a key.
    query = "SELECT size, region, price FROM sales WHERE region <> 'it''s'"
    done("run", "--query", query, "--name", 'it\'s \\ "odd"', "--by", "region", "--formula", "price ~ size")
    odd = '`it\'s \\ "odd"_predictions`'
    assert dict(results.rows(f"SELECT region, COUNT(*) FROM {odd} GROUP BY 1")) == dict.fromkeys(
        REGIONS.values(), 20
    )
    assert done("show", 'it\'s \\ "odd"')["rows_read"] == 60

    awkward(9, first_id=61).to_csv("more.csv", index=False)
    for how in ((), ("--replace",)):
        done("load", "more.csv", "--table", "more", *how, db=results_url)
    awkward(3, first_id=70).to_csv("more.csv", index=False)
    done("load", "more.csv", "--table", "more", "--append", db=results_url)
    for _ in range(2):
        assert done("predict", "sales", "--from", "more", db=results_url)["predicted"] == 12
    source.execute(f"INSERT INTO sales SELECT id, size, region, price FROM {results.name}.more")
    assert done("predict", "sales")["predicted"] == 12
    assert_tidy(results)

    for model in ("sales", 'it\'s \\ "odd"'):
        done("drop", model, "--yes")
    assert {name for name in results.tables() if not re.fullmatch("pipeline_[a-z_]+", name)} == {"more"}
    assert source.tables() == {"sales"}


def test_a_read_only_server_is_a_source_but_takes_no_results(strict_server, account, sqlite, cli):
    source, user = MysqlDatabase(strict_server), account(strict_server, "secret")
    source.put("sales", sales(), key="id")
    grant(strict_server, user, source, source)
    run = (
        "run",
        "--db",
        strict_server.url(source.name, user, "secret"),
        "--query",
        "SELECT * FROM sales",
        "--name",
        "m",
    )
    strict_server.execute("SET GLOBAL read_only = ON")
    try:
        assert cli(*run, "--results-db", sqlite.url).status == 0
        assert_failed(cli(*run), 1, "read-only")
    finally:
        strict_server.execute("SET GLOBAL read_only = OFF")
    whole_run(sqlite, 60, "m")


def test_a_reader_needs_only_the_view_and_keeps_it_across_runs(mysql, account, cli):
    mysql.put("sales", sales(), key="id")
    run = ("run", "--db", mysql.url, "--table", "sales", "--force")
    assert cli(*run).status == 0
    user = account(mysql.server, "secret")
    mysql.execute(f"GRANT SELECT ON sales_predictions TO {user}")
    assert cli(*run).status == 0
    reader = Server.at(mysql.server.url("", user, "secret"))
    assert reader.execute(f"SELECT DISTINCT run_id FROM {mysql.name}.sales_predictions") == [(2,)]


def test_a_new_account_takes_over_from_one_that_was_dropped(mysql, account, cli):
    mysql.put("sales", sales(), key="id")
    old, new = account(mysql.server, "secret"), account(mysql.server, "secret")

    def run(user):
        grant(mysql.server, user, mysql, mysql)
        outcome = cli(
            "run", "--db", mysql.server.url(mysql.name, user, "secret"), "--table", "sales", "--force"
        )
        assert outcome.status == 0, outcome.err

    run(old)
    mysql.execute(f"DROP USER {old}")
    run(new)
    assert whole_run(mysql, 60) == 2
