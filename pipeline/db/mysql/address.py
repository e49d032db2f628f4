"""A MySQL URL, parsed once, so that every connection to it is made with the same care."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from pipeline.errors import InputError, did_you_mean

_EXAMPLE = "Write mysql://USER:PASSWORD@HOST:3306/DATABASE."
_TLS_MODES = ("disabled", "preferred", "required", "verify_ca", "verify_identity")
_FILES = ("password_file", "ssl_ca", "ssl_cert", "ssl_key")
# PyMySQL's and SQLAlchemy's own switches, strictest first, and the mode that each asks for.
_TLS_SWITCHES = {
    "ssl_verify_identity": "verify_identity",
    "ssl_check_hostname": "verify_identity",
    "ssl_verify_cert": "verify_ca",
    "ssl_disabled": "disabled",
}
_OPTIONS = (*_FILES, *_TLS_SWITCHES, "ssl_mode", "unix_socket", "connect_timeout", "charset")


@dataclass(frozen=True, kw_only=True)
class MysqlAddress:
    user: str
    password: str = field(repr=False)
    host: str
    port: int
    database: str
    unix_socket: str | None
    ssl_mode: str
    ssl_ca: str | None
    ssl_cert: str | None
    ssl_key: str | None
    connect_timeout: float

    def __str__(self) -> str:
        return f"{self.unix_socket or f'{self.host}:{self.port}'}/{self.database}"

    def connectorx_url(self, encrypted: bool) -> str:
        """`encrypted` says what `preferred` came to on PyMySQL's connection."""
        # Left alone, connectorx moves from loopback to the socket, and so perhaps to another account.
        options = {"prefer_socket": "false", "tcp_keepalive_time_ms": "60000"}
        if self.unix_socket:
            options["socket"] = self.unix_socket
        elif encrypted:
            options["ssl-mode"] = "required" if self.ssl_mode == "preferred" else self.ssl_mode
            if self.ssl_ca:
                options["ssl-ca"] = self.ssl_ca
        user, password, database = (
            quote(part, safe="") for part in (self.user, self.password, self.database)
        )
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"mysql://{user}:{password}@{host}:{self.port}/{database}?{urlencode(options)}"


def parse(rest: str) -> MysqlAddress:
    """`rest` follows the scheme. No message repeats it: in a malformed URL, any part may be the password."""
    # The last @ ends the password, so one that holds @, / or # needs no escaping.
    account, _, location = rest.rpartition("@")
    user, _, password = account.partition(":")
    try:
        parts = urlsplit(f"//{location}")
        host, port = parts.hostname or "localhost", parts.port or 3306
    except ValueError:
        raise InputError(f"the database URL has no valid host and port. {_EXAMPLE}") from None
    if not user or not parts.path.strip("/"):
        raise InputError(f"the database URL names no {'database' if user else 'user'}. {_EXAMPLE}")
    options = _options(parts.query)
    if "password_file" in options:
        password = _password_in(Path(options["password_file"]))
    else:
        password = unquote(password)
    timeout = options.get("connect_timeout", "5")
    if not timeout.isdecimal() or not 0 < int(timeout) <= 3600:
        raise InputError("connect_timeout in the database URL takes whole seconds, from 1 to 3600.")
    return MysqlAddress(
        user=unquote(user),
        password=password,
        host=host,
        port=port,
        database=unquote(parts.path.strip("/")),
        unix_socket=options.get("unix_socket"),
        ssl_mode=_tls_mode(options),
        ssl_ca=options.get("ssl_ca"),
        ssl_cert=options.get("ssl_cert"),
        ssl_key=options.get("ssl_key"),
        connect_timeout=int(timeout),
    )


def _password_in(file: Path) -> str:
    try:
        return file.read_bytes().decode("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        raise InputError("password_file in the database URL names a file that is not UTF-8 text.") from None


def _options(query: str) -> dict[str, str]:
    # The values are paths, in which a plus is no space.
    pairs = parse_qsl(query.replace("+", "%2B"), keep_blank_values=True)
    options = {key.replace("-", "_"): value for key, value in pairs}
    for key, value in options.items():
        if key not in _OPTIONS:
            raise InputError(f'the database URL has an unknown option "{key}".{did_you_mean(key, _OPTIONS)}')
        if key in _FILES and not (os.path.isfile(value) and os.access(value, os.R_OK)):
            raise InputError(f"{key} in the database URL names no readable file.")
    return options


def _tls_mode(options: dict[str, str]) -> str:
    switched = [mode for key, mode in _TLS_SWITCHES.items() if _is_on(options, key)]
    if "ssl_ca" in options:
        implied = "verify_ca"
    elif "ssl_cert" in options:
        implied = "required"
    else:
        implied = "disabled" if "unix_socket" in options else "preferred"
    mode = options.get("ssl_mode", switched[0] if switched else implied).lower().replace("-", "_")
    if mode not in _TLS_MODES:
        raise InputError(f"ssl_mode in the database URL is one of {', '.join(_TLS_MODES)}.")
    if mode == "verify_ca" and "ssl_ca" not in options:
        raise InputError("checking the server's certificate needs ssl_ca=FILE in the database URL.")
    # A CA that was named is always checked.
    return "verify_ca" if "ssl_ca" in options and mode in ("preferred", "required") else mode


def _is_on(options: dict[str, str], key: str) -> bool:
    return options.get(key, "false").lower() not in ("false", "0", "no", "off")
