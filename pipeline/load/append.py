"""Fits a file's columns to a table that exists. Both databases would round or cut some values silently."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import polars as pl
from sqlalchemy import Connection, inspect, types
from sqlalchemy.dialects import mysql
from sqlalchemy.exc import SAWarning

from pipeline.db.catalog import catalog
from pipeline.errors import InputError, did_you_mean
from pipeline.load import names
from pipeline.load.columns import Column, Kind
from pipeline.load.numbers import EXACT_INTEGERS

SqlType = types.TypeEngine[Any]

_NUMBERS = (types.Integer, types.Numeric, types.Float, types.Boolean, mysql.YEAR)


def stored_types(connection: Connection, table: str) -> dict[str, SqlType]:
    """Empty where there is no such table."""
    stored = catalog(connection).find(table)
    if stored is None:
        return {}
    with warnings.catch_warnings(action="ignore", category=SAWarning):
        return {column["name"]: column["type"] for column in inspect(connection).get_columns(stored)}


def kinds(stored: Mapping[str, SqlType]) -> dict[str, Kind]:
    return {name: "text" if isinstance(kind, types.String) else "number" for name, kind in stored.items()}


def conform(
    columns: list[Column], table: str, stored: Mapping[str, SqlType], sqlite: bool, notes: list[str]
) -> list[Column]:
    """The columns under the table's own names, with values that it stores unchanged."""
    conformed = []
    for column in columns:
        name = names.find(column.name, stored)
        if name is None:
            raise InputError(
                f'{table} has no column "{column.name}".{did_you_mean(column.name, stored)} '
                "Rename or remove it in the file, or pass --replace."
            )
        values, misfits = _fit(column.values, stored[name], sqlite)
        if misfits.any():
            raise InputError(
                f"{column.cells.first(misfits)} does not fit the type {stored[name]} that it has in {table}. "
                "Correct it, alter the column, or pass --replace."
            )
        conformed.append(replace(column, cells=replace(column.cells, name=name), values=values))
    absent = [name for name in stored if name not in {column.name for column in conformed} | {"row_id"}]
    if absent:
        notes.append(
            f"The file has no column for {', '.join(absent)}, so the new rows get the default or NULL."
        )
    return conformed


def _fit(values: pl.Series, kind: SqlType, sqlite: bool) -> tuple[pl.Series, pl.Series]:
    """The values to insert, and which of them the column cannot hold."""
    every, none = values.is_not_null(), pl.Series([False])
    if not values.count():
        return values, none
    if isinstance(kind, _NUMBERS):
        if values.dtype == pl.String:
            unread = every & values.cast(pl.Float64, strict=False).is_null()
            codes = unread | values.str.contains(r"^[0+][0-9]")
            return values, codes if codes.any() else every
        if values.dtype == pl.Boolean:
            return values, none
        return values, _rounded(values, kind, sqlite) if values.dtype.is_numeric() else every
    if isinstance(kind, types.Date | types.DateTime):
        if values.dtype not in (pl.Date, pl.Datetime):
            return values, every
        moments = values.cast(pl.Datetime("us"))
        if isinstance(kind, types.Date):
            return moments.dt.date(), moments != moments.dt.truncate("1d")
        return moments, none if sqlite else _too_fine(moments, kind)
    if isinstance(kind, types.Time) and not sqlite:
        return values, _too_fine(values, kind) if values.dtype == pl.Time else every
    if isinstance(kind, types.String) and values.dtype == pl.String and not sqlite:
        if isinstance(kind, mysql.ENUM):
            # MySQL takes an unlisted "2" for the second choice.
            return values, ~values.str.to_lowercase().is_in([choice.lower() for choice in kind.enums])
        if kind.length and not isinstance(kind, mysql.SET):
            return values, values.str.len_chars() > kind.length
    return values, none


def _too_fine(values: pl.Series, kind: SqlType) -> pl.Series:
    digits = getattr(kind, "fsp", None) or 0
    return values.dt.microsecond() % int(10 ** (6 - digits)) != 0


def _rounded(values: pl.Series, kind: SqlType, sqlite: bool) -> pl.Series:
    doubles = values.cast(pl.Float64)
    scale = getattr(kind, "scale", None) if isinstance(kind, types.Numeric | types.Float) else 0
    # SQLite keeps a fraction whatever the column's declared type.
    if scale is not None and not sqlite:
        return values != values.round(scale) if values.dtype == pl.Decimal else _beyond(doubles, scale)
    if isinstance(kind, mysql.FLOAT):
        single = doubles.cast(pl.Float32)
        return (single.cast(pl.Float64) != doubles) & (single.cast(pl.String).cast(pl.Float64) != doubles)
    return (doubles.abs() >= EXACT_INTEGERS) & (isinstance(kind, types.Float) and values.dtype == pl.Int64)


def _beyond(doubles: pl.Series, scale: int) -> pl.Series:
    """Which have more decimal places. A spreadsheet's 0.30000000000000004 has one."""
    return (doubles - doubles.round(scale)).abs() > 4e-16 * doubles.abs()
