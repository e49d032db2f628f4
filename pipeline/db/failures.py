"""What the drivers' errors mean to a user and to a scheduler."""

import sqlite3

from pipeline.errors import InputError, PipelineError, TryAgain


class Busy(TryAgain):
    """A lock wait or a deadlock: the transaction may be repeated."""


class Duplicate(InputError):
    """A key value that the table already holds."""


class BadStatement(InputError):
    """The database refused a statement for what it says: a syntax error, an unknown name, a missing grant."""


_BUSY = {1020, 1205, 1213, 1412, 3572}
_NO_ROOM = {1040, 1135, 1203, 1226}
_KILLED = {1053, 1152, 1317, 1927, 3169, 4031}
_NETWORK = {0, 1158, 1159, 1160, 1161, 2002, 2003, 2006, 2013, 2055}
_REFUSED = {1044, 1045, 1049, 1130, 1698, 2026, 2059, 3118, 3159}
_SERVER_FAULT = {3, 1021, 1030, 1037, 1038, 1041, 1114, 1180, 1197, 1290, 1598}


def from_mysql(code: int, message: str, place: object) -> PipelineError:
    if code in _BUSY:
        return Busy(f"{place}: another session holds a lock that this run needs ({message}).")
    if "CERTIFICATE_VERIFY_FAILED" in message:
        return refused_certificate(place, message)
    if code in _NO_ROOM:
        return TryAgain(f"{place} takes no more for now ({message}).")
    if code in _KILLED | _NETWORK:
        return TryAgain(f"{place} is unreachable or went away ({message or 'connection closed'}).")
    if code in _REFUSED:
        return InputError(f"{place} refused the connection: {message}")
    if code == 1062:
        return Duplicate(message)
    if code in _SERVER_FAULT or 2000 <= code < 3000:
        return PipelineError(f"{place}: {message}")
    return BadStatement(f"{place}: {message}")


def refused_certificate(place: object, reason: str) -> PipelineError:
    return InputError(f"{place}: the server's TLS certificate was refused ({reason}).")


def from_sqlite(error: sqlite3.Error, place: object) -> PipelineError:
    name = getattr(error, "sqlite_errorname", "SQLITE_ERROR")
    if name.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
        return Busy(f"{place}: another program is writing to the database.")
    if name in ("SQLITE_CONSTRAINT_PRIMARYKEY", "SQLITE_CONSTRAINT_UNIQUE"):
        return Duplicate(str(error))
    if name.startswith(("SQLITE_CANTOPEN", "SQLITE_NOTADB")):
        return InputError(f"{place}: {error}.")
    if name.startswith(("SQLITE_ERROR", "SQLITE_CONSTRAINT", "SQLITE_MISMATCH")):
        return BadStatement(f"{place}: {error}")
    return PipelineError(f"{place}: {error}")
