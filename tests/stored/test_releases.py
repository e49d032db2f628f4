"""Results that a release stored open whole in this one.

Each dump is of one database after `COMMANDS`, and is named for its schema revision. Once a revision's formats
are final, `WRITE_DUMPS=1 make test ARGS='-k dump_of_the_current'` writes its two dumps.
"""

import gzip
import itertools
import os
import random
import re
import shlex
import signal
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pytest

import pipeline
from pipeline.db.schema import REVISION
from tests.faults.checks import assert_failed, assert_tidy
from tests.sales import estimates, kept_runs, oracle, shown_run, statuses

REVISIONS = sorted({path.name.partition(".")[0] for path in Path(__file__).parent.glob("*.sql.gz")})
MODELS = ("plain", "rich", "large", "weekly")
COMMANDS = [
    "run --table t --name plain --features size",
    "run --table t --name plain --features size,region",
    "run --table t --name rich --by region --weights weight --missing mean "
    "--formula 'log(price) ~ poly(size, 2) + trend(day) + weekday(day)'",
    "run --table t --name large --formula 'price ~ size + C(sku)'",
    "run --table t --name weekly --time day --every week --horizon 2",
    "predict plain --from t --name cheap --where 'price < 100'",
]
VIEWS = [f"{m}_{v}" for m in MODELS for v in ("predictions", "metrics", "coefficients", "diagnostics")]


def dump_path(db, revision):
    return Path(__file__).with_name(f"{revision}.{'sqlite' if db.is_sqlite else 'mysql'}.sql.gz")


def restore(db, revision):
    dump = dump_path(db, revision)
    if db.is_sqlite:
        db.connect().executescript(gzip.decompress(dump.read_bytes()).decode()).connection.close()
    else:
        db.restore(dump)


@pytest.fixture(params=REVISIONS)
def restored(db, request):
    restore(db, request.param)
    return db


def read_views(db):
    return {view: db.frame(f"SELECT * FROM {view}") for view in [*VIEWS, "cheap_predictions"]}


def assert_same_rows(db, before):
    for view, frame in read_views(db).items():
        # The built-in forecaster has diagnostics only from its second run on.
        assert len(frame) or view == "weekly_diagnostics"
        assert frame.equals(before[view]), view


def dumped(db):
    """As a script that runs in any schema, under any account."""
    if db.is_sqlite:
        with closing(db.connect()) as connection:
            return "\n".join(connection.iterdump())
    script = db.server.client("mysqldump", "--single-transaction", "--skip-comments", db.name).decode()
    # MariaDB lacks MySQL's default collation.
    return re.sub(r"/\*!50013 DEFINER=.*?\*/", "", script).replace("utf8mb4_0900_ai_ci", "utf8mb4_general_ci")


def test_there_is_a_dump_of_the_current_revision(db, cli):
    if os.environ.get("WRITE_DUMPS"):
        restore(db, REVISIONS[0])
        for name in db.tables() - {"t"}:
            db.execute(f"DROP {'TABLE' if name.startswith('pipeline_') else 'VIEW'} {name}")
        for command in COMMANDS:
            assert cli(*shlex.split(command), "--db", db.url, "--spool", "/tmp").status == 0
        dump_path(db, REVISION).write_bytes(gzip.compress(dumped(db).encode(), mtime=0))
    assert dump_path(db, REVISION).exists()


def test_the_views_and_the_history_open(restored, cli):
    db, before = restored, read_views(restored)
    assert cli("db", "upgrade", "--db", db.url).status == 0
    assert_same_rows(db, before)
    for model in MODELS:
        assert len(pipeline.show(model, db=db.url).predictions()) == len(before[f"{model}_predictions"])
        assert cli("show", model, "--db", db.url).status == 0
        assert cli("report", model, "-o", f"{model}.html", "--db", db.url).status == 0
        # The built-in forecaster has no formula to write as SQL.
        form = "sql" if pipeline.show(model, db=db.url).summary["formula"] else "json"
        assert cli("export", model, "--format", form, "--db", db.url).status == 0
    assert cli("rollback", "plain", "--db", db.url).status == 0
    expected = oracle(db.frame("SELECT * FROM t"), "price ~ size").params.to_dict()
    assert estimates(db, "plain") == pytest.approx(expected)


def test_the_stored_models_predict_the_same(restored):
    db = restored
    values = "SELECT predicted, predicted_low, predicted_high FROM {}_predictions ORDER BY id"
    for model in MODELS[:3]:
        pipeline.predict(model, "t", name=f"again_{model}", db=db.url)
        np.testing.assert_allclose(
            db.frame(values.format(f"again_{model}")), db.frame(values.format(model)), 1e-12
        )
    assert [pipeline.predict(model, db=db.url).rows for model in MODELS] == [0] * 4


def test_the_stored_definitions_run_again(restored):
    assert pipeline.run(name="weekly", db=restored.url, force=True).status == "published"
    assert restored.value("SELECT MAX(steps_ahead) FROM weekly_forecasts") == 2
    for model in MODELS[:3]:
        before = estimates(restored, model)
        assert pipeline.run(name=model, db=restored.url, force=True).status == "published"
        assert estimates(restored, model) == pytest.approx(before)


@pytest.mark.parametrize("seed", range(int(os.environ.get("PIPELINE_TEST_KILLS", "6")) // 6))
def test_a_migration_that_is_killed_again_and_again_keeps_every_run(db, cli, seed):
    restore(db, REVISIONS[0])
    chance, before = random.Random(seed), read_views(db)
    victim = [sys.executable, "-P", Path(__file__).parents[1] / "faults" / "victim.py"]
    # Each attempt lives longer than the last, and finds more done.
    for step in itertools.accumulate(chance.randrange(20, 150) for _ in itertools.count()):
        done = subprocess.run([*victim, str(step), "0", "db", "upgrade", "--db", db.url], capture_output=True)
        assert_same_rows(db, before)
        if done.returncode != -signal.SIGKILL:
            break
    assert done.returncode == 0, done.stderr
    assert len(kept_runs(db)) == 6
    assert cli("rollback", "plain", "--db", db.url).status == 0
    assert list(estimates(db, "plain")) == ["Intercept", "size"]
    assert_tidy(db)


@pytest.mark.parametrize(("view_is_gone", "status"), [(False, "published"), (True, "failed")])
def test_a_run_that_died_is_kept_if_its_view_showed_it(db, cli, view_is_gone, status):
    restore(db, "0001")
    if view_is_gone:
        db.execute("DROP VIEW plain_predictions")
    db.execute(
        "UPDATE pipeline_storage SET state = 'unfinished' WHERE run_id = 2 AND prefix = 'plain'",
        "UPDATE pipeline_runs SET status = 'running' WHERE run_id = 2",
    )
    assert cli("predict", "plain", "--db", db.url).status == 0
    assert (statuses(db)[1], shown_run(db, "plain")) == (status, 1 if view_is_gone else 2)


def test_a_users_table_with_a_new_name_stops_the_migration(db, cli):
    restore(db, "0001")
    db.execute("CREATE TABLE pipeline_drivers (name VARCHAR(9))")
    before = read_views(db)
    assert_failed(cli("db", "upgrade", "--db", db.url), 2, "pipeline_drivers is not the pipeline's")
    assert_same_rows(db, before)


def show_the_first_run(db):
    """As a rollback by the older version does. It marks nothing, and only replaces the view."""
    tokens = dict(db.rows("SELECT run_id, token FROM pipeline_storage WHERE prefix = 'plain'"))
    [(_, definition, *_)] = db.rows("SHOW CREATE VIEW plain_predictions")
    first = definition.replace(f"2_{tokens[2]}", f"1_{tokens[1]}").replace("2 AS `run_id`", "1 AS `run_id`")
    db.execute("DROP VIEW plain_predictions", first)
    assert shown_run(db, "plain") == 1


@contextmanager
def account(db, rights):
    """The URL of a new account, which cannot see the definitions of others' views."""
    db.execute(f"CREATE USER {db.name} IDENTIFIED BY 'secret'", f"GRANT {rights} ON {db.name}.* TO {db.name}")
    try:
        yield db.server.url(db.name, db.name, "secret")
    finally:
        db.execute(f"DROP USER {db.name}")


def test_an_upgrade_by_another_account_keeps_a_rollback(mysql, cli):
    restore(mysql, "0001")
    show_the_first_run(mysql)
    before = read_views(mysql)
    with account(mysql, "SELECT") as url:
        assert_failed(cli("show", "plain", "--db", url), 2, "pipeline db upgrade")
    with account(mysql, "SELECT, INSERT, UPDATE, DELETE, CREATE, DROP, ALTER, CREATE VIEW") as url:
        assert cli("db", "upgrade", "--db", url).status == 0
        assert_same_rows(mysql, before)


def test_what_the_older_version_did_between_two_attempts_is_kept(mysql, cli, monkeypatch):
    db = mysql
    restore(db, "0001")
    monkeypatch.setattr("pipeline.db.database.PATIENCE_SECONDS", 0.1)
    with closing(db.connect()) as reader, reader.cursor() as cursor:
        cursor.execute("BEGIN")
        cursor.execute("SELECT * FROM plain_predictions")
        assert_failed(cli("db", "upgrade", "--db", db.url), 75, "open transaction")
    # It rolls back, changes the rows as `predict` does, and prunes the other run.
    show_the_first_run(db)
    token = db.value("SELECT token FROM pipeline_storage WHERE prefix = 'plain' AND run_id = 1")
    db.execute(
        f"UPDATE pipeline_rows_1_{token} SET actual = 7",
        "DELETE FROM pipeline_storage WHERE prefix = 'plain' AND run_id = 2",
    )
    before = read_views(db)
    assert cli("db", "upgrade", "--db", db.url).status == 0
    assert_same_rows(db, before)
    assert_failed(cli("rollback", "plain", "--to", "2", "--db", db.url), 2, "no kept run 2")
