"""SQLite's column types and unique keys. Where a declared type says nothing, the values decide."""

import re
from collections.abc import Sequence

from sqlalchemy import Connection

from pipeline.dataset.columns import Column, Kind, Storage
from pipeline.db.database import quote

_DECLARED: dict[str, Kind] = {
    "INT|BOOL": "integer",
    "CHAR|CLOB|TEXT": "text",
    "REAL|FLOA|DOUB|DEC|NUMERIC": "number",
    "DATE|TIMESTAMP": "date",
}
# In a column of mixed values, the first of these that occurs. So a word among numbers is reported.
_STORED: dict[str, Kind] = {"blob": "binary", "real": "number", "integer": "integer", "text": "text"}
_KINDS: dict[Kind, tuple[Storage, str, str]] = {
    "integer": ("int", "BIGINT", "{}"),
    "number": ("float", "DOUBLE", "{}"),
    "text": ("text", "VARCHAR", "CAST({} AS TEXT)"),
    "date": ("text", "VARCHAR", "CAST({} AS TEXT)"),
    "binary": ("text", "VARBINARY", "CASE WHEN {0} IS NOT NULL THEN hex({0}) END"),
}


def unique_keys(connection: Connection, table: str) -> list[tuple[str, ...]]:
    """The primary key, then the unique indexes without NULLs."""
    columns = connection.exec_driver_sql(f"PRAGMA table_xinfo({quote(table)})").all()
    required = {column.name for column in columns if column.notnull}
    keys = [tuple(column.name for column in sorted(columns, key=lambda column: column.pk) if column.pk)]
    for index in reversed(connection.exec_driver_sql(f"PRAGMA index_list({quote(table)})").all()):
        names = tuple(p.name for p in connection.exec_driver_sql(f"PRAGMA index_info({quote(index.name)})"))
        if index.unique and not index.partial and required.issuperset(names):
            keys.append(names)
    return [key for key in dict.fromkeys(keys) if key]


def describe(connection: Connection, relation: str, keys: Sequence[str]) -> list[tuple[Column, str]]:
    """Each column, and the cast that reads it."""
    # Python's driver does not tell a result's declared types, and a view does.
    connection.exec_driver_sql(f"CREATE TEMP VIEW pipeline_source AS SELECT * FROM {relation}")
    declared = connection.exec_driver_sql("PRAGMA temp.table_info(pipeline_source)").all()
    connection.exec_driver_sql("DROP VIEW temp.pipeline_source")
    kinds = {
        column.name: next(
            (k for words, k in _DECLARED.items() if re.search(words, column.type.upper())), None
        )
        for column in declared
    }
    if unknown := [name for name, kind in kinds.items() if not kind]:
        listing = ", ".join(f"group_concat(DISTINCT typeof(nullif({quote(name)}, '')))" for name in unknown)
        found = connection.exec_driver_sql(f"SELECT {listing} FROM {relation}").one()
        for name, stored in zip(unknown, found, strict=True):
            kinds[name] = next((kind for word, kind in _STORED.items() if word in (stored or "")), None)
    return [_described(name, kind or "number") for name, kind in kinds.items()]


def _described(name: str, kind: Kind) -> tuple[Column, str]:
    storage, sql_type, cast = _KINDS[kind]
    return Column(name, kind, storage, sql_type), cast
