"""Literals for callers that do not yet go through `Backend`."""

from pipeline.db.mysql import literals as mysql
from pipeline.db.sqlite import literals as sqlite_literals


def literal(text: str, sqlite: bool) -> str:
    return sqlite_literals.literal(text) if sqlite else mysql.literal(text)
