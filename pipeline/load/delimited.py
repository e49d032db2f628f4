"""Reads CSV and its relatives into a grid."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from itertools import islice

import chardet
import polars as pl

from pipeline.errors import InputError
from pipeline.load.grid import MAX_BYTES, Grid, check_size, excerpt
from pipeline.options.loading import LoadOptions

# Where two split a file equally well, the earlier is less likely to be part of the values.
SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}
# Offered every code page, the detector takes a few Western letters for Hebrew or an old Mac's.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1258"),
    *("cp932", "cp949", "gb18030", "big5hkscs"),
)
_DOCUMENT = re.compile(r'\s*+(<(!doctype|html|\?xml|table)|\[?\s*\{\s*")', re.IGNORECASE)
_SAMPLE_CHARACTERS = 200_000
_BATCH_ROWS = 20_000


def decode(data: bytes, encoding: str | None, notes: list[str]) -> tuple[str, str]:
    """The text, with one kind of line end and one Unicode form, and the encoding that it was in."""
    used = encoding or chardet.detect(data, max_bytes=MAX_BYTES, include_encodings=_ENCODINGS)["encoding"]
    if used is None:
        raise InputError("the file is not CSV, TSV, Excel or Parquet. If it is text, pass its --encoding.")
    try:
        text = io.TextIOWrapper(io.BytesIO(data), used).read()
    except LookupError:
        raise InputError(f'--encoding "{used}" is unknown. Try one like utf-8, cp1252 or cp949.') from None
    except UnicodeError as error:
        raise InputError(f"the file is not {used} text ({error}). Pass its --encoding.") from None
    text = unicodedata.normalize("NFC", text.removeprefix("\ufeff"))
    guessed = not encoding and not used.lower().startswith(("utf", "ascii"))
    if guessed and (letter := re.search(r"[^\0-\x7f]", text)):
        sample = excerpt(text[max(0, letter.start() - 15) : letter.start() + 25])
        notes.append(f"The encoding {used} is a guess. If {sample} looks wrong, pass --encoding.")
    return text, used


def read(text: str, options: LoadOptions, notes: list[str]) -> tuple[Grid, str]:
    """The cells, and the separator between them."""
    if _DOCUMENT.match(text):
        raise InputError("the file holds HTML, XML or JSON. Save it as CSV or xlsx.")
    csv.field_size_limit(MAX_BYTES)
    separator = options.separator
    if declared := re.match(r'"?sep=([\t -!#-~])"?\W*?\n', text):
        separator, text = separator or declared[1], text[declared.end() - 1 :]
    separator = separator or _separator(text[:_SAMPLE_CHARACTERS])
    quoted = not options.no_quotes and '"' in text
    return _read_regular(text, separator, quoted) or _read_any(text, separator, quoted, notes), separator


def _separator(sample: str) -> str:
    def evenly_split_rows(separator: str) -> int:
        rows = csv.reader(io.StringIO(sample), delimiter=separator, skipinitialspace=True)
        widths = [len(row) for row in islice(rows, 200) if "".join(row).strip()]
        split = [width for width in widths if width > 1]
        # Rows above the first that splits are a title. Below it, a separator is on most rows.
        if len(split) < 2 or 2 * len(split) <= len(widths) - widths.index(split[0]):
            return 0
        return max(Counter(split).values())

    best = max(SEPARATORS, key=evenly_split_rows)
    return best if evenly_split_rows(best) else ","


def _read_regular(text: str, separator: str, quoted: bool) -> Grid | None:
    """Ten times as fast as `_read_any`, for files with one row to a line and quotes only around fields."""
    if separator == " ":
        return None
    lines = pl.Series([text.removesuffix("\n")]).str.split("\n").explode()
    if quoted:
        mark = rf"\x{ord(separator):02x}"
        field = rf'(?:"(?:[^"]|"")*"|[^"{mark}]*)'
        if not lines.str.contains(rf"\A{field}(?:{mark}{field})*\z").all():
            return None
        lines = lines.str.replace_all('"[^"]*"', "")
    fields = lines.str.count_matches(separator, literal=True) + 1
    del lines
    width = fields.sort(descending=True)[0]
    check_size(len(fields), width)
    # polars takes the width from the first line, which in the file may be a title.
    header = separator.join(f'"{i}"' if quoted else chr(0x100 + i) for i in range(width))
    cells = pl.read_csv(
        f"{header}\n{text.removesuffix(chr(10))}\n".encode(),
        separator=separator,
        quote_char='"' if quoted else None,
        infer_schema=False,
    )
    return Grid.of(cells, pl.int_range(1, len(fields) + 1, eager=True), fields)


def _read_any(text: str, separator: str, quoted: bool, notes: list[str]) -> Grid:
    records = _records(text, separator, quoted)
    parts, starts, fields, width = [], [], [], 1
    while batch := list(islice(records, _BATCH_ROWS)):
        starts += [start for start, _ in batch]
        fields += [len(row) for _, row in batch]
        width = max(width, *fields[-len(batch) :])
        check_size(len(starts), width)
        rows = [row + [""] * (width - len(row)) for _, row in batch]
        columns = {
            str(i): pl.Series(cells, dtype=pl.String) for i, cells in enumerate(zip(*rows, strict=True))
        }
        parts.append(pl.DataFrame(columns))
    grid = Grid.of(pl.concat(parts, how="diagonal"), pl.Series(starts), pl.Series(fields))
    # Two stray quotes make valid CSV out of all the rows between them.
    spanning = grid.text.select(pl.any_horizontal(pl.all().str.contains("\n"))).to_series().arg_true()
    if len(spanning):
        notes.append(
            f"Quotes join several lines into one row {len(spanning):,} time(s), "
            f"first at {grid.place(spanning[0])}."
        )
    return grid


def _records(text: str, separator: str, quoted: bool) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the line on which it starts."""
    reader = csv.reader(
        io.StringIO(text),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    start = 1
    try:
        for row in reader:
            yield start, row
            start = reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"line {start} opens a quote that does not close at the end of a field. "
            "Correct it, or pass --no-quotes if quotes in this file are ordinary characters."
        ) from None
