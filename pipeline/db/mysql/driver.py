"""Opens PyMySQL connections with the session settings that the rest of the package relies on."""

import re
import socket
import ssl
from contextlib import suppress
from functools import cache
from typing import Any

import pymysql
from pymysql.constants import CLIENT, CR, ER

from pipeline.db.mysql import errors
from pipeline.db.mysql.address import MysqlAddress
from pipeline.errors import InputError

# Rows are sent through JSON_TABLE, and TIMESTAMP columns need explicit_defaults_for_timestamp in a session.
_OLDEST_MYSQL = (8, 0, 11)
_OLDEST_MARIADB = (10, 6, 9)

# Limits that are meant for people's queries would end a whole table's read, or silently cut it short.
# Each kind of server takes the other's setting for a comment.
_NO_LIMITS = (
    "sql_select_limit = 18446744073709551615, sql_big_selects = 1, wait_timeout = 28800 "
    "/*!50708 , max_execution_time = 0 */ /*M! , max_statement_time = 0 */"
)

# The source keeps the server's sql_mode and time zone, so that a user's SQL means what it means in their
# own client.
READ_SESSION = (
    "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
    f"SET SESSION lock_wait_timeout = 60, net_write_timeout = 600, {_NO_LIMITS}",
)
_WRITE_SESSION = (
    # Under binlog_format=STATEMENT, InnoDB takes no writes at a lower level.
    "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ",
    # Strict, so that nothing is cut short silently, yet able to store any date that a source holds.
    "SET SESSION sql_mode = 'STRICT_ALL_TABLES,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION', "
    # In UTC every instant has a spelling of its own. A TIMESTAMP column must not update itself.
    "@server_zone = @@time_zone, time_zone = '+00:00', explicit_defaults_for_timestamp = 1, "
    # While a statement waits for a table, new readers queue behind it: so it waits one second, then retries.
    f"lock_wait_timeout = 1, innodb_lock_wait_timeout = 5, sql_safe_updates = 0, {_NO_LIMITS}",
)
BACK_TO_SERVER_ZONE = "SET SESSION time_zone = @server_zone"


class MysqlConnection(pymysql.Connection):
    _sock: socket.socket | None
    _read_timeout: float | None
    _result: Any
    # The server's max_allowed_packet, once it is known.
    longest_statement: int | None = None

    def query(self, sql: str | bytes, unbuffered: bool = False) -> int:
        """The server would answer a statement that is too long by hanging up, which passes for an outage."""
        encoded = sql.encode("utf-8", "surrogateescape") if isinstance(sql, str) else sql
        if self.longest_statement and len(encoded) + 1 >= self.longest_statement:
            raise pymysql.OperationalError(
                ER.NET_PACKET_TOO_LARGE,
                f"a statement has {len(encoded):,} bytes, and the limit is {self.longest_statement:,}",
            )
        return super().query(encoded, unbuffered)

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
    try:
        connection = _log_in(address, silence)
    except pymysql.Error as error:
        raise errors.login_failure(*errors.parts(error), address) from None
    try:
        with connection.cursor() as cursor:
            # The version in the handshake may be a proxy's.
            cursor.execute("SELECT VERSION(), @@max_allowed_packet")
            [(version, connection.longest_statement)] = cursor.fetchall()
        if not read_only:
            check_version(version, address)
        for statement in READ_SESSION if read_only else _WRITE_SESSION:
            connection.query(statement)
    except BaseException:
        connection._force_close()
        raise
    connection.limit_silence(silence)
    return connection


def check_version(version: str, place: object) -> None:
    """Refuse a server that is too old to be written to. `version` is what VERSION() gives."""
    oldest = _OLDEST_MARIADB if "MariaDB" in version else _OLDEST_MYSQL
    if tuple(map(int, re.findall(r"\d+", version)[:3])) < oldest:
        raise InputError(
            f"{place} has version {version}, and the pipeline writes only to MySQL 8.0 or later, "
            "or MariaDB 10.6.9 or later. A run can read from it, with --results-db elsewhere."
        )


def _log_in(address: MysqlAddress, silence: float | None) -> MysqlConnection:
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

    if address.ssl_mode == "disabled":
        return attempt(ssl_disabled=True)
    try:
        return attempt(ssl=_tls(address))
    except pymysql.OperationalError as error:
        if address.ssl_mode != "preferred" or error.args[0] != CR.CR_SSL_CONNECTION_ERROR:
            raise
        return attempt(ssl_disabled=True)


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
