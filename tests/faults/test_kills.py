"""SIGKILL at seeded random moments, while readers poll in open transactions."""

import os
import random
import re
import signal
import sqlite3
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pymysql
import pytest

import pipeline
from tests.faults.checks import (
    HANG_SECONDS,
    ask,
    assert_tidy,
    during,
    read_whole,
    run_arguments,
    snapshot,
)
from tests.sales import append, sales

KILLS = int(os.environ.get("PIPELINE_TEST_KILLS", "6"))
ROWS, NEW_ROWS = 500, 250
FORMULAS = ("price ~ size", "price ~ size + region")


class Trial:
    """Kills commands on one database, and judges what readers see meanwhile."""

    def __init__(self, db):
        self.db, self.tally, self.random = db, Counter(), random.Random(5)
        self.views_exist, self.has_other = False, False
        db.put("sales", sales(ROWS), key="id")

    def count_steps(self, arguments):
        done = self._victim(0, 0, arguments)
        assert done.returncode == 0, done.stderr
        return int(done.stderr.split()[-1])

    def kill(self, arguments, steps):
        """At a step drawn from `steps`. One that the command did not reach is drawn again."""
        source = self.db.rows("SELECT * FROM sales")
        while True:
            delay = self.random.choice([0, self.random.uniform(0, 0.005)])
            done = self._victim(step := self.random.choice(steps), delay, arguments)
            if done.returncode == -signal.SIGKILL:
                break
            assert done.returncode == 0, done.stderr
            steps = range(1, step)
        self.tally["kills"] += 1
        self.read(snapshot(self.db), self.views_exist)
        assert self.db.rows("SELECT * FROM sales") == source

    def recover(self, command):
        """The next command succeeds. Readers take snapshots as it writes, and use them when it has ended."""
        with during("write", lambda: snapshot(self.db)) as early:
            command()
        for connection in early:
            self.read(connection, self.views_exist)
        self.views_exist = True
        assert self.read(snapshot(self.db), True)
        assert_tidy(self.db)

    def read(self, connection, views_existed, order=list):
        """Whether the reader got an answer, which must be whole."""
        try:
            with closing(connection):
                read_whole(connection, ROWS, order=order)
                self._read_scored(connection)
        except (pymysql.Error, sqlite3.Error) as error:
            if error.args[0] in (1412, 1213):
                self.tally[f"error {error.args[0]}"] += 1
            elif not views_existed and re.search("doesn't exist|no such table", str(error)):
                self.tally["no view yet"] += 1
            else:
                raise
            return False
        self.tally["whole reads"] += 1
        return True

    @contextmanager
    def readers(self):
        done = threading.Event()

        def poll(pause):
            own = random.Random(pause)
            while not done.is_set():
                existed, connection = self.views_exist, snapshot(self.db)
                done.wait(own.uniform(0, pause))
                self.read(connection, existed, lambda views: own.sample(views, len(views)))

        with ThreadPoolExecutor() as pool:
            polling = [pool.submit(poll, pause) for pause in (0.05, 0.4)]
            try:
                yield
            finally:
                done.set()
            for reader in polling:
                reader.result()

    def _read_scored(self, connection):
        [(scored,)] = ask(connection, "SELECT COUNT(*) FROM sales_predictions WHERE kind = 'scored'")
        live = ask(connection, "SELECT n FROM sales_metrics WHERE method = 'new rows'")
        assert (scored % NEW_ROWS, live) == (0, [(scored,)] if scored else [])
        if self.has_other:
            assert ask(connection, "SELECT COUNT(*), COUNT(predicted) FROM other_predictions") == [
                (ROWS, ROWS)
            ]

    def _victim(self, step, delay, arguments):
        command = [
            sys.executable,
            "-P",
            Path(__file__).with_name("victim.py"),
            str(step),
            str(delay),
            *arguments,
        ]
        return subprocess.run(command, capture_output=True, text=True, timeout=HANG_SECONDS)


@pytest.fixture
def trial(db):
    trial = Trial(db)
    yield trial
    print(dict(trial.tally))


def forget_everything(trial):
    trial.views_exist = False
    for name in trial.db.tables() - {"sales"}:
        trial.db.execute(f"DROP {'TABLE' if name.startswith('pipeline_') else 'VIEW'} {name}")


def test_a_killed_run_is_never_seen_in_part(trial, db):
    def arguments():
        # Two formulas in turn, so that one run's metrics do not fit another's predictions.
        formula = FORMULAS[trial.tally["kills"] % 2]
        # Now and then another key, so that kills hit a switch of views too.
        key = "region,id" if trial.tally["kills"] % 3 == 2 else "id"
        return run_arguments(db.url, "--formula", formula, "--key", key, "--keep-runs", 1)

    def next_run():
        pipeline.run("sales", db=db.url, formula=FORMULAS[1], key="id", force=True, spool=".", keep_runs=1)

    first, later = trial.count_steps(arguments()), trial.count_steps(arguments())
    forget_everything(trial)
    migration = trial.count_steps(["db", "upgrade", "--db", db.url])
    # Of each six kills, the first hits the migration, the second a first run, and some hit a recovery.
    plan = [range(1, migration), range(migration, first), *[range(1, later + 20)] * 4]
    kills = max(3, KILLS // 4) if db.is_sqlite else KILLS
    for start in range(0, kills, len(plan)):
        forget_everything(trial)
        with trial.readers():
            for number, steps in enumerate(plan[: kills - start], 1):
                trial.kill(arguments(), steps)
                if number % 2 == 0 or start + number == kills:
                    trial.recover(next_run)
    assert trial.tally["kills"] == kills


@pytest.mark.parametrize("other", [None, "other"], ids=["new rows", "another table"])
def test_a_killed_predict_is_never_seen_in_part(trial, db, other):
    arguments = ["predict", "sales", "--db", db.url, "--spool", ".", *(["--from", other] if other else [])]

    def add_rows():
        append(db, "sales", sales(NEW_ROWS, seed=2, first_id=db.value("SELECT MAX(id) FROM sales") + 1))

    db.put("other", sales(ROWS, seed=3), key="id")
    pipeline.run("sales", db=db.url)
    pipeline.predict("sales", other, db=db.url)
    trial.views_exist, trial.has_other = True, bool(other)
    add_rows()
    steps = trial.count_steps(arguments)
    with trial.readers():
        for _ in range(max(1, KILLS // (10 if db.is_sqlite else 3))):
            add_rows()
            # The first half only reads.
            trial.kill(arguments, range(steps // 2, steps))
            add_rows()
            trial.recover(lambda: pipeline.predict("sales", other, db=db.url, spool="."))
    if not other:
        assert db.rows("SELECT id FROM sales_predictions ORDER BY id") == db.rows(
            "SELECT id FROM sales ORDER BY id"
        )
