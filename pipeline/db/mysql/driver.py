"""Opens PyMySQL connections with the session settings that the rest of the package relies on."""

import socket
import ssl
from contextlib import suppress
from functools import cache
from typing import Any

import pymysql
from pymysql.constants import CLIENT, CR

from pipeline.db.mysql.address import MysqlAddress
from pipeline.errors import InputError

_NO_ROW_LIMIT = "sql_select_limit = 18446744073709551615"

# The source keeps the server's sql_mode, so that a user's SQL means what it means in their own client.
READ_SESSION = (
    "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
    f"SET SESSION lock_wait_timeout = 60, net_write_timeout = 600, wait_timeout = 28800, {_NO_ROW_LIMIT}",
)
# Strict, so that nothing is cut short silently, yet able to store any date that a source holds.
# While a statement waits for a table, new readers queue behind it: so it waits one second, then retries.
_WRITE_SESSION = (
    "SET SESSION sql_mode = 'STRICT_ALL_TABLES,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION', "
    "lock_wait_timeout = 1, innodb_lock_wait_timeout = 5, wait_timeout = 28800, sql_safe_updates = 0, "
    f"{_NO_ROW_LIMIT}",
)


class MysqlConnection(pymysql.Connection):
    _sock: socket.socket | None
    _read_timeout: float | None
    _result: Any

    @property
    def encrypted(self) -> bool:
        return isinstance(self._sock, ssl.SSLSocket)

    def limit_silence(self, seconds: float | None) -> None:
        self._read_timeout = seconds

    def interrupt(self) -> None:
        """Wake whichever thread waits on this connection, and leave it unusable."""
        if sock := self._sock:
            with suppress(OSError):
                socket.socket.shutdown(sock, socket.SHUT_RDWR)

    def _force_close(self) -> None:
        # A streaming cursor would later try to read its remaining rows, and print a traceback.
        if self._result:
            self._result.unbuffered_active = False
        super()._force_close()  # type: ignore[misc]


def connect(address: MysqlAddress, read_only: bool, silence: float | None) -> MysqlConnection:
    """`silence` is how many seconds the server may take to answer a statement."""

    def attempt(**tls: Any) -> MysqlConnection:
        return MysqlConnection(
            user=address.user,
            password=address.password.encode(),
            host=address.host,
            port=address.port,
            database=address.database,
            unix_socket=address.unix_socket,
            charset="utf8mb4",
            connect_timeout=silence or address.connect_timeout,
            read_timeout=silence or address.connect_timeout,
            client_flag=CLIENT.FOUND_ROWS,
            **tls,
        )

    try:
        connection = (
            attempt(ssl_disabled=True) if address.ssl_mode == "disabled" else attempt(ssl=_tls(address))
        )
    except pymysql.OperationalError as error:
        if address.ssl_mode != "preferred" or error.args[0] != CR.CR_SSL_CONNECTION_ERROR:
            raise
        connection = attempt(ssl_disabled=True)
    for statement in READ_SESSION if read_only else _WRITE_SESSION:
        connection.query(statement)
    connection.limit_silence(silence)
    return connection


@cache
def _tls(address: MysqlAddress) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = address.ssl_mode == "verify_identity"
    try:
        if not address.ssl_mode.startswith("verify"):
            context.verify_mode = ssl.CERT_NONE
        elif address.ssl_ca:
            context.load_verify_locations(address.ssl_ca)
        else:
            context.load_default_certs()
        if address.ssl_cert:
            context.load_cert_chain(address.ssl_cert, address.ssl_key, password="")
    except ssl.SSLError as error:
        raise InputError(f"a certificate or key in the database URL is not usable PEM: {error}") from None
    return context
