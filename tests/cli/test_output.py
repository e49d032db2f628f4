"""What the commands print."""

import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.imports import heavy_imports
from tests.sales import oracle, sales


def imported(*arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "pipeline", *arguments], capture_output=True
    )
    assert done.returncode == 0
    return heavy_imports(done.stderr.decode())


def test_help_imports_nothing_heavy():
    assert not imported("run", "--help")


def test_a_run_on_a_current_schema_imports_neither_alembic_nor_pandas(sqlite):
    sqlite.put("t", sales(), "id")
    command = ("run", "--db", sqlite.url, "--table", "t", "--force")
    assert "alembic" in imported(*command)
    assert not {"alembic", "pandas"} & imported(*command)


def test_the_summary_and_show_agree(db, cli):
    db.put("t", sales(), "id")
    ran, shown = cli("run", "--db", db.url, "--table", "t"), cli("show", "t", "--db", db.url)
    assert ran.out == shown.out
    assert f"{oracle(sales()).params['size']:.6g}" in ran.out
    assert len(ran.out.splitlines()) <= 30
    assert [line.split()[2] for line in ran.err.splitlines()] == [
        "extract:",
        "profile:",
        "fit:",
        "write:",
        "publish:",
    ]


def test_json_holds_the_figures_unrounded(db, cli):
    db.put("t", sales(), "id")
    found = cli("run", "--db", db.url, "--table", "t", "--json").json
    assert found == cli("show", "t", "--db", db.url, "--json").json
    assert found["metrics"][0]["mse"] == pytest.approx(oracle(sales()).ssr / 60, rel=1e-12)
    [listed] = cli("runs", "--db", db.url, "--json").json["runs"]
    assert listed["status"] == "published"
    assert listed["shown"]
    assert listed["rows_read"] == 60


def test_users_text_cannot_steer_the_terminal(sqlite, cli):
    frame = sales().replace("west", "w\x1b[2Jest")
    sqlite.put("t", frame.assign(**{"no\x1b[2Jte": "same"}), "id")
    out = cli("run", "--db", sqlite.url, "--table", "t").out
    assert "region[w [2Jest]" in out
    assert "no\\x1b[2Jte" in out
    assert "\x1b" not in out


def test_a_terminal_gets_a_bar_for_long_work_and_no_log():
    script = """
import time
from pipeline.cli import terminal
from pipeline.monitor import RunMonitor
terminal._QUIET_SECONDS = 0
with terminal.attached(), RunMonitor() as watch, watch.stage("write"):
    watch.progress(1, 2)
    input()
"""
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=subprocess.PIPE, stderr=theirs, env=environment
    ) as child:
        os.close(theirs)
        seen = b""
        while b"50%" not in seen:
            seen += os.read(ours, 1000)
        child.communicate(b"\n")
    with suppress(OSError):
        seen += os.read(ours, 100_000)
    os.close(ours)
    assert child.returncode == 0
    assert b"write" in seen
    assert b"write:" not in seen


def test_db_status_and_upgrade(db, cli):
    assert not (cli("db", "status", "--db", db.url, "--json").json["up_to_date"])
    assert db.tables() == set()
    assert cli("runs", "--db", db.url).out == "There are no runs yet.\n"
    assert "is now at revision" in cli("db", "upgrade", "--db", db.url).out
    assert cli("db", "status", "--db", db.url, "--json").json["up_to_date"]
