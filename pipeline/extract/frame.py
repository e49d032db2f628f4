"""A pandas or polars frame as a source of rows, typed as a table that held them would be."""

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import polars as pl
import pyarrow as pa

from pipeline.dataset import dates
from pipeline.dataset.columns import Column, Columns
from pipeline.dataset.dates import ISO
from pipeline.dataset.rows import Batch, Dataset, field, frame_of
from pipeline.dataset.spool import Spool, detached
from pipeline.errors import InputError

OWNER = "the frame"


@dataclass(frozen=True)
class FrameSource:
    """`values` has the frame's own names and types, for a `where` to read."""

    values: pl.DataFrame
    columns: Columns
    unique: Sequence[tuple[str, ...]] = ()

    @classmethod
    def of(cls, frame: object) -> Self:
        values = frame if isinstance(frame, pl.DataFrame) else _from_pandas(frame)
        if not values.width:
            raise InputError("the frame has no columns.")
        local = pl.DataFrame([_in_local_time(column) for column in values])
        return cls(local, Columns(OWNER, map(_described, local)))

    def where(self, condition: str | None) -> Self:
        if not condition:
            return self
        try:
            # Only a whole query knows the columns' types, and so reads '2024-06-01' as a date.
            return replace(self, values=self.values.sql(f"SELECT * FROM self WHERE (\n{condition}\n)"))
        except pl.exceptions.PolarsError as error:
            raise InputError(
                f"--where cannot be read as SQL on a frame: {str(error).splitlines()[0]}"
            ) from None

    def batch(self, names: Sequence[str]) -> Batch:
        columns = [self.columns[name] for name in names]
        stored = frame_of(
            _stored(self.values.get_column(column.name).alias(field(0)), column) for column in columns
        )
        return Batch(Columns(OWNER, columns), stored)

    def read(self, names: Sequence[str], spool: Spool) -> Dataset:
        batch = self.batch(names)
        return Dataset.of(batch.columns, [batch.whole], spool)


def as_typed(values: pl.Series, column: Column) -> pl.Series:
    """Values that the spool holds as text, as the dates or the bytes that they are."""
    if column.kind == "date" and column.date_format:
        return dates.parse(values, column.date_format)
    return values.str.decode("hex") if column.kind == "binary" else values


def is_pandas(frame: object) -> bool:
    """Whoever has such a frame has imported pandas, which nobody else should wait for."""
    return "pandas" in sys.modules and isinstance(frame, sys.modules["pandas"].DataFrame)


def _from_pandas(frame: Any) -> pl.DataFrame:
    if not is_pandas(frame):
        raise InputError(f"a pandas or polars DataFrame is needed, not {type(frame).__name__}.")
    names = [str(name) for name in frame.columns]
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise InputError(f'the frame has several columns named "{repeated[0]}". Rename them.')
    return pl.DataFrame(
        [_column(name, values) for name, (_, values) in zip(names, frame.items(), strict=True)]
    )


def _column(name: str, values: Any) -> pl.Series:
    """What has no plain type, such as mixed objects, periods and categories of numbers, is taken as text."""
    try:
        array = pa.array(values, from_pandas=True)
        is_plain = not isinstance(array.type, pa.BaseExtensionType | pa.DictionaryType)
    except (pa.ArrowException, OverflowError):
        is_plain = False
    if not is_plain:
        array = pa.array(values.astype("string"))
    # Arrow shares the memory of the frame, which its owner may go on to change.
    return detached(pl.Series("values", array).to_frame()).to_series().alias(name)


def _in_local_time(values: pl.Series) -> pl.Series:
    return values.dt.replace_time_zone(None) if values.dtype == pl.Datetime else values


def _described(values: pl.Series) -> Column:
    name, dtype = values.name, values.dtype
    if dtype == pl.UInt64:
        return Column(name, "integer", "uint", "BIGINT UNSIGNED")
    if dtype == pl.Boolean or (dtype.is_integer() and dtype != pl.Int128):
        return Column(name, "integer", "int", "BIGINT")
    if dtype.is_numeric() or dtype == pl.Null:
        return Column(name, "number", "float", "FLOAT" if dtype == pl.Float32 else "DOUBLE")
    if dtype in (pl.Date, pl.Datetime):
        return Column(name, "date", "text", "DATE" if dtype == pl.Date else "DATETIME", date_format=ISO)
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        return Column(name, "text", "text", "VARCHAR")
    if dtype == pl.Binary:
        return Column(name, "binary", "text", "VARBINARY")
    return Column(name, "other", "text", "VARCHAR")


def _stored(values: pl.Series, column: Column) -> pl.Series:
    """As the spool holds it."""
    if column.kind == "other":
        raise InputError(f"{column.name} holds {values.dtype} values. Make it a number, text or a date.")
    if column.kind == "date":
        return values.dt.to_string("%Y-%m-%d" if column.sql_type == "DATE" else "%Y-%m-%d %H:%M:%S%.f")
    if column.kind == "binary":
        return values.bin.encode("hex")
    return values.cast(pl.Float64).fill_nan(None) if column.storage == "float" else values
