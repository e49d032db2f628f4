"""Rows as MySQL text, bit-exact and safe by construction, in two forms."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

import polars as pl

# Text of these characters reads the same under every sql_mode and character set. Other text goes as hex.
_CHARACTER = r"[0-9A-Za-z _.,:/+&()\[\]^@#-]"
_PLAIN = rf"\A{_CHARACTER}*\z"
# Padding can be taken off again only where the text has none of its own.
_SHORT = rf"\A{_CHARACTER}{{0,39}}[{_CHARACTER}--[ ]]\z"

# The sizes at which the server is fastest.
_LISTED_BYTES, _PACKED_BYTES = 20_000, 900_000
PACKED_ROWS = 1000


def literal(text: str) -> str:
    """One text value as SQL that stays text in any session."""
    if pl.Series([text]).str.contains(_PLAIN).item():
        return f"'{text}'"
    return f"_utf8mb4 x'{text.encode().hex()}'"


def row_sources(columns: list[pl.Series], room: int) -> Iterator[str]:
    """What follows an INSERT's column list, for one statement after another.

    `columns` hold integers, finite doubles, text or bytes. `room` is the most bytes that the server takes.
    """
    if can_pack(columns):
        return _packed(columns, room)
    # Half is left for the row that crosses the line.
    return _listed(columns, min(_LISTED_BYTES, room // 2))


def can_pack(columns: list[pl.Series]) -> bool:
    return len(columns[0]) >= PACKED_ROWS and all(map(_has_fixed_width_form, columns))


def _listed(columns: list[pl.Series], size: int) -> Iterator[str]:
    buffer = io.BytesIO()
    # With an exponent the server reads a number as a double; without, as a DECIMAL, which is slower.
    pl.DataFrame({column.name: _literals(column) for column in columns}).write_csv(
        buffer,
        include_header=False,
        quote_style="never",
        null_value="NULL",
        float_scientific=True,
        line_terminator="),\n(",
    )
    text = "(" + buffer.getvalue().decode("ascii")
    start, last = 0, len(text) - len(",\n(")
    while start < last:
        end = text.find(",\n", min(start + size, last))
        yield f"VALUES {text[start:end]}"
        start = end + 2


def _literals(column: pl.Series) -> pl.Series:
    if column.dtype == pl.Binary:
        return "x'" + column.bin.encode("hex") + "'"
    if column.dtype != pl.String:
        return column
    plain, quoted = column.str.contains(_PLAIN).fill_null(True), "'" + column + "'"
    return quoted if plain.all() else quoted.zip_with(plain, "_utf8mb4 x'" + column.str.encode("hex") + "'")


def _has_fixed_width_form(column: pl.Series) -> bool:
    if column.dtype == pl.String:
        return bool(column.str.contains(_SHORT).all())
    return column.dtype not in (pl.Binary, pl.Int128, pl.UInt128)


def _packed(columns: list[pl.Series], room: int) -> Iterator[str]:
    for rows in packs(columns, room):
        numbers = f"JSON_TABLE('[0{',0' * (rows.height - 1)}]', '$[*]' COLUMNS (n FOR ORDINALITY)) AS numbers"
        yield f"SELECT {', '.join(rows.values('n', first=1).values())} FROM {numbers}"


@dataclass(frozen=True)
class Pack:
    """Rows with each column as one literal of fixed-width fields, which the server cuts up again.

    That spares its parser a node for each value, a sixth of all its work on a narrow row.
    """

    rows: pl.DataFrame
    fields: pl.DataFrame  # each column that varies, as text of one width

    @property
    def height(self) -> int:
        return self.rows.height

    def values(self, number: str, first: int) -> dict[str, str]:
        """Each column's value in the row that the SQL name `number` counts, from `first`."""
        return {column.name: self._value(column, number, first) for column in self.rows}

    def _value(self, column: pl.Series, number: str, first: int) -> str:
        """Of the type that its own literal would have. In latin1 a character is found at once."""
        if column.name not in self.fields.columns:
            return "NULL" if column[0] is None else str(column[0])
        fields = self.fields[column.name]
        width = len(fields[0])
        joined = fields.str.join("").item()
        field = f"SUBSTR(_latin1'{joined}', {number} * {width} - {first * width - 1}, {width})"
        if column.has_nulls():
            field = f"NULLIF(RTRIM({field}), _latin1'')"
        if column.dtype == pl.String:
            return f"RTRIM({field})"
        if column.dtype.is_float():
            return f"{field} + 0e0"
        return f"CAST({field} AS {'SIGNED' if column.dtype.is_signed_integer() else 'UNSIGNED'})"


def packs(columns: list[pl.Series], room: int) -> Iterator[Pack]:
    texts = [column.cast(pl.String).fill_null("") for column in columns if not _is_constant(column)]
    widths = [cast(int, text.str.len_bytes().max()) or 1 for text in texts]
    rows = pl.DataFrame(columns)
    fields = pl.DataFrame([text.str.pad_end(width) for text, width in zip(texts, widths, strict=True)])
    # Half of the room is left for the SQL around the values.
    height = max(1, min(_PACKED_BYTES, room // 2) // (sum(widths) + 2))
    for start in range(0, rows.height, height):
        yield Pack(rows.slice(start, height), fields.slice(start, height))


def _is_constant(column: pl.Series) -> bool:
    """One integer, as a run's id is, or NULL throughout. Such a column needs only one literal."""
    if column.null_count() == len(column):
        return True
    return column.dtype.is_integer() and not column.has_nulls() and column.min() == column.max()
