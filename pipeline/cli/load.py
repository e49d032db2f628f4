"""`pipeline load`: its flags, and the account that it gives of a file."""

import argparse
from dataclasses import asdict, fields
from typing import TYPE_CHECKING

from pipeline.cli import text
from pipeline.cli.reply import Reply
from pipeline.options.config import Config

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


def row_numbers(listing: str) -> list[int]:
    return [int(number) for number in listing.split(",")]


def main(args: argparse.Namespace) -> Reply:
    from pipeline.load import load
    from pipeline.load.options import Options

    options = {option.name: getattr(args, option.name) for option in fields(Options)}
    url = Config.read().source_url(args.db)
    loaded = load(
        args.file, args.table, url, replace=args.replace, append=args.append, key=args.key, **options
    )
    return Reply(asdict(loaded), _account(loaded))


def _account(loaded: "Loaded") -> str:
    rows = text.count(loaded.rows, "row")
    done = f"{rows} to {loaded.table}" if loaded.action == "appended" else f"{loaded.table} with {rows}"
    columns = [
        (c.name, c.type, "; ".join(filter(None, [c.read_as, f"{c.nulls:,} NULL" if c.nulls else ""])))
        for c in loaded.columns
    ]
    lines = [
        f"{loaded.action.capitalize()} {done}, from {_source(loaded.source)}.",
        "",
        *text.table(columns, "<<<"),
    ]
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
