"""What MySQL's errors mean to a user and to a scheduler. Numbers decide, since messages are translated."""

import re

from pipeline.db import failures
from pipeline.errors import InputError, PipelineError, TryAgain

_SERVER_LOST = 2013
_DUPLICATE = 1062
_CLIENT_ERRORS = range(2000, 3000)

_BUSY = {1020, 1205, 1213, 1412, 3572}
_NO_FREE_CONNECTION = {1040, 1135, 1203, 1226}
# A cluster's node that is not ready; offline_mode.
_NOT_SERVING = {1047, 3032}
_KILLED = {1053, 1152, 1317, 1927, 3169, 4031}
_NETWORK = {0, 1158, 1159, 1160, 1161, 2002, 2003, 2006, 2013, 2055}
_SERVER_FAULT = {3, 1021, 1030, 1037, 1038, 1041, 1114, 1180, 1197, 1290, 1598, 1836}
_STATEMENT_FAULTS = {
    # After the login, "access denied" is how an ordinary account hears that a view's maker was dropped.
    1045: failures.OrphanedView,
    1118: failures.TooWide,
    1273: failures.UnknownCollation,
    1356: failures.BrokenView,
    1446: failures.OrphanedView,
    1449: failures.OrphanedView,
}
# The server's setting that each of these errors comes from.
_LIMITS = {
    1104: "max_join_size",
    1153: "max_allowed_packet",
    1301: "max_allowed_packet",
    1665: "binlog_format",
    1969: "max_statement_time",
    3024: "max_execution_time",
}


def parts(error: Exception) -> tuple[int, str]:
    """The number and the message of one of PyMySQL's errors."""
    return error.args[0] if len(error.args) > 1 else _SERVER_LOST, str(error.args[-1])


def failure(code: int, message: str, place: object) -> PipelineError:
    if code in _BUSY:
        return failures.Busy(f"{place}: another session holds a lock that this run needs ({message}).")
    if code in _NO_FREE_CONNECTION:
        return failures.NoFreeConnection(f"{place} takes no more for now ({message}).")
    if code in _NOT_SERVING:
        return TryAgain(f"{place} is not serving for now ({message}).")
    if code in _KILLED | _NETWORK:
        return TryAgain(f"{place} is unreachable or went away ({message or 'connection closed'}).")
    if code in _LIMITS:
        return PipelineError(f"{place}: the server's {_LIMITS[code]} must be changed ({message}).")
    if code == _DUPLICATE:
        # The first quotes hold the value, and the last the index's name.
        quoted = re.search(r"('.*')[^']+'[^']*'[^']*$", message, re.DOTALL)
        return failures.Duplicate(message, value=quoted[1] if quoted else message)
    if code in _SERVER_FAULT or code in _CLIENT_ERRORS:
        return PipelineError(f"{place}: {message}")
    return _STATEMENT_FAULTS.get(code, failures.BadStatement)(f"{place}: {message}")


def login_failure(code: int, message: str, place: object) -> PipelineError:
    # OpenSSL's words, which no server translates.
    if "CERTIFICATE_VERIFY_FAILED" in message:
        return InputError(f"{place}: the server's TLS certificate was refused ({message}).")
    error = failure(code, message, place)
    return error if isinstance(error, TryAgain) else InputError(f"{place} refused the connection: {message}")
