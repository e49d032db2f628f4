"""Rows as MySQL text, bit-exact and safe by construction, in two forms."""

import io
from collections.abc import Iterator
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
    packs = len(columns[0]) >= PACKED_ROWS and all(map(_can_pack, columns))
    # Half is left for the SQL around the values, and for the row that crosses the line.
    if packs:
        return _packed(columns, min(_PACKED_BYTES, room // 2))
    return _listed(columns, min(_LISTED_BYTES, room // 2))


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


def _can_pack(column: pl.Series) -> bool:
    if column.dtype == pl.String:
        return bool(column.str.contains(_SHORT).all())
    return column.dtype not in (pl.Binary, pl.Int128, pl.UInt128)


def _packed(columns: list[pl.Series], size: int) -> Iterator[str]:
    """Each column as one literal of fixed-width fields, which the server cuts up again.

    That spares its parser a node for each value, a sixth of all its work on a narrow row.
    """
    varying = [column for column in columns if not _is_one_integer(column)] or columns[:1]
    texts = [column.cast(pl.String).fill_null("") for column in varying]
    widths = {text.name: cast(int, text.str.len_bytes().max()) or 1 for text in texts}
    forms = (_unpacking(c, widths[c.name]) if c.name in widths else str(c[0]) for c in columns)
    listing = ", ".join(forms)
    padded = pl.DataFrame([text.str.pad_end(widths[text.name]) for text in texts])
    for rows in padded.iter_slices(max(1, size // (sum(widths.values()) + 2))):
        numbers = f"JSON_TABLE('[0{',0' * (rows.height - 1)}]', '$[*]' COLUMNS (n FOR ORDINALITY)) AS numbers"
        yield f"SELECT {listing.format(*rows.select(pl.all().str.join('')).row(0))} FROM {numbers}"


def _is_one_integer(column: pl.Series) -> bool:
    """Such a column, as a run's id is, needs only one literal."""
    return column.dtype.is_integer() and not column.has_nulls() and column.min() == column.max()


def _unpacking(column: pl.Series, width: int) -> str:
    """Row n's value, of the type that its own literal would have. In latin1 a character is found at once."""
    field = f"SUBSTR(_latin1'{{}}', n * {width} - {width - 1}, {width})"
    if column.has_nulls():
        field = f"NULLIF(RTRIM({field}), _latin1'')"
    if column.dtype == pl.String:
        return f"RTRIM({field})"
    if column.dtype.is_float():
        return f"{field} + 0e0"
    return f"CAST({field} AS {'SIGNED' if column.dtype.is_signed_integer() else 'UNSIGNED'})"
