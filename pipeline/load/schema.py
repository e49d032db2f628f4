"""The table that a file becomes: its column types and its key."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from pipeline.db.database import quote
from pipeline.errors import InputError
from pipeline.load import names
from pipeline.load.columns import TypedColumn

_VARCHAR = 255
# Of MySQL's 65,535 bytes to a row, this many are left for VARCHARs, at four to a character.
_VARCHAR_BYTES = 50_000
# Servers that are too old for invisible columns take these for comments.
_INVISIBLE = "/*!80023 INVISIBLE */ /*M!100303 INVISIBLE */"


@dataclass(frozen=True)
class Schema:
    """`key` identifies a row to users. `counter` is an added column that numbers the rows."""

    types: dict[str, str]
    key: list[str]
    counter: str | None
    key_is_primary: bool
    sqlite: bool

    def create(self, table: str) -> str:
        parts = [
            f"{quote(name)} {kind}{' NOT NULL' if name in self.key else ''}"
            for name, kind in self.types.items()
        ]
        if self.counter:
            kind = "INTEGER NOT NULL" if self.sqlite else f"BIGINT NOT NULL AUTO_INCREMENT {_INVISIBLE}"
            parts += [f"{quote(self.counter)} {kind}", f"PRIMARY KEY ({quote(self.counter)})"]
        if self.key and (self.key_is_primary or self.sqlite):
            parts.append(self._constraint)
        return f"CREATE TABLE {quote(table)} ({', '.join(parts)})"

    def finish(self, table: str) -> list[str]:
        """MySQL builds an index on unsorted values much faster once the rows are there."""
        later = self.key and not self.key_is_primary and not self.sqlite
        return [f"ALTER TABLE {quote(table)} ADD {self._constraint}"] if later else []

    @property
    def _constraint(self) -> str:
        return f"{'PRIMARY KEY' if self.key_is_primary else 'UNIQUE'} ({', '.join(map(quote, self.key))})"


def design(columns: list[TypedColumn], key: Sequence[str] | None, sqlite: bool) -> Schema:
    """`key` is None to look for one, and empty to number the rows whatever the file holds."""
    texts = sum(column.values.dtype == pl.String for column in columns)
    varchar = min(_VARCHAR, _VARCHAR_BYTES // (4 * max(1, texts)))
    types = {c.name: _sqlite_type(c.values) if sqlite else _mysql_type(c.values, varchar) for c in columns}
    if key:
        chosen = names.resolve("--key", key, list(types))
        _check_key([column for column in columns if column.name in chosen])
        if long := [name for name in chosen if not sqlite and types[name].endswith(("TEXT", "BLOB"))]:
            raise InputError(
                f'--key: column "{long[0]}" holds bytes or over {varchar} characters. Choose another.'
            )
        return Schema(types, chosen, None, True, sqlite)
    first, counter = columns[0], names.unused("row_id", types)
    if key is not None or not _is_id(first, varchar):
        return Schema(types, [], counter, False, sqlite)
    # A table is stored in the order of its primary key, so only an ascending id can be one.
    if first.values.dtype == pl.Int64 and first.values.is_sorted():
        return Schema(types, [first.name], None, True, sqlite)
    return Schema(types, [first.name], None if sqlite else counter, False, sqlite)


def frame(columns: list[TypedColumn]) -> pl.DataFrame:
    return pl.DataFrame(
        {
            c.name: c.values.dt.to_string("%H:%M:%S%.f") if c.values.dtype == pl.Time else c.values
            for c in columns
        }
    )


def has_microseconds(values: pl.Series) -> bool:
    return bool((values.dt.microsecond() != 0).any())


def _is_id(column: TypedColumn, varchar: int) -> bool:
    values = column.values
    if not names.like_id(column.name) or values.has_nulls() or values.dtype not in (pl.Int64, pl.String):
        return False
    if values.dtype == pl.String:
        # Beyond ASCII, only the server knows which values its collation takes for equal.
        if not values.str.contains("^[ -~]+$").all() or _longest(values) > varchar:
            return False
        values = values.str.to_lowercase()
    return values.n_unique() == len(values)


def _check_key(columns: list[TypedColumn]) -> None:
    for column in columns:
        if column.values.has_nulls():
            raise InputError(f"{column.cells.first(column.values.is_null())} is no value for a --key.")
    repeated = ~frame(columns).select(pl.struct(pl.all()).is_first_distinct()).to_series()
    if repeated.any():
        raise InputError(f"{columns[0].cells.first(repeated)} repeats the --key of an earlier row.")


def _longest(text: pl.Series) -> int:
    return int(text.str.len_chars().to_frame().max().item() or 0)


def _mysql_type(values: pl.Series, varchar: int) -> str:
    match values.dtype:
        case pl.String():
            longest = _longest(values)
            return f"VARCHAR({varchar})" if longest <= varchar else "TEXT" if longest < 2**14 else "LONGTEXT"
        case pl.Datetime() | pl.Time():
            return ("TIME" if values.dtype == pl.Time else "DATETIME") + "(6)" * has_microseconds(values)
        case pl.Decimal(precision=precision, scale=scale):
            return f"DECIMAL({precision},{scale})"
    plain = {
        pl.Int64: "BIGINT",
        pl.Float64: "DOUBLE",
        pl.Boolean: "BOOLEAN",
        pl.Date: "DATE",
        pl.Binary: "LONGBLOB",
    }
    return plain[type(values.dtype)]


def _sqlite_type(values: pl.Series) -> str:
    if values.dtype == pl.Decimal:
        # SQLite would make a double of it, which is exact up to 15 digits.
        digits = values.cast(pl.String).str.replace_all(r"\D", "").str.strip_chars("0")
        return "NUMERIC" if _longest(digits) <= 15 else "TEXT"
    named = {pl.Int64: "INTEGER", pl.Float64: "REAL", pl.String: "TEXT", pl.Binary: "BLOB"}
    return named.get(type(values.dtype)) or type(values.dtype).__name__.upper()
