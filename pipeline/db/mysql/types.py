"""The MySQL types of the tables that the pipeline creates."""

import re

import polars as pl

from pipeline.dataset.columns import Column

# A TEXT holds 65,535 bytes, at up to four to a character.
_LONGEST_TEXT = 2**14 - 1
_PLAIN = {
    pl.Int64: "BIGINT",
    pl.Float64: "DOUBLE",
    pl.Boolean: "BOOLEAN",
    pl.Date: "DATE",
    pl.Binary: "LONGBLOB",
}


def of_column(column: Column, short: bool) -> str:
    """A key column keeps the source's type and collation, or a join on it could not use the index."""
    if column.sql_type == "VARBINARY":
        return f"VARBINARY({column.length})" if short else "LONGBLOB"
    if column.sql_type == "VARCHAR":
        collation = column.collation if re.fullmatch(r"\w+", column.collation or "") else "utf8mb4_bin"
        return f"{f'VARCHAR({column.length})' if short else 'LONGTEXT'} COLLATE {collation}"
    return column.sql_type


def of_values(values: pl.Series, longest_varchar: int) -> str:
    match values.dtype:
        case pl.String():
            lengths = values.str.len_chars()
            if not (lengths > longest_varchar).any():
                return f"VARCHAR({longest_varchar})"
            return "LONGTEXT" if (lengths > _LONGEST_TEXT).any() else "TEXT"
        case pl.Datetime() | pl.Time():
            name = "TIME" if values.dtype == pl.Time else "DATETIME"
            return f"{name}(6)" if (values.dt.microsecond() != 0).any() else name
        case pl.Decimal(precision=precision, scale=scale):
            return f"DECIMAL({precision},{scale})"
    return _PLAIN[type(values.dtype)]
