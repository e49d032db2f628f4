"""Real databases, the command line, and the rules that every test runs under."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
from hypothesis import HealthCheck, settings

from tests.databases import Database, MysqlDatabase, SqliteDatabase
from tests.servers import LocalServer, Server, chosen_server

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"

settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=50,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("quick")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "mysql: needs a server; given to every test that has such a fixture")


# First, so that `-m mysql` sees the marker.
@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        if {"server", "local_server"} & set(getattr(item, "fixturenames", ())):
            item.add_marker("mysql")
        if item.get_closest_marker("reference") and not SHARED.is_dir():
            item.add_marker(pytest.mark.skip(reason=f"the reference data sets are not in {SHARED}"))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _without_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _without_skip_in_ci((yield))


def _without_skip_in_ci(report: Any) -> Any:
    if report.skipped and os.environ.get("CI") == "true" and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"Under CI=true a skip is a failure. {report.longrepr[2]}"
    return report


@pytest.fixture(autouse=True)
def _isolated(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """No test may find the developer's own database or pipeline.toml."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PIPELINE_DATABASE_URL", raising=False)


@pytest.fixture(scope="session")
def shared() -> Path:
    """The reference data sets. Mark the test `reference`."""
    return SHARED


@pytest.fixture(scope="session")
def server() -> Iterator[Server]:
    """Shared by the tests of one worker; by those of all workers where it is given as a URL."""
    with chosen_server() as running:
        yield running


@pytest.fixture
def local_server() -> Iterator[Callable[..., LocalServer]]:
    """`local_server(*options)` starts a server that this test may kill or reconfigure."""
    with ExitStack() as stack:
        yield lambda *options: stack.enter_context(LocalServer(*options))


@pytest.fixture
def mysql(server: Server) -> Iterator[MysqlDatabase]:
    database = MysqlDatabase(server)
    yield database
    database.drop()


@pytest.fixture
def sqlite(tmp_path_factory: pytest.TempPathFactory) -> SqliteDatabase:
    return SqliteDatabase(tmp_path_factory.mktemp("sqlite") / "test.db")


@pytest.fixture(params=["sqlite", pytest.param("mysql", marks=pytest.mark.mysql)])
def db(request: pytest.FixtureRequest) -> Database:
    return request.getfixturevalue(request.param)


@dataclass(frozen=True)
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self) -> Any:
        assert self.out, f"no output; exit status {self.status}: {self.err}"
        return json.loads(self.out)


@pytest.fixture
def cli(capfd: pytest.CaptureFixture[str]) -> Callable[..., Outcome]:
    """Runs the command in this process. Output is caught by descriptor, so a library's noise shows too."""
    from pipeline.cli import main

    def invoke(*arguments: object) -> Outcome:
        capfd.readouterr()
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code or 0
        return Outcome(status, *capfd.readouterr())

    return invoke
