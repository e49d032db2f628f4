"""From a file to typed columns. Its first bytes, not its name, say which reader it needs."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path

from pipeline.errors import InputError
from pipeline.load import columns, delimited, layout, parquet, workbook
from pipeline.load.columns import Kind, TypedColumn
from pipeline.load.grid import MAX_BYTES
from pipeline.options.loading import LoadOptions


def read(
    path: Path, options: LoadOptions, stored: Mapping[str, Kind], notes: list[str]
) -> tuple[list[TypedColumn], dict[str, str]]:
    """The columns, and the format that they were found in."""
    data = _contents(path)
    if data.startswith(parquet.SIGNATURE):
        _refuse(options, "Parquet", *(option.name for option in fields(options)))
        return parquet.read(data, notes), {"format": "parquet"}
    if data.startswith(workbook.SIGNATURES):
        _refuse(options, "a workbook", "encoding", "separator", "no_quotes", "pad_rows")
        grid, sheet = workbook.read(data, options.sheet, notes)
        source = {"format": "workbook", "sheet": sheet}
    else:
        _refuse(options, "a text file", "sheet")
        encoding = options.encoding or delimited.encoding_of(data, notes)
        del data
        grid, separator = delimited.read(path, encoding, options, notes)
        source = {"format": "text", "encoding": encoding, "separator": separator}
    table = layout.columns(grid, options, notes)
    if len(table) == 1 and "separator" in source and not options.separator:
        notes.append("The file has one column. If it should have more, pass --separator.")
    return columns.typed(table, options, stored, source.get("separator"), notes), source


def _contents(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(
                f"{path} is larger than the limit of {MAX_BYTES >> 30} GiB. "
                "Split it, and load the parts with --append."
            )
        if not path.is_file():
            raise InputError(f"{path} is not a regular file.")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None


def _refuse(options: LoadOptions, kind: str, *names: str) -> None:
    for name in names:
        if (value := getattr(options, name)) or (name == "header_row" and value == 0):
            raise InputError(f"--{name.replace('_', '-')} does not apply to {kind}.")
