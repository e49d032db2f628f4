"""What must hold after any fault, and ways to reach an exact point of a command without sleeping."""

import math
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path

from pipeline.monitor import listener
from tests.conftest import Outcome
from tests.sales import row_tables

# No test waits this long unless something hangs.
HANG_SECONDS = 120
READ = "AS c0.* FROM"
WRITE = "INTO `pipeline_rows_"
# The first statement of the transaction that publishes, and the commit point where the layout changes.
POINTER = "UPDATE pipeline_tables SET slot"
SWITCH = "CREATE OR REPLACE VIEW `sales_predictions`"

_VIEWS = {
    "predictions": "SELECT run_id, COUNT(*), AVG(residual * residual) FROM {}_predictions "
    "WHERE kind = 'fitted' GROUP BY run_id",
    "metrics": "SELECT run_id, n, mse FROM {}_metrics WHERE split = 'train'",
    "coefficients": "SELECT DISTINCT run_id FROM {}_coefficients",
    "diagnostics": "SELECT DISTINCT run_id FROM {}_diagnostics",
}


def run_arguments(url, *more):
    """The spool is the test's own folder, where `assert_tidy` looks."""
    return ["run", "--db", url, "--table", "sales", "--spool", ".", "--force", *map(str, more)]


def ask(connection, sql):
    with closing(connection.cursor()) as cursor:
        cursor.execute(sql)
        return list(cursor.fetchall())


def snapshot(db):
    """A connection in an open transaction, which has its snapshot and has touched no view."""
    connection = db.connect()
    if db.is_sqlite:
        ask(connection, "BEGIN")
        ask(connection, "SELECT COUNT(*) FROM sqlite_master")
    else:
        ask(connection, "START TRANSACTION WITH CONSISTENT SNAPSHOT")
    return connection


def read_whole(connection, rows, model="sales", order=list):
    """The run that the four views show. It must be one run, of `rows` rows, with metrics of those rows."""
    seen = {view: ask(connection, _VIEWS[view].format(model)) for view in order(list(_VIEWS))}
    assert [len(found) for found in seen.values()] == [1] * 4, seen
    [(run, count, mse)], [(_, n, stored_mse)] = seen["predictions"], seen["metrics"]
    assert {found[0][0] for found in seen.values()} == {run}, seen
    assert count == n == rows, seen
    assert math.isclose(mse, stored_mse, rel_tol=1e-9), seen
    return run


def whole_run(db, rows, model="sales"):
    with closing(snapshot(db)) as connection:
        return read_whole(connection, rows, model)


def assert_tidy(db):
    """Nothing is stored but the runs that are kept, and spare slots."""
    writes = db.rows("SELECT run_id, state, table_token, slot FROM pipeline_writes")
    assert {state for _, state, *_ in writes} <= {"kept", "spare"}
    kept = {run for run, state, *_ in writes if state == "kept"}
    recorded = dict(db.rows("SELECT token, state FROM pipeline_tables WHERE role = 'predictions'"))
    assert set(recorded.values()) <= {"shown", "idle", "unmade"}
    # A table whose making was cut short stays, empty, until a command needs DDL anyway.
    made = {token for token in recorded if f"pipeline_rows_{token}" in row_tables(db)}
    assert made >= {token for token, state in recorded.items() if state != "unmade"}
    assert len(made) == len(row_tables(db))
    assert {name for name in db.tables() if "_seal_" in name} <= {
        f"pipeline_seal_{token}" for token in recorded
    }
    for token in made:
        filled = {(token, slot) for (slot,) in db.rows(f"SELECT DISTINCT slot FROM pipeline_rows_{token}")}
        assert filled <= {(table, slot) for *_, table, slot in writes}
    assert db.rows("SELECT run_id FROM pipeline_runs WHERE status = 'running'") == []
    assert {run for (run,) in db.rows("SELECT run_id FROM pipeline_documents")} <= kept
    failed = "SELECT run_id FROM pipeline_metrics JOIN pipeline_runs USING (run_id) WHERE status = 'failed'"
    assert db.rows(failed) == []
    assert list(Path().glob("pipeline-*")) == []


def assert_failed(outcome, status, words):
    """Standard error holds the log and one line of error: no traceback, and no library's noise."""
    said = [line for line in outcome.err.splitlines() if not line[:4].isdigit()]
    assert (outcome.status, len(said)) == (status, 1), outcome.err
    assert said[0].startswith("error: "), outcome.err
    assert words in said[0]


def until(condition):
    deadline = time.monotonic() + HANG_SECONDS
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never came to that"
        time.sleep(0.02)
    return found


@contextmanager
def during(stage, action):
    """Call `action` at each step of a stage of `pipeline.run` or `predict`. Yields its results."""
    results = []

    def report(name, *_):
        if name == stage:
            inner = listener.set(None)
            results.append(action())
            listener.reset(inner)

    token = listener.set(report)
    try:
        yield results
    finally:
        listener.reset(token)
    assert results, f"there was no stage {stage}"


@contextmanager
def started(*arguments, **options):
    """The command as a process, in a group of its own as a terminal would make."""
    command = [sys.executable, "-m", "pipeline", *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, start_new_session=True, **pipes, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def ended(process):
    out, err = process.communicate(timeout=HANG_SECONDS)
    return Outcome(process.returncode, out, err)


@contextmanager
def gate(db, row):
    """A condition on `id` that is always true, and at which the server's scan stops, at `row`.

    Yields it with a function that waits for a session to stop there, and returns its id.
    """
    waiting = f"SELECT id FROM information_schema.processlist WHERE db = '{db.name}' AND state = 'User lock'"
    with closing(db.connect()) as holder:
        ask(holder, f"DO GET_LOCK('{db.name}', 0)")
        yield (
            f"IF(id = {row}, GET_LOCK('{db.name}', 600), 1) >= 0",
            lambda: until(lambda: db.rows(waiting))[0][0],
        )
