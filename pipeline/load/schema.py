"""The table that a file becomes: its column types and its key."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl
from sqlalchemy import Column, MetaData, PrimaryKeyConstraint, Table, UniqueConstraint

from pipeline.db.backend import Backend, SqlType
from pipeline.errors import InputError
from pipeline.load import names
from pipeline.load.columns import TypedColumn

_VARCHAR = 255
_PIECE_ROWS = 50_000
# Of MySQL's 65,535 bytes to a row, this many are left for VARCHARs, at four to a character.
_VARCHAR_BYTES = 50_000


@dataclass(frozen=True, kw_only=True)
class Schema:
    """`key` identifies a row to users. `counter` is an added column that numbers the rows."""

    types: dict[str, SqlType]
    key: list[str]
    counter: str | None = None
    key_is_primary: bool = False

    @property
    def spellings(self) -> dict[str, str]:
        return {name: kind.spelling for name, kind in self.types.items()}

    def table(self, name: str, backend: Backend) -> Table:
        """Where the key is not the primary one, its unique index is the table's only `UniqueConstraint`."""
        table = Table(name, MetaData(), quote=True)
        for column, kind in self.types.items():
            table.append_column(Column(column, kind, nullable=column not in self.key, quote=True))
        if self.counter:
            table.append_column(Column(self.counter, backend.serial_type, primary_key=True, quote=True))
        if self.key:
            constraint = PrimaryKeyConstraint if self.key_is_primary else UniqueConstraint
            table.append_constraint(constraint(*self.key))
        return table


def design(columns: list[TypedColumn], key: Sequence[str] | None, backend: Backend) -> Schema:
    """`key` is None to look for one, and empty to number the rows whatever the file holds."""
    texts = sum(column.held.dtype in (pl.String, pl.Categorical) for column in columns)
    varchar = min(_VARCHAR, _VARCHAR_BYTES // (4 * max(1, texts)))
    types = {column.name: backend.value_type(column.values, varchar) for column in columns}
    if key:
        chosen = names.resolve("--key", key, list(types))
        _check_key([column for column in columns if column.name in chosen])
        long = [name for name in chosen if types[name].spelling.endswith(("TEXT", "BLOB"))]
        if long and backend.enforces_types:
            raise InputError(
                f'--key: column "{long[0]}" holds bytes or over {varchar} characters. Choose another.'
            )
        return Schema(types=types, key=chosen, key_is_primary=True)
    first, counter = columns[0], names.unused("row_id", types)
    if key is not None or not _is_id(first, varchar):
        return Schema(types=types, key=[], counter=counter)
    # A table is stored in the order of its primary key, so only an ascending id can be one.
    if first.values.dtype == pl.Int64 and first.values.is_sorted():
        return Schema(types=types, key=[first.name], key_is_primary=True)
    # Until its index is built, the table needs another primary key.
    return Schema(types=types, key=[first.name], counter=counter if backend.indexes_afterwards else None)


def frame(columns: list[TypedColumn]) -> pl.DataFrame:
    return pl.DataFrame(
        {c.name: c.held.dt.to_string("%H:%M:%S%.f") if c.held.dtype == pl.Time else c.held for c in columns}
    )


def _is_id(column: TypedColumn, varchar: int) -> bool:
    values = column.values
    if not names.like_id(column.name) or values.has_nulls() or values.dtype not in (pl.Int64, pl.String):
        return False
    if values.dtype == pl.String:
        # Beyond ASCII, only the server knows which values its collation takes for equal.
        if not values.str.contains("^[ -~]+$").all() or _longest(values) > varchar:
            return False
        # Hashes take a fraction of the memory. Two that were equal by chance would only cost the index.
        values = pl.concat(piece.to_series().str.to_lowercase().hash() for piece in _pieces(values))
    return values.n_unique() == len(values)


def _pieces(values: pl.Series) -> Iterator[pl.DataFrame]:
    return values.to_frame().iter_slices(_PIECE_ROWS)


def _check_key(columns: list[TypedColumn]) -> None:
    for column in columns:
        if column.values.has_nulls():
            raise InputError(f"{column.cells.first(column.values.is_null())} is no value for a --key.")
    repeated = ~frame(columns).select(pl.struct(pl.all()).is_first_distinct()).to_series()
    if repeated.any():
        raise InputError(f"{columns[0].cells.first(repeated)} repeats the --key of an earlier row.")


def _longest(text: pl.Series) -> int:
    return int(text.str.len_chars().to_frame().max().item() or 0)
