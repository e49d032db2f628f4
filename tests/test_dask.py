"""`--scheduler`, on a real scheduler with two worker processes on loopback."""

import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

import distributed
import numpy as np
import pandas as pd
import pytest

import pipeline
from pipeline.dataset import executor
from pipeline.results.rows import writer
from tests.faults.checks import (
    HANG_SECONDS,
    WRITE,
    assert_failed,
    assert_tidy,
    during,
    run_arguments,
    until,
    whole_run,
)
from tests.sales import sales, statuses
from tests.servers.proxy import Proxy

ROWS = 3000


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


@contextmanager
def running_cluster(folder):
    address = free_address()
    with ExitStack() as stack:

        def start(*arguments):
            command = [
                sys.executable,
                "-m",
                "dask",
                *arguments,
                "--no-dashboard",
                "--dashboard-address=127.0.0.1:0",
            ]
            log = stack.enter_context((folder / "log").open("ab"))
            process = stack.enter_context(subprocess.Popen(command, cwd=folder, stdout=log, stderr=log))
            stack.callback(process.kill)
            return process

        scheduler = start("scheduler", "--host", address)
        workers = []

        def staff(count):
            """Start workers until `count` are alive, and return those."""
            workers[:] = [worker for worker in workers if worker.poll() is None]
            options = ("--host=127.0.0.1", "--no-nanny", "--nthreads=1", "--local-directory=.")
            workers.extend([start("worker", address, *options) for _ in range(count - len(workers))])
            with distributed.Client(address, timeout=HANG_SECONDS, set_as_default=False) as client:
                until(lambda: len(client.nthreads()) == count)
            return workers

        yield SimpleNamespace(address=address, scheduler=scheduler, staff=staff)


@pytest.fixture(scope="module")
def _shared_cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("dask")) as running:
        yield running


@pytest.fixture
def cluster(_shared_cluster):
    _shared_cluster.staff(2)
    return _shared_cluster


@pytest.fixture(autouse=True)
def _small_batches(monkeypatch):
    monkeypatch.setattr(writer, "BATCH_ROWS", 200)


def daily_sales():
    frame = sales(ROWS)
    frame.loc[::97, "size"] = np.nan
    frame.loc[::89, "price"] = np.nan
    return frame.assign(
        id=frame["id"] ** 2 - 1000,
        shop=frame["id"] % 40,
        day=(pd.Timestamp("2020-01-01") + pd.to_timedelta(frame.index // 3, "D")).date,
    )


def assert_same_results(db, order):
    """Of the models `here` and `there`."""
    orders = {
        "coefficients": "segment, term",
        "metrics": "segment, split, method",
        "diagnostics": "segment, name",
    }
    for view, by in (orders | {"predictions": order}).items():
        here, there = (
            db.frame(f"SELECT * FROM {model}_{view} ORDER BY {by}").drop(columns="run_id")
            for model in ("here", "there")
        )
        # The built-in forecaster has diagnostics only from its second run on.
        assert len(here) or view == "diagnostics"
        if view == "coefficients":
            np.testing.assert_allclose(there["estimate"], here["estimate"], rtol=1e-12, atol=0)
            np.testing.assert_allclose(
                there["std_error"].astype(float), here["std_error"].astype(float), rtol=1e-12, atol=0
            )
        pd.testing.assert_frame_equal(here, there, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(
    ("options", "order"),
    [
        ({"formula": "price ~ poly(size, 2) * region"}, "id"),
        ({"formula": "price ~ size", "by": "region", "missing": "mean"}, "id"),
        ({"formula": "price ~ size + trend(day) + weekday(day)", "time": "day"}, "id"),
        ({"target": "price", "time": "day", "by": "region", "every": "week", "horizon": 4}, "region, day"),
        ({"formula": "log(price) ~ size + region", "std_errors": "cluster:shop", "holdout": 0.2}, "id"),
        ({"target": "price", "features": "size,region", "search": True}, "id"),
    ],
    ids=["plain", "by", "time", "every", "cluster errors", "search"],
)
def test_a_cluster_gives_the_local_results(sqlite, cluster, options, order):
    sqlite.put("sales", daily_sales(), key="id")
    pipeline.run("sales", db=sqlite.url, name="here", **options)
    pipeline.run("sales", db=sqlite.url, name="there", scheduler=cluster.address, spool=".", **options)
    assert_same_results(sqlite, order)
    assert_tidy(sqlite)


def test_a_cluster_reads_by_ranges_and_agrees_on_what_is_unchanged(sqlite, cluster):
    sqlite.put("sales", sales(ROWS), key="id")
    with during("profile", lambda: len(list(Path().glob("pipeline-*/*.arrow")))) as files:
        pipeline.run("sales", db=sqlite.url, formula="price ~ .", scheduler=cluster.address, spool=".")
    assert files[0] == 8
    whole_run(sqlite, ROWS)
    assert pipeline.run("sales", db=sqlite.url).status == "unchanged"


def test_an_error_on_a_worker_keeps_its_words(sqlite, cluster, cli):
    sqlite.put("sales", sales(), key="id")
    sqlite.execute("UPDATE sales SET size = 'large' WHERE id = 50")
    outcome = cli(*run_arguments(sqlite.url, "--scheduler", cluster.address))
    assert_failed(outcome, 2, "size is a column of numbers, and holds 'large'")


@pytest.mark.parametrize("committed", [False, True], ids=["inside a transaction", "after its commit"])
def test_a_worker_killed_mid_write_loses_and_repeats_no_row(mysql, cli, cluster, committed):
    mysql.put("sales", sales(ROWS), key="id")
    pipeline.run("sales", db=mysql.url, name="here")
    with Proxy(mysql.server) as proxy:
        victim, other = cluster.staff(2)

        def kill():
            victim.kill()
            victim.wait()
            other.send_signal(signal.SIGCONT)

        def arm():
            # From here on only the victim writes, so the statement that is held back is its own.
            other.send_signal(signal.SIGSTOP)
            return proxy.at(
                WRITE, lambda: proxy.at("COMMIT", kill, reply=0) if committed else kill(), reply=0
            )

        armed = proxy.at("CREATE TABLE[A-Z ]* pipeline_rows", arm)
        outcome = cli(
            *run_arguments(proxy.url(mysql.name), "--name", "there", "--scheduler", cluster.address)
        )
        armed.result(HANG_SECONDS).result(HANG_SECONDS)
        assert victim.poll() == -signal.SIGKILL
    assert outcome.status == 0, outcome.err
    assert_same_results(mysql, "id")
    assert_tidy(mysql)


def test_workers_of_another_version_are_refused(sqlite, cluster, cli, monkeypatch):
    sqlite.put("sales", sales(), key="id")
    monkeypatch.setattr(executor, "VERSION", "0.0.0")
    assert_failed(cli(*run_arguments(sqlite.url, "--scheduler", cluster.address)), 2, "not 0.0.0")


def test_a_wrong_address_is_refused(sqlite, cli):
    sqlite.put("sales", sales(), key="id")
    assert_failed(cli(*run_arguments(sqlite.url, "--scheduler", "what://ever")), 2, "no Dask address")


def test_a_cluster_without_workers_or_scheduler_is_tried_again_later(mysql, cli, tmp_path_factory):
    mysql.put("sales", sales(ROWS), key="id")
    with running_cluster(tmp_path_factory.mktemp("dask")) as own, Proxy(mysql.server) as proxy:
        arguments = run_arguments(proxy.url(mysql.name), "--scheduler", own.address, "--workers", 1)
        own.staff(0)
        assert_failed(cli(*arguments), 75, "no workers")
        own.staff(1)
        killed = proxy.at(WRITE, own.scheduler.kill, skip=1)
        assert_failed(cli(*arguments), 75, "went away")
        killed.result(HANG_SECONDS)
    assert statuses(mysql) == ["failed", "failed"]
    assert_tidy(mysql)
