"""Finds servers and clients: MySQL from conda-forge, in the user's cache; MariaDB from the system."""

import asyncio
import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.servers.server import ServerError


def mysqld(version: str) -> str:
    return str(_installed("mysql-server", version, f"mysql-{version}") / "mysqld")


def client(program: str, version: str) -> str:
    """`mysql` or `mysqldump`, of the same make and version as the server."""
    if version == "mariadb":
        return mariadb({"mysql": "mariadb", "mysqldump": "mariadb-dump"}[program])
    return str(_installed("mysql-client", version, f"mysql-client-{version}") / program)


def _installed(package: str, version: str, folder: str) -> Path:
    """The folder of the package's programs."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pipeline-tests"
    cache.mkdir(parents=True, exist_ok=True)
    prefix = cache / folder
    complete = prefix / ".complete"
    # Parallel test workers all arrive here at once.
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            shutil.rmtree(prefix, ignore_errors=True)
            # In a process of its own, so that rattler's threads do not outlive the installation.
            command = [sys.executable, "-m", __name__, f"{package} {version}.*", str(prefix)]
            done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
            if not complete.exists():
                raise ServerError(
                    f"could not install {package} {version} from conda-forge. In place of a server, set "
                    f"PIPELINE_TEST_SERVER to container or to a URL.\n{done.stderr[-2000:]}"
                )
    return prefix / "bin"


def mariadb(program: str) -> str:
    # Debian keeps the server in /usr/sbin, which is on root's PATH only.
    found = shutil.which(program) or shutil.which(program, path="/usr/sbin")
    if not found:
        raise ServerError(
            f"PIPELINE_TEST_VERSION=mariadb needs {program} on PATH. On Debian: "
            "apt-get install mariadb-server-core mariadb-client"
        )
    return found


async def _install(package: str, prefix: Path) -> None:
    from rattler import VirtualPackage, install, solve

    records = await solve(["conda-forge"], [package], virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=False)
    (prefix / ".complete").touch()


if __name__ == "__main__":
    asyncio.run(_install(sys.argv[1], Path(sys.argv[2])))
