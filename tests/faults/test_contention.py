"""Other runs, readers and writers at the same time."""

import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pymysql
import pytest

import pipeline
from pipeline.db import database
from pipeline.results.rows import writer
from tests.faults.checks import (
    HANG_SECONDS,
    READ,
    WRITE,
    ask,
    assert_failed,
    assert_tidy,
    during,
    ended,
    read_whole,
    run_arguments,
    snapshot,
    started,
    until,
    whole_run,
)
from tests.sales import estimates, oracle, sales, statuses


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(database, "PATIENCE_SECONDS", 1.5)


@pytest.fixture
def on_retry():
    """`on_retry(action)` calls it when a command says that it tries again."""
    log, actions = logging.getLogger("pipeline"), []

    def heed(record):
        if actions and record.getMessage().startswith("retrying"):
            actions.pop()()
        return True

    log.addFilter(heed)
    yield actions.append
    log.removeFilter(heed)
    assert not actions, "nothing was retried"


@pytest.mark.parametrize("command", [("run", "--table", "SALES"), ("drop", "sales", "--yes")])
def test_a_second_command_on_a_model_exits_75(db, cli, command):
    db.put("sales", sales(), key="id")
    with during("publish", lambda: cli(*command, "--db", db.url)) as second:
        pipeline.run("sales", db=db.url)
    assert_failed(second[0], 75, "another run holds sales")
    assert (whole_run(db, 60), statuses(db)) == (1, ["published"])


def test_the_lock_holds_under_another_name_of_a_sqlite_file(sqlite, cli):
    sqlite.put("sales", sales(), key="id")
    Path("alias.db").symlink_to(sqlite.path)
    with during("publish", lambda: cli(*run_arguments("sqlite:///alias.db"))) as second:
        pipeline.run("sales", db=sqlite.url)
    assert_failed(second[0], 75, "another run holds sales")


def test_a_first_run_waits_for_the_migration_of_another(mysql, proxy, cli):
    mysql.put("sales", sales(), key="id")
    waiting = (
        f"SELECT 1 FROM information_schema.processlist WHERE db = '{mysql.name}' AND state = 'User lock'"
    )
    with ThreadPoolExecutor() as pool:

        def start_another():
            second = pool.submit(pipeline.run, "sales", name="second", db=mysql.url)
            until(lambda: mysql.rows(waiting))
            return second

        struck = proxy.at("CREATE TABLE IF NOT EXISTS pipeline_costs", start_another)
        assert cli(*run_arguments(proxy.url(mysql.name))).status == 0
        struck.result(HANG_SECONDS).result(HANG_SECONDS)
    assert {whole_run(mysql, 60), whole_run(mysql, 60, "second")} == {1, 2}


def test_two_first_runs_of_one_model_on_an_empty_database(db):
    db.put("sales", sales(), key="id")
    with started(*run_arguments(db.url)) as first, started(*run_arguments(db.url)) as second:
        outcomes = [ended(first), ended(second)]
    assert sorted(outcome.status for outcome in outcomes) in ([0, 0], [0, 75]), outcomes
    assert set(statuses(db)) == {"published"}
    whole_run(db, 60)
    assert_tidy(db)


def test_different_models_run_at_once(db):
    db.put("sales", sales(500), key="id")

    def run_thrice(name):
        return [pipeline.run("sales", name=name, db=db.url, force=True, keep_runs=1).run_id for _ in range(3)]

    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(run_thrice, "abcd"))
    assert [whole_run(db, 500, name) for name in "abcd"] == [ids[-1] for ids in runs]
    assert statuses(db) == ["published"] * 12
    assert_tidy(db)


def test_writes_to_the_source_during_the_read_are_not_seen(mysql, proxy, cli, read_path):
    frame = sales(6000)
    mysql.put("sales", frame, key="id")
    changes = ("UPDATE sales SET price = -price", "DELETE FROM sales WHERE id > 5000")
    struck = proxy.at(READ, lambda: mysql.execute(*changes), reply=20_000)
    assert cli(*run_arguments(proxy.url(mysql.name))).status == 0
    struck.result(HANG_SECONDS)
    whole_run(mysql, 6000)
    assert [actual for (actual,) in mysql.rows("SELECT actual FROM sales_predictions ORDER BY id")] == list(
        frame["price"]
    )


@pytest.mark.parametrize("stage", ["profile", "fit", "write"])
def test_writes_to_the_source_after_the_read_are_not_seen(db, stage):
    frame = sales(500)
    db.put("sales", frame, key="id")
    with during(
        stage, lambda: db.execute("UPDATE sales SET price = price + id", "DELETE FROM sales WHERE id > 9")
    ):
        pipeline.run("sales", db=db.url)
    whole_run(db, 500)
    assert estimates(db, "sales")["size"] == pytest.approx(oracle(frame).params["size"])


def test_a_snapshot_from_the_middle_of_a_write_keeps_its_run(published):
    def read_later():
        return snapshot(published)

    with during("write", read_later) as readers:
        pipeline.run("sales", db=published.url, force=True, workers=1, keep_runs=1)
    # These overwrite the very rows that the readers see.
    for features in ("size", "region"):
        pipeline.run("sales", db=published.url, features=features)
    assert len(readers) > 3
    assert [read_whole(reader, 500) for reader in readers] == [1] * len(readers)


def test_a_reader_that_idles_in_a_transaction_delays_nothing(published, cli):
    published.put("other", sales(seed=2), key="id")
    predict = ("predict", "sales", "--db", published.url)
    assert cli(*predict, "--from", "other").status == 0
    with closing(snapshot(published)) as reader:
        read_whole(reader, 500)
        other = ask(reader, "SELECT * FROM other_predictions")
        commands = [
            run_arguments(published.url, "--features", "size", "--keep-runs", 2),
            run_arguments(published.url, "--features", "region"),
            (*predict, "--from", "other"),
            ("rollback", "sales", "--db", published.url),
        ]
        for command in commands:
            outcome = cli(*command)
            assert outcome.status == 0, outcome.err
            assert "retrying" not in outcome.err
            assert (read_whole(reader, 500), ask(reader, "SELECT * FROM other_predictions")) == (1, other)
    assert whole_run(published, 500) == 2
    assert_tidy(published)


def test_a_snapshot_from_before_a_new_key_gets_error_1412(published):
    with during("write", lambda: snapshot(published)) as readers:
        pipeline.run("sales", db=published.url, key="region,id", workers=1)
    assert len(readers) > 3
    queries = ["predictions", "predictions WHERE id = 1", "metrics", "coefficients", "diagnostics"]
    for reader in readers:
        for query in queries:
            with pytest.raises(pymysql.OperationalError, match="1412"):
                ask(reader, f"SELECT * FROM sales_{query}")
        reader.rollback()
        assert read_whole(reader, 500) == 2


def test_a_reader_that_holds_the_view_delays_a_new_key(published, cli, on_retry):
    reader = snapshot(published)
    read_whole(reader, 500)

    def leave():
        assert (whole_run(published, 500), read_whole(reader, 500)) == (1, 1)
        reader.close()

    on_retry(leave)
    assert cli(*run_arguments(published.url, "--key", "region,id")).status == 0
    assert whole_run(published, 500) == 2


def test_a_reader_that_never_lets_go_fails_a_new_key(published, cli, impatient):
    with closing(snapshot(published)) as reader:
        read_whole(reader, 500)
        assert_failed(cli(*run_arguments(published.url, "--key", "region,id")), 75, "a reader holds it")
    assert (whole_run(published, 500), statuses(published)) == (1, ["published", "failed"])
    assert_tidy(published)


def test_a_sqlite_reader_keeps_its_run_and_delays_nothing(sqlite):
    sqlite.put("sales", sales(), key="id")
    pipeline.run("sales", db=sqlite.url)
    with closing(snapshot(sqlite)) as reader:
        pipeline.run("sales", db=sqlite.url, force=True, keep_runs=1)
        assert (read_whole(reader, 60), whole_run(sqlite, 60)) == (1, 2)


def test_a_sqlite_writer_is_waited_for_within_bounds(sqlite, cli, on_retry, impatient):
    sqlite.put("sales", sales(), key="id")
    with closing(sqlite.connect()) as other:
        other.execute("BEGIN IMMEDIATE")
        assert_failed(cli(*run_arguments(sqlite.url)), 75, "another program is writing")
        on_retry(other.rollback)
        assert cli(*run_arguments(sqlite.url)).status == 0


def test_a_lock_wait_after_the_table_is_created_is_retried(published, proxy, cli, on_retry):
    with closing(published.connect()) as other:
        locked = proxy.at(
            "CREATE TABLE[A-Z ]* pipeline_rows", lambda: ask(other, "LOCK TABLES pipeline_tables READ")
        )
        on_retry(lambda: ask(other, "UNLOCK TABLES"))
        outcome = cli(*run_arguments(proxy.url(published.name), "--key", "region,id"))
    locked.result(HANG_SECONDS)
    assert outcome.status == 0, outcome.err
    assert whole_run(published, 500) == 2


def test_a_deadlocked_batch_is_written_again(published, proxy, cli, monkeypatch):
    monkeypatch.setattr(writer, "BATCH_ROWS", 500)
    other = published.connect()

    def close_the_circle():
        ask(other, "SELECT * FROM pipeline_writes FOR UPDATE")
        other.rollback()

    def take_a_row():
        token = published.value("SELECT table_token FROM pipeline_writes WHERE run_id = 2")
        ask(other, "BEGIN")
        # InnoDB rolls back the transaction that has changed fewer rows.
        ask(other, "UPDATE sales SET price = 0")
        ask(other, f"INSERT INTO pipeline_rows_{token} (slot, k0, run_id) VALUES (2, 1, 0)")
        return pool.submit(close_the_circle)

    with ThreadPoolExecutor() as pool:
        struck = proxy.at(WRITE, take_a_row)
        outcome = cli(*run_arguments(proxy.url(published.name)))
        struck.result(HANG_SECONDS).result(HANG_SECONDS)
    assert outcome.status == 0, outcome.err
    assert "Deadlock found" in outcome.err, outcome.err
    assert whole_run(published, 500) == 2
