"""MySQL's column types and unique keys.

Types come from a result's own description, which a table, a view and a query all have.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pymysql.constants import FIELD_TYPE as TYPE
from pymysql.constants import FLAG
from sqlalchemy import Connection

from pipeline.dataset.columns import Column, Storage
from pipeline.dataset.dates import ISO
from pipeline.db.database import quote

_INTEGERS = {
    TYPE.TINY: "TINYINT",
    TYPE.SHORT: "SMALLINT",
    TYPE.INT24: "MEDIUMINT",
    TYPE.LONG: "INT",
    TYPE.LONGLONG: "BIGINT",
}
_STRINGS = {TYPE.VARCHAR, *range(TYPE.ENUM, TYPE.STRING + 1)}
_BINARY_CHARSET = 63
_AS_TEXT, _AS_DOUBLE = "CAST({} AS CHAR)", "{} + 0e0"


def unique_keys(connection: Connection, table: str) -> list[tuple[str, ...]]:
    """Those without NULLs, the primary key first."""
    indexes: dict[str, list[Any]] = {}
    for part in connection.exec_driver_sql(f"SHOW INDEX FROM {quote(table)}").mappings():
        if not int(part["Non_unique"]):
            indexes.setdefault(part["Key_name"], []).append(None if part["Null"] else part["Column_name"])
    ordered = sorted(indexes, key=lambda name: name != "PRIMARY")
    keys = [tuple(indexes[name]) for name in ordered if all(indexes[name])]
    # An invisible row number only stands in for a key that people know.
    visible = {field.name for field in _fields(connection, "*", quote(table))}
    return sorted(keys, key=lambda key: not visible.issuperset(key))


def describe(connection: Connection, relation: str, keys: Sequence[str]) -> list[tuple[Column, str]]:
    """Each column, and the cast that reads it. `keys` are included even if invisible."""
    fields = {f.name: f for f in _fields(connection, ", ".join(["*", *map(quote, keys)]), relation)}
    described = {name: _describe(field) for name, field in fields.items()}
    if text := [name for name, (column, _) in described.items() if column.kind == "text"]:
        outer = ", ".join(f"COLLATION(MAX({quote(name)}))" for name in text)
        inner = f"SELECT {', '.join(map(quote, text))} FROM {relation} LIMIT 0"
        collations = connection.exec_driver_sql(f"SELECT {outer} FROM ({inner}) AS nothing").one()
        for name, collation in zip(text, collations, strict=True):
            column, cast = described[name]
            # MariaDB's UUID and INET6 arrive as text, and have no collation.
            described[name] = replace(column, collation=None if collation == "binary" else collation), cast
    return list(described.values())


def _fields(connection: Connection, listing: str, relation: str) -> list[Any]:
    result: Any = connection.exec_driver_sql(f"SELECT {listing} FROM {relation} LIMIT 0")
    # The DB-API's description lacks the sign and the character set.
    fields = list(result.cursor._result.fields)
    result.close()
    return fields


def _describe(field: Any) -> tuple[Column, str]:
    name, code, unsigned = field.name, field.type_code, bool(field.flags & FLAG.UNSIGNED)
    fraction = f"({min(field.scale, 6)})" if field.scale else ""
    if code in _INTEGERS:
        storage: Storage = "uint" if unsigned and code == TYPE.LONGLONG else "int"
        # connectorx takes a TINYINT for a boolean.
        cast = "CAST({} AS SIGNED)" if code == TYPE.TINY else "{}"
        sql_type = f"{_INTEGERS[code]} UNSIGNED" if unsigned else _INTEGERS[code]
        return Column(name, "integer", storage, sql_type), cast
    if code == TYPE.YEAR:
        return Column(name, "integer", "int", "YEAR"), "CAST({} AS SIGNED)"
    if code == TYPE.BIT:
        return Column(name, "integer", "uint", "BIGINT UNSIGNED"), "CAST({} AS UNSIGNED)"
    if code in (TYPE.FLOAT, TYPE.DOUBLE):
        # As text, a FLOAT has six digits, and a DOUBLE(8,2) two decimals.
        cast = _AS_DOUBLE if code == TYPE.FLOAT or field.scale < 31 else "{}"
        return Column(name, "number", "float", "FLOAT" if code == TYPE.FLOAT else "DOUBLE"), cast
    if code in (TYPE.DECIMAL, TYPE.NEWDECIMAL):
        return _decimal(name, field.length - bool(field.scale) - (not unsigned), field.scale)
    if code in (TYPE.DATE, TYPE.NEWDATE, TYPE.DATETIME, TYPE.TIMESTAMP):
        with_time = {TYPE.DATETIME: f"DATETIME{fraction}", TYPE.TIMESTAMP: f"TIMESTAMP{fraction}"}
        return Column(name, "date", "text", with_time.get(code, "DATE"), date_format=ISO), _AS_TEXT
    if code == TYPE.TIME:
        return Column(name, "other", "text", f"TIME{fraction}"), _AS_TEXT
    if code not in _STRINGS:
        return Column(name, "other", "text", "VARCHAR"), _AS_TEXT if code == TYPE.JSON else "HEX({})"
    if field.charsetnr == _BINARY_CHARSET:
        return Column(name, "binary", "text", "VARBINARY", field.length), "HEX({})"
    # The length is in bytes of the connection's utf8mb4.
    cast = _AS_TEXT if field.flags & (FLAG.ENUM | FLAG.SET) else "{}"
    return Column(name, "text", "text", "VARCHAR", field.length // 4), cast


def _decimal(name: str, digits: int, scale: int) -> tuple[Column, str]:
    """connectorx would cut it to ten places. A double holds 15 digits, and text holds more."""
    sql_type = f"DECIMAL({min(max(digits, scale, 1), 65)},{min(scale, 30)})"
    if not scale and digits <= 18:
        return Column(name, "integer", "int", sql_type), "CAST({} AS SIGNED)"
    if digits <= 15:
        return Column(name, "number", "float", sql_type), _AS_DOUBLE
    return Column(name, "number", "text", sql_type), _AS_TEXT
