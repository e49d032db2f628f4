"""Fits a file's columns to a table that exists. Both databases would round or cut some values silently."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import polars as pl
from sqlalchemy import inspect, types
from sqlalchemy.dialects import mysql
from sqlalchemy.engine.interfaces import ReflectedColumn
from sqlalchemy.exc import SAWarning

from pipeline.db.catalog import catalog
from pipeline.db.database import Database
from pipeline.errors import InputError, did_you_mean
from pipeline.load import names
from pipeline.load.columns import Kind, TypedColumn
from pipeline.load.numbers import EXACT_INTEGERS

SqlType = types.TypeEngine[Any]
Stored = Mapping[str, ReflectedColumn]

_NUMBERS = (types.Integer, types.Numeric, types.Float, types.Boolean, mysql.YEAR)
_DATES = (types.Date, types.DateTime)


def stored_columns(database: Database, table: str) -> Stored:
    """Empty where there is no such table."""
    tables = database.transact(catalog)
    stored = tables.find(table)
    if stored is None or tables.is_view[stored]:
        return {}
    with (
        warnings.catch_warnings(action="ignore", category=SAWarning),
        database.transaction() as connection,
        database.inspecting(connection),
    ):
        return {column["name"]: column for column in inspect(connection).get_columns(stored)}


def kinds(stored: Stored) -> dict[str, Kind]:
    families: dict[Kind, Any] = {"text": types.String, "number": _NUMBERS, "date": _DATES}
    return {
        name: kind
        for name, column in stored.items()
        for kind, family in families.items()
        if isinstance(column["type"], family)
    }


def conform(
    columns: list[TypedColumn], table: str, stored: Stored, enforced: bool, notes: list[str]
) -> list[TypedColumn]:
    """The columns under the table's own names, with values that it stores unchanged.

    `enforced` says whether the engine holds values to their column's declared type.
    """
    conformed = []
    for column in columns:
        name = names.find(column.name, stored)
        if name is None:
            raise InputError(
                f'{table} has no column "{column.name}".{did_you_mean(column.name, stored)} '
                "Rename or remove it in the file, or pass --replace."
            )
        kind, gaps = stored[name]["type"], column.values.is_null()
        if gaps.any() and not stored[name]["nullable"] and not stored[name].get("autoincrement"):
            raise InputError(f"{column.cells.first(gaps)} is no value, and {table} needs one in that column.")
        values, misfits = _fit(column.values, kind, enforced)
        if misfits.any():
            raise InputError(
                f"{column.cells.first(misfits)} does not fit the type {kind} that it has in {table}. "
                "Correct it, alter the column, or pass --replace."
            )
        conformed.append(replace(column, cells=replace(column.cells, name=name), held=values))
    absent = [name for name in stored if name not in {column.name for column in conformed} | {"row_id"}]
    if absent:
        notes.append(
            f"The file has no column for {', '.join(absent)}, so the new rows get the default or NULL."
        )
    return conformed


def _fit(values: pl.Series, kind: SqlType, enforced: bool) -> tuple[pl.Series, pl.Series]:
    """The values to insert, and which of them the column cannot hold."""
    every, none = values.is_not_null(), pl.Series([False])
    if not values.count():
        return values, none
    if isinstance(kind, _NUMBERS):
        if values.dtype == pl.String:
            return values, every
        if values.dtype == pl.Boolean:
            return values, none
        return values, _rounded(values, kind, enforced) if values.dtype.is_numeric() else every
    if isinstance(kind, _DATES):
        if values.dtype not in (pl.Date, pl.Datetime):
            return values, every
        moments = values.cast(pl.Datetime("us"))
        if isinstance(kind, types.Date):
            return moments.dt.date(), moments != moments.dt.truncate("1d")
        return moments, _too_fine(moments, kind) if enforced else none
    if isinstance(kind, types.Time) and enforced:
        return values, _too_fine(values, kind) if values.dtype == pl.Time else every
    if isinstance(kind, types.String) and values.dtype == pl.String and enforced:
        if isinstance(kind, mysql.ENUM):
            # MySQL takes an unlisted "2" for the second choice.
            return values, ~values.str.to_lowercase().is_in([choice.lower() for choice in kind.enums])
        if kind.length and not isinstance(kind, mysql.SET):
            return values, values.str.len_chars() > kind.length
    return values, none


def _too_fine(values: pl.Series, kind: SqlType) -> pl.Series:
    digits = getattr(kind, "fsp", None) or 0
    return values.dt.microsecond() % int(10 ** (6 - digits)) != 0


def _rounded(values: pl.Series, kind: SqlType, enforced: bool) -> pl.Series:
    doubles = values.cast(pl.Float64)
    scale = getattr(kind, "scale", None) if isinstance(kind, types.Numeric | types.Float) else 0
    if scale is not None and enforced:
        return values != values.round(scale) if values.dtype == pl.Decimal else _beyond(doubles, scale)
    if isinstance(kind, mysql.FLOAT):
        single = doubles.cast(pl.Float32)
        return (single.cast(pl.Float64) != doubles) & (single.cast(pl.String).cast(pl.Float64) != doubles)
    return (doubles.abs() >= EXACT_INTEGERS) & (isinstance(kind, types.Float) and values.dtype == pl.Int64)


def _beyond(doubles: pl.Series, scale: int) -> pl.Series:
    """Which have more decimal places. A spreadsheet's 0.30000000000000004 has one."""
    return (doubles - doubles.round(scale)).abs() > 4e-16 * doubles.abs()
