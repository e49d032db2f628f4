"""Reads Parquet, whose columns already have types."""

import io

import polars as pl

from pipeline.errors import InputError
from pipeline.load import names
from pipeline.load.columns import TypedColumn
from pipeline.load.grid import Cells, check_size

SIGNATURE = b"PAR1"


def read(data: bytes, notes: list[str]) -> list[TypedColumn]:
    try:
        scan = pl.scan_parquet(io.BytesIO(data))
        check_size(scan.select(pl.len()).collect().item(), len(scan.collect_schema()))
        frame = scan.collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(f"the file is no readable Parquet ({str(error).splitlines()[0]}).") from None
    if frame.is_empty():
        raise InputError("the file has no rows.")
    rows, typed = pl.int_range(1, frame.height + 1, eager=True), pl.repeat(True, frame.height, eager=True)
    headings = names.column_names(dict(enumerate(frame.columns)), notes)
    return [
        _column(Cells(name=name, values=values, rows=rows, typed=typed, row_word="row"))
        for name, values in zip(headings, frame, strict=True)
    ]


def _column(cells: Cells) -> TypedColumn:
    values, dtype = cells.values, cells.values.dtype
    if dtype.is_nested():
        raise InputError(
            f'column "{cells.name}" holds lists or records ({dtype}). Flatten it or leave it out.'
        )
    if dtype.is_integer():
        integers = values.cast(pl.Int64, strict=False)
        return TypedColumn(cells, integers if integers.count() == values.count() else values.cast(pl.String))
    if dtype.is_float():
        if values.is_infinite().any():
            raise InputError(f"{cells.first(values.is_infinite())} cannot be stored. Make it null or finite.")
        return TypedColumn(cells, values.cast(pl.Float64).fill_nan(None))
    if isinstance(dtype, pl.Datetime | pl.Date) and (far := ~values.dt.year().is_between(1, 9999)).any():
        raise InputError(
            f'row {far.arg_true()[0] + 1}, column "{cells.name}": the year is not from 1 to 9999.'
        )
    if isinstance(dtype, pl.Datetime):
        if dtype.time_zone:
            values = values.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return TypedColumn(cells, values.dt.cast_time_unit("us"), "in UTC" if dtype.time_zone else "")
    if dtype == pl.Duration:
        return TypedColumn(cells, values.dt.total_seconds(fractional=True), "in seconds")
    if dtype in (pl.Boolean, pl.Date, pl.Time, pl.Decimal, pl.Binary):
        return TypedColumn(cells, values)
    return TypedColumn(cells, values.cast(pl.String))
