"""A repeated run issues no DDL, so backups and readers never notice it."""

import os
import random
import re
from contextlib import closing
from pathlib import Path

from sqlalchemy import Engine, event

import pipeline
from pipeline.results.rows import writer
from tests.databases import MysqlDatabase
from tests.faults.checks import assert_tidy, during, read_whole, snapshot, whole_run
from tests.sales import append, sales
from tests.servers.proxy import Proxy

DUMPS = int(os.environ.get("PIPELINE_TEST_DUMPS", "3"))
ROWS = 300
FORMULAS = ("price ~ size", "log(price) ~ size + region")


def restored(server, dump):
    copy = MysqlDatabase(server)
    server.client("mysql", copy.name, script=dump)
    return copy


def test_the_servers_log_shows_no_ddl_once_a_layout_is_known(local_server, cli):
    server = local_server("--log-output=TABLE")
    db = MysqlDatabase(server)
    frame = sales(ROWS)
    frame["day"] = [f"2024-{1 + i // 3 // 25:02}-{1 + i // 3 % 25:02}" for i in range(ROWS)]
    db.put("sales", frame, key="id")
    db.put("plans", frame[:9], key="id")
    weekly = (
        "run",
        "--table",
        "sales",
        "--name",
        "weekly",
        "--by",
        "region",
        "--time",
        "day",
        "--every",
        "week",
    )
    commands = [
        *(("run", "--table", "sales", "--formula", formula, "--keep-runs", 2) for formula in FORMULAS),
        ("run", "--table", "sales", "--store", "scored"),
        ("run", "--table", "sales", "--store", "all"),
        ("predict", "sales", "--from", "plans"),
        (*weekly, "--horizon", 2, "--force", "--keep-runs", 1),
    ]

    def logged(*given):
        server.execute("TRUNCATE mysql.general_log", "SET GLOBAL general_log = ON")
        for command in given:
            outcome = cli(*command, "--db", db.url)
            assert outcome.status == 0, outcome.err
        server.execute("SET GLOBAL general_log = OFF")
        statements = server.execute("SELECT CONVERT(argument USING utf8mb4) FROM mysql.general_log")
        return [
            text for (text,) in statements if re.match(r"(?i)\s*(CREATE|DROP|ALTER|RENAME|TRUNCATE)", text)
        ]

    assert logged(*commands)
    assert logged(*commands) == []
    append(db, "sales", frame[:5].assign(id=range(1001, 1006)))
    assert (
        logged(("predict", "sales"), ("rollback", "sales"), ("run", "--table", "sales", "--keep-runs", 1))
        == []
    )


def test_dumps_taken_at_random_moments_of_runs_restore(mysql, cli, monkeypatch):
    """In turn, a dump is taken between two statements of a run, and a whole run passes during a dump."""
    monkeypatch.setattr(writer, "BATCH_ROWS", 100)
    server, chance, dumps, steps = mysql.server, random.Random(3), [], []
    mysql.put("sales", sales(ROWS), key="id")

    def run(number, db=mysql):
        return pipeline.run(
            "sales", db=db.url, formula=FORMULAS[number % 2], force=True, keep_runs=2, workers=1
        )

    def dump_at(moment, number):
        def step(*_):
            steps.append(number)
            if steps.count(number) == moment:
                dumps.append(server.client("mysqldump", "--single-transaction", mysql.name))

        event.listen(Engine, "before_cursor_execute", step)
        try:
            run(number)
        finally:
            event.remove(Engine, "before_cursor_execute", step)

    def run_during_dump(number):
        with Proxy(server) as proxy:
            ran = proxy.at(
                "(?i)SELECT .*FROM `|show create table", lambda: run(number), skip=chance.randrange(15)
            )
            through = server.at(proxy.url(""))
            dumps.append(
                through.client(
                    "mysqldump",
                    "--single-transaction",
                    "--skip-ssl" if server.is_mariadb else "--ssl-mode=DISABLED",
                    mysql.name,
                )
            )
            assert ran.result(0).status == "published"

    run(0), run(1), dump_at(None, 2)
    for number in range(3, 3 + DUMPS):
        if number % 2:
            dump_at(chance.randrange(1, steps.count(2)), number)
        else:
            run_during_dump(number)
    assert len(dumps) == DUMPS
    for dump in dumps:
        copy = restored(server, dump)
        try:
            assert copy.rows("SELECT * FROM sales") == mysql.rows("SELECT * FROM sales")
            shown = whole_run(copy, ROWS)
            assert cli("rollback", "sales", "--db", copy.url).status == 0
            assert whole_run(copy, ROWS) == shown - 1
            assert run(0, copy).run_id == whole_run(copy, ROWS)
            assert_tidy(copy)
        finally:
            copy.drop()


def test_a_run_on_a_copy_leaves_the_live_runs_spool_alone(mysql):
    mysql.put("sales", sales(ROWS), key="id")

    def run_on_a_copy():
        [live] = Path().glob("pipeline-*")
        copy = restored(mysql.server, mysql.server.client("mysqldump", "--single-transaction", mysql.name))
        try:
            pipeline.run("sales", db=copy.url, features="size")
        finally:
            copy.drop()
        return live.exists()

    survived = []
    with during("fit", lambda: survived or survived.append(run_on_a_copy())):
        pipeline.run("sales", db=mysql.url, features="size", spool=".")
    assert survived == [True]
    assert whole_run(mysql, ROWS) == 1


def test_a_snapshot_from_any_moment_of_a_run_reads_one_whole_run(db):
    db.put("sales", sales(ROWS), key="id")
    readers = []

    def run(number):
        pipeline.run("sales", db=db.url, formula=FORMULAS[number % 2], force=True, keep_runs=1)

    def take_snapshot(*_):
        readers.append(snapshot(db))

    run(0), run(1)
    event.listen(Engine, "commit", take_snapshot)
    try:
        run(2)
    finally:
        event.remove(Engine, "commit", take_snapshot)
    run(3), run(4)
    seen = []
    for reader in readers:
        with closing(reader):
            seen.append(read_whole(reader, ROWS))
    assert (seen, set(seen)) == (sorted(seen), {2, 3})


def test_an_unchanged_run_repairs_the_views_of_a_dropped_account_in_any_language(local_server):
    server = local_server()
    server.execute("SET GLOBAL lc_messages = de_DE")
    db = MysqlDatabase(server)
    db.put("sales", sales(), key="id")
    for user in ("earlier", "later"):
        rights = "SELECT, INSERT, UPDATE, DELETE, CREATE, DROP, ALTER, CREATE VIEW"
        server.execute(
            f"CREATE USER {user} IDENTIFIED BY 'secret'", f"GRANT {rights} ON {db.name}.* TO {user}"
        )
    pipeline.run("sales", db=server.url(db.name, "earlier", "secret"))
    server.execute("DROP USER earlier")
    assert pipeline.run("sales", db=server.url(db.name, "later", "secret")).status == "unchanged"
    assert whole_run(db, 60) == 1
    assert db.rows("SELECT DISTINCT run_id FROM sales_drivers") == [(1,)]
