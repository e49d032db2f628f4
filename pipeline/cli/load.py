"""`pipeline load`: its flags, and the account that it gives of a file."""

import argparse
from dataclasses import asdict, fields
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pipeline.load import Loaded


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a CSV, TSV, xlsx, xls or Parquet file")
    parser.add_argument("--table", required=True, metavar="T", help="the table to load it into")
    existing = parser.add_mutually_exclusive_group().add_argument
    existing("--replace", action="store_true", help="replace the table if it exists")
    existing("--append", action="store_true", help="add the rows to the table if it exists")
    key = parser.add_mutually_exclusive_group().add_argument
    key("--key", metavar="A,B", help="a new table's primary key (default: a leading id column, else row_id)")
    key(
        "--no-key", dest="key", action="store_const", const=[], help="number the rows even if they have an id"
    )

    layout = parser.add_argument_group("where the table is in the file").add_argument
    layout("--sheet", metavar="NAME", help="the sheet of a workbook that has several")
    layout("--encoding", metavar="NAME", help="such as utf-8, cp1252 or cp949 (default: detected)")
    layout("--separator", metavar="CHAR", help="such as ';' or tab (default: detected)")
    layout("--no-quotes", action="store_true", help="take quotes for ordinary characters")
    layout("--header-row", type=int, metavar="N", help="the row with the column names, or 0 for none")
    layout(
        "--skip-rows", type=row_numbers, action="extend", default=[], metavar="N,M", help="rows to leave out"
    )
    layout("--pad-rows", action="store_true", help="fill the end of short rows with NULL")
    layout("--keep-totals", action="store_true", help="keep a last row that looks like totals")

    values = parser.add_argument_group("what its values mean").add_argument
    values("--decimal", choices=["point", "comma"], help="the decimal mark of numbers such as 1.234")
    values("--date-format", metavar="FORMAT", help="such as %%d/%%m/%%Y")
    values("--na", action="append", default=[], metavar="TEXT", help="text that means missing (repeatable)")
    values("--text", action="append", default=[], metavar="A,B", help="columns to keep as text")
    values("--number", action="append", default=[], metavar="A,B", help="columns that must be numbers")
    values("--date", action="append", default=[], metavar="A,B", help="columns of dates such as 45322")


def row_numbers(text: str) -> list[int]:
    return [int(number) for number in text.split(",")]


def main(args: argparse.Namespace) -> tuple[dict[str, Any], str]:
    from pipeline.load import load
    from pipeline.load.options import Options

    options = {option.name: getattr(args, option.name) for option in fields(Options)}
    loaded = load(
        args.file, args.table, args.db, replace=args.replace, append=args.append, key=args.key, **options
    )
    return asdict(loaded), _account(loaded)


def _account(loaded: "Loaded") -> str:
    from rich.cells import cell_len, set_cell_size

    rows = f"{loaded.rows:,} row{'s' * (loaded.rows != 1)}"
    done = f"{rows} to {loaded.table}" if loaded.action == "appended" else f"{loaded.table} with {rows}"
    lines = [f"{loaded.action.capitalize()} {done}, from {_source(loaded.source)}.", ""]
    name_width = max(cell_len(column.name) for column in loaded.columns)
    type_width = max(len(column.type) for column in loaded.columns)
    for column in loaded.columns:
        remarks = [column.read_as, f"{column.nulls:,} NULL" if column.nulls else ""]
        name, remark = set_cell_size(column.name, name_width), "; ".join(filter(None, remarks))
        lines.append(f"  {name}  {column.type:{type_width}}  {remark}".rstrip())
    closing = list(loaded.notes)
    if loaded.key:
        own = loaded.key[0] in [column.name for column in loaded.columns]
        closing.insert(0, f"Key: {', '.join(loaded.key)}{'' if own else ', added to number the rows'}.")
    return "\n".join([*lines, "", *closing]).rstrip()


def _source(source: dict[str, str]) -> str:
    from pipeline.load.delimited import SEPARATORS

    if source["format"] == "text":
        separator = SEPARATORS.get(source["separator"], repr(source["separator"]))
        return f"{source['encoding']} text separated by {separator}"
    return f'the sheet "{source["sheet"]}"' if "sheet" in source else "Parquet"
