"""Standard output or error on a full disk, or closed."""

import subprocess
import sys

import pytest

from tests.sales import sales


def command(redirection, *arguments):
    script = f'exec "$@" {redirection}'
    program = [sys.executable, "-m", "pipeline", *arguments]
    return subprocess.run(["sh", "-c", script, "sh", *program], capture_output=True, text=True)


@pytest.mark.parametrize(
    "redirection", [">/dev/full", "2>/dev/full", "--json >/dev/full 2>&1", "<&- >&- 2>&-"]
)
def test_a_run_has_its_own_status(sqlite, redirection):
    sqlite.put("sales", sales(), "id")
    done = command(redirection, "run", "--db", sqlite.url, "--table", "sales")
    assert done.returncode == 0, done.stderr
    assert sqlite.value("SELECT COUNT(*) FROM sales_predictions") == 60


@pytest.mark.parametrize("arguments", [("run", "--table", "nosuch"), ("run", "--nosuch")])
def test_a_mistake_has_its_own_status(sqlite, arguments):
    assert command(">/dev/full 2>&1", *arguments, "--db", sqlite.url).returncode == 2


def test_a_command_that_only_prints_fails_if_it_cannot(sqlite):
    done = command(">/dev/full", "runs", "--json", "--db", sqlite.url)
    assert done.returncode == 1
    assert done.stderr == "error: cannot write to standard output: No space left on device.\n"
