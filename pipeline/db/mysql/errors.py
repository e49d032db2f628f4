"""What MySQL's errors mean to a user and to a scheduler. Numbers decide, since messages are translated."""

import re

from pipeline.db.failures import BadStatement, BrokenView, Busy, Duplicate, TooWide, UnknownCollation
from pipeline.errors import InputError, PipelineError, TryAgain

_BUSY = {1020, 1205, 1213, 1412, 3572}
_NO_ROOM = {1040, 1135, 1203, 1226}
_KILLED = {1053, 1152, 1317, 1927, 3169, 4031}
_NETWORK = {0, 1158, 1159, 1160, 1161, 2002, 2003, 2006, 2013, 2055}
_REFUSED = {1044, 1045, 1049, 1130, 1698, 2026, 2059, 3118, 3159}
_SERVER_FAULT = {3, 1021, 1030, 1037, 1038, 1041, 1114, 1180, 1197, 1290, 1598}
_STATEMENT_FAULTS = {
    1118: TooWide,
    1273: UnknownCollation,
    1356: BrokenView,
    1446: BrokenView,
    1449: BrokenView,
}


def failure(code: int, message: str, place: object) -> PipelineError:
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
        # The first quotes hold the value, and the last the index's name.
        quoted = re.search(r"('.*')[^']+'[^']*'[^']*$", message, re.DOTALL)
        return Duplicate(message, value=quoted[1] if quoted else message)
    if code in _SERVER_FAULT or 2000 <= code < 3000:
        return PipelineError(f"{place}: {message}")
    return _STATEMENT_FAULTS.get(code, BadStatement)(f"{place}: {message}")


def refused_certificate(place: object, reason: str) -> PipelineError:
    return InputError(f"{place}: the server's TLS certificate was refused ({reason}).")
