"""Overwrites stored rows that have the same keys, in the same order, as the new ones.

REPLACE descends the index twice for each row. One UPDATE walks a range of it, at 60% of the cost. A stored
row finds its new values by its number, and takes them only if the key at that place is its own.
"""

from collections.abc import Sequence

import polars as pl
from sqlalchemy import Connection

from pipeline.db.database import quote
from pipeline.db.mysql import literals


def update(
    connection: Connection, table: str, rows: pl.DataFrame, key: Sequence[str], number: str, room: int
) -> bool:
    """See `Backend.update_in_place`. `room` is the most bytes that the server takes."""
    if not literals.can_pack(rows.get_columns()):
        return False
    counter = quote(number)
    survey = f"SELECT COUNT(*), MIN({counter}), MAX({counter}) FROM {quote(table)} WHERE {_range(rows[key])}"
    count, first, last = connection.exec_driver_sql(survey).one()
    if count != rows.height or first is None or last - first + 1 != count:
        return False

    shift = rows[number][0] - first
    for pack in literals.packs(rows.drop(number).get_columns(), room):
        values = pack.values(counter, first)
        changes = [f"{quote(name)} = {value}" for name, value in values.items() if name not in key]
        if shift:
            # Last, since an assignment sees the earlier ones.
            changes.append(f"{counter} = {counter} + {shift}")
        done = pack.rows.with_columns(pl.int_range(first, first + pack.height).alias(number))
        conditions = [
            _range(done[key]),
            f"{counter} BETWEEN {first} AND {first + pack.height - 1}",
            *(_is_same(rows[name], values[name]) for name in key if name != number),
        ]
        statement = f"UPDATE {quote(table)} SET {', '.join(changes)} WHERE {' AND '.join(conditions)}"
        if connection.exec_driver_sql(statement).rowcount != pack.height:
            return False
        first += pack.height
    return True


def _range(keys: pl.DataFrame) -> str:
    """From the first key to the last, spelled out, since MySQL reads no range from (a, b) >= (1, 2)."""
    return f"{_bound(keys.row(0, named=True), '>')} AND {_bound(keys.row(-1, named=True), '<')}"


def _bound(key: dict[str, object], side: str) -> str:
    *leading, (name, value) = ((quote(name), _literal(value)) for name, value in key.items())
    condition = f"{name} {side}= {value}"
    for name, value in reversed(leading):
        condition = f"({name} {side} {value} OR {name} = {value} AND {condition})"
    return condition


def _literal(value: object) -> str:
    return literals.literal(value) if isinstance(value, str) else repr(value)


def _is_same(column: pl.Series, value: str) -> str:
    """Text is compared as bytes, so that a key whose spelling has changed is written anew."""
    name = quote(column.name)
    return f"CAST({name} AS BINARY) = {value}" if column.dtype == pl.String else f"{name} = {value}"
