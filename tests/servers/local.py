"""A private server on loopback, which can be killed and started again."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import weakref
from pathlib import Path
from typing import Self

import pymysql

from tests.servers import programs
from tests.servers.server import Server, ServerError, chosen_version

_PATIENCE_SECONDS = 180
# Its input ends when this process does, even by SIGKILL, so no server is ever left behind.
_GUARD = 'read -r _; kill -9 "$1"; sleep 1; rm -rf "$2"'


class LocalServer(Server):
    """Stock settings, but for `options` ("--gtid-mode=ON"), which may be changed between starts.

    As a context manager it starts, and at the end stops and deletes its data.
    """

    def __init__(self, *options: str, version: str | None = None) -> None:
        self.options = list(options)
        version = version or chosen_version()
        self._mariadb = version == "mariadb"
        self._program = programs.mariadb("mariadbd") if self._mariadb else programs.mysqld(version)
        self._folder = Path(tempfile.mkdtemp(prefix="pipeline-mysql-"))
        self._delete = weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        self.datadir = self._folder / "data"
        self.socket = self._folder / "socket"
        self.log = self._folder / "log"
        self._process: subprocess.Popen | None = None
        self._initialise()
        # Other users of the machine can reach the port, hence a password.
        super().__init__("127.0.0.1", _free_port(), "root", secrets.token_hex(12))

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.kill()
        self._delete()

    def start(self) -> Self:
        """Return once it answers. After `kill` or `stop`, it has the same port and data as before."""
        if self._process:
            return self
        account = self._folder / "account.sql"
        account.write_text(f"ALTER USER root@localhost IDENTIFIED BY '{self.password}';\n")
        network = ["--bind-address=127.0.0.1", f"--port={self.port}", f"--socket={self.socket}"]
        if not self._mariadb:
            network.append("--mysqlx=OFF")
        self._process = self._launch(self._program, *network, f"--init-file={account}", *self.options)
        self._guard = subprocess.Popen(
            ["sh", "-c", _GUARD, "guard", str(self._process.pid), self._folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            if self._answers():
                return self
            time.sleep(0.05)
        self.kill()
        raise self._failure("start")

    def stop(self) -> None:
        """A clean shutdown."""
        self._end(signal.SIGTERM)

    def kill(self) -> None:
        """A crash."""
        self._end(signal.SIGKILL)

    def restart(self) -> None:
        self.stop()
        self.start()

    def _end(self, how: signal.Signals) -> None:
        if self._process:
            self._process.send_signal(how)
            self._process.wait(_PATIENCE_SECONDS)
            self._guard.kill()
            self._guard.communicate()
            self._process = None

    def _answers(self) -> bool:
        # The socket counts as secure transport, so this works under any TLS option.
        try:
            pymysql.connect(
                unix_socket=str(self.socket), user=self.user, password=self.password, ssl_disabled=True
            ).close()
        except pymysql.Error:
            return False
        return True

    def _initialise(self) -> None:
        if self._mariadb:
            command = [programs.mariadb("mariadb-install-db"), "--skip-test-db", "--force"]
        else:
            # MySQL refuses to start with another value of this option than its data were made with.
            fixed = [option for option in self.options if option.startswith("--lower")]
            command = [self._program, "--initialize-insecure", "--innodb-flush-method=nosync", *fixed]
        if self._launch(*command).wait():
            raise self._failure("initialise")

    def _launch(self, program: str, *arguments: str) -> subprocess.Popen:
        # Servers share temporary file names, and refuse to run as root unless told to.
        own = [f"--datadir={self.datadir}", f"--tmpdir={self._folder}"]
        if os.geteuid() == 0:
            own.append("--user=root")
        with self.log.open("ab") as log:
            return subprocess.Popen(
                [program, "--no-defaults", *own, *arguments], stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def _failure(self, step: str) -> ServerError:
        return ServerError(f"{self._program} did not {step}:\n{self.log.read_text(errors='replace')[-3000:]}")


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
