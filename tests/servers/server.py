"""An administrator's access to a running server, wherever it runs."""

import os
import subprocess
from contextlib import closing
from functools import cached_property
from urllib.parse import parse_qsl, quote, unquote, urlsplit

import pymysql

IMAGES = {"8.0": "mysql:8.0", "8.4": "mysql:8.4", "9": "mysql:9", "mariadb": "mariadb:10.11"}


class ServerError(Exception):
    """The server that was asked for cannot be had."""


def chosen_version() -> str:
    version = os.environ.get("PIPELINE_TEST_VERSION") or "8.4"
    if version not in IMAGES:
        raise ServerError(f'PIPELINE_TEST_VERSION is one of {", ".join(IMAGES)}, not "{version}".')
    return version


class Server:
    def __init__(self, host: str, port: int, user: str, password: str, query: str = "") -> None:
        self.host, self.port, self.user, self.password = host, port, user, password
        self._query = query

    @staticmethod
    def at(url: str) -> "Server":
        parts = urlsplit(url)
        user, password = unquote(parts.username or "root"), unquote(parts.password or "")
        return Server(parts.hostname or "localhost", parts.port or 3306, user, password, parts.query)

    def url(self, database: str = "", user: str | None = None, password: str = "") -> str:
        """As the administrator, unless `user` names another account."""
        if user is None:
            user, password = self.user, self.password
        account = quote(user, safe="") + (f":{quote(password, safe='')}" if password else "")
        host = f"[{self.host}]" if ":" in self.host else self.host
        query = f"?{self._query}" if self._query else ""
        return f"mysql://{account}@{host}:{self.port}/{quote(database, safe='')}{query}"

    def connect(self, database: str | None = None) -> pymysql.Connection:
        """A new connection, in autocommit mode."""
        options = dict(parse_qsl(self._query))
        if "ssl_ca" in options:
            tls = {"ssl_ca": options["ssl_ca"], "ssl_verify_cert": True}
        else:
            # A handshake costs more than most test queries.
            tls = {"ssl_disabled": self.host in ("127.0.0.1", "::1", "localhost")}
        return pymysql.connect(
            host=self.host,
            port=self.port,
            user=self.user,
            password=self.password.encode(),
            database=database,
            unix_socket=options.get("unix_socket"),
            charset="utf8mb4",
            autocommit=True,
            **tls,
        )

    def execute(self, *statements: str) -> list[tuple]:
        """The rows of the last statement."""
        with closing(self.connect()) as connection, connection.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)
            return list(cursor.fetchall())

    def client(self, program: str, *arguments: str, script: bytes = b"") -> bytes:
        """What `mysql` or `mysqldump` prints, run as the administrator with `script` as its input."""
        from tests.servers import programs

        path = programs.client(program, "mariadb" if self.is_mariadb else chosen_version())
        login = [f"--host={self.host}", f"--port={self.port}", f"--user={self.user}", "--protocol=tcp"]
        if program == "mysql":
            # Some builds of the client ask for another collation than the server's default for utf8mb4.
            login.append("--init-command=SET NAMES utf8mb4")
        elif not self.is_mariadb:
            # MySQL 9 has GTIDs on, and a dump that names them cannot be restored to the same server.
            login.append("--set-gtid-purged=OFF")
        done = subprocess.run(
            [path, "--no-defaults", *login, "--default-character-set=utf8mb4", *arguments],
            input=script,
            env={**os.environ, "MYSQL_PWD": self.password},
            capture_output=True,
        )
        if done.returncode:
            raise ServerError(f"{program} failed: {done.stderr.decode(errors='replace')}")
        return done.stdout

    @cached_property
    def version(self) -> str:
        return self.execute("SELECT VERSION()")[0][0]

    @property
    def is_mariadb(self) -> bool:
        return "MariaDB" in self.version
