"""SIGTERM, Ctrl-C, and what a process leaves on its machine."""

import os
import resource
import signal
from functools import partial
from pathlib import Path

import psutil
import pytest

import pipeline
from tests.faults.checks import (
    HANG_SECONDS,
    POINTER,
    WRITE,
    assert_failed,
    assert_tidy,
    during,
    ended,
    gate,
    run_arguments,
    started,
    until,
    whole_run,
)
from tests.sales import append, sales, statuses

# A shell starts its background jobs, and so perhaps these tests, with SIGINT ignored.
HEEDING = {"preexec_fn": partial(signal.signal, signal.SIGINT, signal.SIG_DFL)}
SIGNALS = pytest.mark.parametrize(("sent", "status"), [(signal.SIGTERM, 143), (signal.SIGINT, 130)])


def send(process, sent):
    """Ctrl-C goes to the whole group."""
    (os.killpg if sent == signal.SIGINT else os.kill)(process.pid, sent)


def assert_stopped(process, status, db):
    assert_failed(ended(process), status, "stopped by a signal")
    assert db.rows("SELECT status, error FROM pipeline_runs ORDER BY run_id")[-1] == (
        "failed",
        "the command was stopped by a signal.",
    )
    assert_tidy(db)


def gated(db, condition):
    query = f"SELECT * FROM sales WHERE {condition}"
    return "run", "--db", db.url, "--query", query, "--name", "sales", "--spool", "."


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@SIGNALS
def test_a_signal_stops_a_blocked_read(published, sent, status):
    with (
        gate(published, 250) as (condition, stopped),
        started(*gated(published, condition), **HEEDING) as process,
    ):
        stopped()
        [worker] = psutil.Process(process.pid).children()
        send(process, sent)
        assert_stopped(process, status, published)
        assert is_gone(worker)
    assert whole_run(published, 500) == 1


@SIGNALS
def test_a_signal_stops_a_blocked_write(published, proxy, sent, status):
    append(published, "sales", sales(40_000, first_id=501))

    def strike():
        send(process, sent)
        process.wait(HANG_SECONDS)

    struck = proxy.at("FOR SHARE|IN SHARE MODE", strike, skip=1)
    with started(*run_arguments(proxy.url(published.name)), **HEEDING) as process:
        struck.result(HANG_SECONDS)
        assert_failed(ended(process), status, "stopped by a signal")
    assert (whole_run(published, 500), statuses(published)) == (1, ["published", "failed"])
    assert_tidy(published)


def test_a_run_that_has_published_exits_0_despite_a_signal(published, proxy):
    def strike():
        process.terminate()
        process.wait(HANG_SECONDS)

    armed = proxy.at(POINTER, lambda: proxy.at("COMMIT", strike, reply=0))
    with started(*run_arguments(proxy.url(published.name))) as process:
        armed.result(HANG_SECONDS).result(HANG_SECONDS)
        outcome = ended(process)
    assert outcome.status == 0, outcome.err
    assert whole_run(published, 500) == 2


@SIGNALS
def test_a_signal_stops_a_long_sqlite_query(sqlite, sent, status):
    endless = "WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM n) SELECT MAX(x) AS y FROM n"
    with started(
        "run", "--db", sqlite.url, "--query", endless, "--name", "m", "--spool", ".", **HEEDING
    ) as process:
        until(lambda: list(Path().glob("pipeline-*")))
        busy = psutil.Process(process.pid)
        before = busy.cpu_times().user
        until(lambda: busy.cpu_times().user > before + 0.3)
        send(process, sent)
        assert_stopped(process, status, sqlite)


def test_sigterm_stops_a_run_whose_server_is_silent(published, proxy):
    frozen = proxy.at(WRITE, proxy.freeze)
    with started(*run_arguments(proxy.url(published.name))) as process:
        frozen.result(HANG_SECONDS)
        process.terminate()
        assert_failed(ended(process), 143, "stopped by a signal")
    assert list(Path().glob("pipeline-*")) == []


@pytest.mark.skipif(not psutil.LINUX, reason="elsewhere the child ends at its next batch of rows")
def test_the_reading_process_dies_with_a_killed_run(published):
    with gate(published, 250) as (condition, stopped), started(*gated(published, condition)) as process:
        stopped()
        [worker] = psutil.Process(process.pid).children()
        process.kill()
        until(lambda: is_gone(worker))
    assert len(list(Path().glob("pipeline-*"))) == 1
    pipeline.run("sales", db=published.url)
    assert "killed" in published.value("SELECT error FROM pipeline_runs WHERE status = 'failed'")
    assert_tidy(published)


@pytest.mark.parametrize(
    "source", [("--table", "sales"), ("--query", "SELECT * FROM sales")], ids=["cursor", "bulk"]
)
def test_a_spool_without_room_fails_the_run(published, source):
    """A limit on the size of files makes the same writes fail as a full disk does, and needs no mount."""
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (4096, 4096))
    arguments = ("run", "--db", published.url, *source, "--name", "sales", "--spool", ".")
    with started(*arguments, preexec_fn=limit, env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}) as process:
        assert_failed(ended(process), 1, "Make room, or pass --spool DIR")
    assert (whole_run(published, 500), statuses(published)) == (1, ["published", "failed"])
    assert_tidy(published)


def test_the_spool_is_private_whatever_the_umask(sqlite):
    sqlite.put("sales", sales(), key="id")
    umask = os.umask(0)
    try:
        with during(
            "fit", lambda: [path.stat().st_mode & 0o777 for path in Path().glob("pipeline-*")]
        ) as modes:
            pipeline.run("sales", db=sqlite.url, spool=".")
    finally:
        os.umask(umask)
    assert modes[0] == [0o700]
