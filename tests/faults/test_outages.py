"""Connections that break, and servers that die or go silent."""

from functools import partial

import pytest

import pipeline
from tests.databases import MysqlDatabase
from tests.faults.checks import (
    HANG_SECONDS,
    POINTER,
    READ,
    SWITCH,
    WRITE,
    assert_failed,
    assert_tidy,
    gate,
    run_arguments,
    whole_run,
)
from tests.sales import append, kept_runs, sales, statuses
from tests.servers.proxy import Proxy


@pytest.mark.parametrize("fault", ["network", "KILL CONNECTION", "KILL QUERY"])
def test_a_read_that_breaks_halfway_publishes_nothing(published, proxy, cli, read_path, fault):
    append(published, "sales", sales(5500, first_id=501))
    with gate(published, 3000) as (condition, stopped):

        def strike():
            session = stopped()
            return proxy.cut() if fault == "network" else published.execute(f"{fault} {session}")

        struck = proxy.at(READ, strike, reply=20_000)
        outcome = cli(*run_arguments(proxy.url(published.name), "--name", "sales", "--where", condition))
    struck.result(HANG_SECONDS)
    assert_failed(outcome, 75, "went away")
    assert (whole_run(published, 500), statuses(published)) == (1, ["published", "failed"])
    assert_tidy(published)


@pytest.mark.parametrize(("point", "skip"), [(WRITE, 2), ("INSERT INTO `pipeline_metrics", 0), (POINTER, 0)])
def test_a_write_that_breaks_halfway_publishes_nothing(published, proxy, cli, point, skip):
    struck = proxy.at(point, proxy.cut, skip)
    outcome = cli(*run_arguments(proxy.url(published.name)))
    struck.result(HANG_SECONDS)
    assert_failed(outcome, 75, "went away")
    assert (whole_run(published, 500), statuses(published)) == (1, ["published", "failed"])
    assert_tidy(published)


def cut_after_the_commit(proxy):
    """The publishing transaction is committed, and its answer is lost."""
    return proxy.at(POINTER, lambda: proxy.at("COMMIT", proxy.cut, reply=0))


def test_a_run_whose_commit_is_not_answered_exits_0(published, proxy, cli):
    armed = cut_after_the_commit(proxy)
    outcome = cli(*run_arguments(proxy.url(published.name)))
    armed.result(HANG_SECONDS).result(HANG_SECONDS)
    assert outcome.status == 0, outcome.err
    assert (whole_run(published, 500), statuses(published)) == (2, ["published", "published"])
    assert_tidy(published)


def test_a_switch_of_views_that_is_not_answered_exits_0_and_is_recorded_later(published, proxy, cli):
    struck = proxy.at(SWITCH, proxy.cut, reply=0)
    outcome = cli(*run_arguments(proxy.url(published.name), "--key", "region,id"))
    struck.result(HANG_SECONDS)
    assert outcome.status == 0, outcome.err
    assert whole_run(published, 500) == pipeline.show("sales", db=published.url).run_id == 2
    assert pipeline.run("sales", db=published.url, key="region,id").status == "unchanged"
    assert statuses(published) == ["published", "published", "unchanged"]
    assert_tidy(published)


def test_a_switch_of_views_that_never_arrives_publishes_nothing(published, proxy, cli):
    struck = proxy.at(SWITCH, proxy.cut)
    outcome = cli(*run_arguments(proxy.url(published.name), "--key", "region,id"))
    struck.result(HANG_SECONDS)
    assert_failed(outcome, 75, "went away")
    assert (whole_run(published, 500), statuses(published)) == (1, ["published", "failed"])
    assert_tidy(published)


def test_a_failure_to_prune_is_no_failure_of_the_run(published, proxy, cli):
    struck = proxy.at("DELETE FROM pipeline_documents", proxy.cut)
    assert cli(*run_arguments(proxy.url(published.name), "--keep-runs", 1)).status == 0
    struck.result(HANG_SECONDS)
    assert (whole_run(published, 500), kept_runs(published)) == (2, [1, 2])
    assert pipeline.run("sales", db=published.url).status == "unchanged"
    assert kept_runs(published) == [2]
    assert_tidy(published)


def test_a_rollback_whose_commit_is_not_answered_exits_0(published, proxy, cli):
    pipeline.run("sales", db=published.url, force=True)
    armed = cut_after_the_commit(proxy)
    assert cli("rollback", "sales", "--db", proxy.url(published.name)).status == 0
    armed.result(HANG_SECONDS).result(HANG_SECONDS)
    assert whole_run(published, 500) == 1


@pytest.mark.parametrize("point", [READ, "FOR SHARE|IN SHARE MODE"], ids=["reading", "writing"])
def test_a_run_that_lost_its_lock_cannot_write_over_its_successor(published, proxy, cli, point):
    def take_over():
        sessions = f"SELECT id FROM information_schema.processlist WHERE db = '{published.name}'"
        # The lock's connection is the run's first.
        published.execute(f"KILL {published.value(sessions + ' ORDER BY id LIMIT 1')}")
        return pipeline.run("sales", db=published.url, force=True).run_id

    successor = proxy.at(point, take_over)
    outcome = cli(*run_arguments(proxy.url(published.name), "--features", "size", "--workers", 1))
    assert whole_run(published, 500) == successor.result(HANG_SECONDS) == 3
    assert_failed(outcome, 75, "went away" if point == READ else "took over")
    assert_tidy(published)


def test_a_broken_predict_adds_no_row(published, proxy, cli):
    append(published, "sales", sales(300, first_id=501))
    struck = proxy.at(WRITE, proxy.cut, skip=2)
    assert_failed(cli("predict", "sales", "--db", proxy.url(published.name)), 75, "went away")
    struck.result(HANG_SECONDS)
    assert published.value("SELECT COUNT(*) FROM sales_predictions") == 500
    assert pipeline.predict("sales", db=published.url).rows == 300


@pytest.mark.parametrize(
    ("command", "point"),
    [("run", "SHOW FULL TABLES"), ("run", "AS c0"), ("run", WRITE), ("predict", "SHOW FULL TABLES")],
)
def test_the_timeout_ends_a_command_whose_server_is_silent(published, proxy, cli, command, point):
    url = proxy.url(published.name)
    # As a query, the source is read by the child process.
    query = [
        "run",
        "--db",
        url,
        "--query",
        "SELECT * FROM sales",
        "--name",
        "sales",
        "--force",
        "--spool",
        ".",
    ]
    proxy.at(point, proxy.freeze)
    outcome = cli(*(query if command == "run" else ["predict", "sales", "--db", url]), "--timeout", 2)
    assert_failed(outcome, 75, "did not finish within --timeout 2 seconds")
    proxy.thaw()
    assert whole_run(published, 500) == 1
    pipeline.run("sales", name="sales", db=published.url)
    assert_tidy(published)


def test_the_timeout_ends_a_long_sqlite_query(sqlite, cli):
    endless = "WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM n) SELECT MAX(x) AS y FROM n"
    outcome = cli("run", "--db", sqlite.url, "--query", endless, "--name", "m", "--timeout", 1)
    assert_failed(outcome, 75, "--timeout")
    assert_tidy(sqlite)


def test_a_server_that_crashes_mid_run_comes_back_with_the_published_run(local_server, cli):
    server = local_server()
    db = MysqlDatabase(server)
    db.put("sales", sales(500), key="id")
    pipeline.run("sales", db=db.url)

    def bounce():
        server.kill()
        server.start()

    with Proxy(server) as proxy:
        run = partial(cli, *run_arguments(proxy.url(db.name)))
        killed = proxy.at(WRITE, server.kill, skip=2)
        assert_failed(run(), 75, "went away")
        killed.result(HANG_SECONDS)
        assert_failed(cli(*run_arguments(db.url)), 75, "unreachable")
        server.start()
        assert (whole_run(db, 500), statuses(db)) == (1, ["published", "running"])

        bounced = proxy.at(POINTER, bounce)
        assert_failed(run(), 75, "went away")
        bounced.result(HANG_SECONDS)
        assert whole_run(db, 500) == 1
        assert run().status == 0
    assert (whole_run(db, 500), statuses(db)) == (4, ["published", "failed", "failed", "published"])
    assert_tidy(db)
