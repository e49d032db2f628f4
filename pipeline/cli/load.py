"""`pipeline load`: its flags, and the account that it gives of a file."""

import argparse
from dataclasses import asdict, fields
from typing import TYPE_CHECKING, Any

from pipeline import formatting
from pipeline.cli.reply import Reply
from pipeline.options.config import Config
from pipeline.options.loading import LoadOptions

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

    groups: dict[str, Any] = {}
    for option in fields(LoadOptions):
        heading = option.metadata["group"]
        if heading not in groups:
            groups[heading] = parser.add_argument_group(heading)
        flag = f"--{option.name.replace('_', '-')}"
        groups[heading].add_argument(flag, default=argparse.SUPPRESS, **option.metadata["flag"])


def main(args: argparse.Namespace) -> Reply:
    from pipeline.load import load

    options = {option.name: getattr(args, option.name, option.default) for option in fields(LoadOptions)}
    url = Config.read().source_url(args.db)
    loaded = load(
        args.file, args.table, url, replace=args.replace, append=args.append, key=args.key, **options
    )
    return Reply(asdict(loaded), _account(loaded))


def _account(loaded: "Loaded") -> str:
    rows = formatting.count(loaded.rows, "row")
    done = f"{rows} to {loaded.table}" if loaded.action == "appended" else f"{loaded.table} with {rows}"
    columns = [
        (c.name, c.type, "; ".join(filter(None, [c.read_as, f"{c.nulls:,} NULL" if c.nulls else ""])))
        for c in loaded.columns
    ]
    lines = [
        f"{loaded.action.capitalize()} {done}, from {_source(loaded.source)}.",
        "",
        *formatting.table(columns, "<<<"),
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
