"""`pipeline report` and `pipeline export`: their flags, and where their output goes."""

import argparse
import json
import math
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.cli import terminal
from pipeline.cli.models import name_argument, results_url
from pipeline.cli.reply import Reply
from pipeline.errors import InputError, PipelineError
from pipeline.export import output
from pipeline.options.config import Config

if TYPE_CHECKING:
    from pipeline.commands.export import Exported

_FORMATS = ("sql", "xlsx", "json", "csv")


def report_arguments(parser: argparse.ArgumentParser) -> None:
    name_argument(parser)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE", help="the page to write")


def report(args: argparse.Namespace) -> Reply:
    output.check(args.output)
    from pipeline.commands.report import report

    # The results alone make a report. The source only adds the points around a fitted curve.
    source = None
    with suppress(InputError):
        source = _source_url(args)
    return _written(report(args.model, source, results_url(args)), "html", args.output)


def export_arguments(parser: argparse.ArgumentParser) -> None:
    name_argument(parser)
    parser.add_argument(
        "--format",
        type=str.lower,
        choices=_FORMATS,
        help="one SELECT, a workbook of live formulas, the stored model, or the predictions "
        "(default: by FILE's ending)",
    )
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="the file to write (default: standard output)"
    )


def export(args: argparse.Namespace) -> Reply:
    form = args.format or (args.output and args.output.suffix[1:].lower())
    if form not in _FORMATS:
        raise InputError("say what to export: --format sql, xlsx, json or csv.")
    if args.output:
        output.check(args.output)
    elif form == "xlsx":
        raise InputError("a workbook needs a file. Pass -o FILE.xlsx.")
    elif form == "csv" and args.json:
        raise InputError("CSV and --json cannot both go to standard output. Pass -o FILE.csv.")
    from pipeline.commands import export

    if form == "csv":
        with export.as_csv(args.model, results_url(args)) as done:
            return _delivered(done, form, args)
    if form == "json":
        return _delivered(export.as_json(args.model, results_url(args)), form, args)
    make = export.as_sql if form == "sql" else export.as_workbook
    return _delivered(make(args.model, _source_url(args), results_url(args)), form, args)


def _delivered(done: "Exported", form: str, args: argparse.Namespace) -> Reply:
    if args.output:
        return _written(done, form, args.output)
    if args.json:
        text = b"".join(done.chunks).decode()
        return Reply(_facts(done, form) | {"content": json.loads(text) if form == "json" else text}, "")
    _print(done)
    return Reply({}, "")


def _source_url(args: argparse.Namespace) -> str:
    return Config.read().source_url(args.db)


def _facts(done: "Exported", form: str) -> dict[str, Any]:
    return {"model": done.run.model, "run_id": done.run.run_id, "format": form}


def _written(done: "Exported", form: str, path: Path) -> Reply:
    size = output.write(path, done.chunks)
    said = f"Wrote {path} ({math.ceil(size / 1000):,} kB), from run {done.run.run_id} of {done.run.model}."
    return Reply(_facts(done, form) | {"file": str(path), "bytes": size}, said)


def _print(done: "Exported") -> None:
    try:
        for chunk in done.chunks:
            if sys.stdout.isatty():
                terminal.write(sys.stdout, chunk.decode().rstrip())
            else:
                # Text is escaped for a terminal. A file or a client needs the very bytes.
                sys.stdout.buffer.write(chunk)
        sys.stdout.flush()
    except BrokenPipeError:
        # A reader such as `head` has left. That is no failure.
        return
    except OSError as error:
        raise PipelineError(f"cannot write to standard output: {error.strerror or error}.") from None
