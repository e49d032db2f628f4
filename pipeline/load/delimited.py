"""Reads CSV and its relatives into a grid."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import cast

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
_BEYOND_ASCII = re.compile(rb"[\x80-\xff]")
_SPANS_LINES = pl.any_horizontal(pl.all().str.contains("\n"))
_SAMPLE_CHARACTERS = 200_000
# The file is taken a piece at a time, so that its text is never in memory beside its cells.
_BLOCK_CHARACTERS = 2_000_000
_BATCH_ROWS = 20_000


def encoding_of(data: bytes, notes: list[str]) -> str:
    """The detector's guess. Where it is unsure, its next guess must give the same text."""
    best, *others = chardet.detect_all(
        data, ignore_threshold=True, max_bytes=MAX_BYTES, include_encodings=_ENCODINGS
    )
    encoding = best["encoding"]
    if encoding is None:
        raise InputError("the file is not CSV, TSV, Excel or Parquet. If it is text, pass its --encoding.")
    if encoding.lower().startswith(("utf", "ascii")):
        return encoding
    if best["confidence"] < chardet.MINIMUM_THRESHOLD and others and (rival := others[0]["encoding"]):
        for number, line in enumerate(io.BytesIO(data), 1):
            if not line.isascii() and line.decode(encoding, "replace") != line.decode(rival, "replace"):
                raise InputError(
                    f"the file's encoding is not clear: line {number} reads {_sample(line, encoding)} in "
                    f"{encoding}, and {_sample(line, rival)} in {rival}. Pass --encoding with the right one, "
                    "or another such as cp1258, or save the file as UTF-8."
                )
    notes.append(
        f"The encoding {encoding} is a guess. If {_sample(data, encoding)} looks wrong, pass --encoding."
    )
    return encoding


def _sample(data: bytes, encoding: str) -> str:
    """The text around the first letter beyond ASCII."""
    letter = _BEYOND_ASCII.search(data)
    at = letter.start() if letter else 0
    return excerpt(data[max(0, at - 15) : at + 40].decode(encoding, "ignore").strip())


def read(path: Path, encoding: str, options: LoadOptions, notes: list[str]) -> tuple[Grid, str]:
    """The cells, and the separator between them."""
    first = next(_blocks(path, encoding), "")
    if _DOCUMENT.match(first):
        raise InputError("the file holds HTML, XML or JSON. Save it as CSV or xlsx.")
    csv.field_size_limit(MAX_BYTES)
    separator, start = options.separator, 0
    if declared := re.match(r'"?sep=([\t -!#-~])"?\W*?\n', first):
        separator, start = separator or declared[1], declared.end() - 1
    separator = separator or _separator(first[:_SAMPLE_CHARACTERS])

    def blocks() -> Iterator[str]:
        return chain([first[start:]], islice(_blocks(path, encoding), 1, None))

    quoted = not options.no_quotes
    try:
        return Grid.joined(_read_regular(blocks(), separator, quoted)), separator
    except _Irregular:
        pass
    return Grid.joined(_read_any(blocks(), separator, quoted, notes)), separator


def _blocks(path: Path, encoding: str) -> Iterator[str]:
    """Whole lines of the text, with one kind of line end and one Unicode form."""
    try:
        with path.open(encoding=encoding) as file:
            block = file.read(_BLOCK_CHARACTERS).removeprefix("\ufeff")
            while block:
                yield unicodedata.normalize("NFC", block + file.readline())
                block = file.read(_BLOCK_CHARACTERS)
    except LookupError:
        raise InputError(
            f'--encoding "{encoding}" is unknown. Try one like utf-8, cp1252 or cp949.'
        ) from None
    except UnicodeError as error:
        reason = getattr(error, "reason", error)
        raise InputError(f"the file is not {encoding} text ({reason}). Pass its --encoding.") from None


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


class _Irregular(Exception):
    """The file needs `_read_any`."""


def _read_regular(blocks: Iterable[str], separator: str, may_quote: bool) -> Iterator[Grid]:
    """Ten times as fast as `_read_any`, for files with one row to a line and quotes only around fields."""
    if separator == " ":
        raise _Irregular
    first_row = 1
    for block in blocks:
        text, quoted = block.removesuffix("\n"), may_quote and '"' in block
        fields = _count_fields(text, separator, quoted)
        width = cast(int, fields.max())
        check_size(first_row + len(fields) - 1, width)
        # polars takes the width from the first line, which in the file may be a title.
        header = separator.join(f'"{i}"' if quoted else chr(0x100 + i) for i in range(width))
        cells = pl.read_csv(
            f"{header}\n{text}\n".encode(),
            separator=separator,
            quote_char='"' if quoted else None,
            infer_schema=False,
        )
        yield Grid.of(cells, pl.int_range(first_row, first_row + len(fields), eager=True), fields)
        first_row += len(fields)


def _count_fields(text: str, separator: str, quoted: bool) -> pl.Series:
    lines = pl.Series([text]).str.split("\n").explode()
    if quoted:
        mark = rf"\x{ord(separator):02x}"
        field = rf'(?:"(?:[^"]|"")*"|[^"{mark}]*)'
        if not lines.str.contains(rf"\A{field}(?:{mark}{field})*\z").all():
            raise _Irregular
        lines = lines.str.replace_all('"[^"]*"', "")
    return lines.str.count_matches(separator, literal=True) + 1


def _read_any(blocks: Iterable[str], separator: str, quoted: bool, notes: list[str]) -> Iterator[Grid]:
    records = _records(chain.from_iterable(map(io.StringIO, blocks)), separator, quoted)
    spanning: list[int] = []
    while batch := list(islice(records, _BATCH_ROWS)):
        fields = [len(row) for _, row in batch]
        width = max(1, *fields)
        check_size(len(batch), width)
        rows = [row + [""] * (width - len(row)) for _, row in batch]
        columns = {
            str(i): pl.Series(cells, dtype=pl.String) for i, cells in enumerate(zip(*rows, strict=True))
        }
        grid = Grid.of(pl.DataFrame(columns), pl.Series([start for start, _ in batch]), pl.Series(fields))
        spanning.extend(grid.rows.filter(grid.text.select(_SPANS_LINES).to_series()))
        yield grid
    # Two stray quotes make valid CSV out of all the rows between them.
    if spanning:
        notes.append(
            f"Quotes join several lines into one row {len(spanning):,} time(s), first at line {spanning[0]}."
        )


def _records(lines: Iterable[str], separator: str, quoted: bool) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the line on which it starts."""
    reader = csv.reader(
        lines,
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
