"""The commands, and the flags that they share."""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from pipeline.cli import decisions, export, load, models, run
from pipeline.cli.reply import Reply
from pipeline.errors import did_you_mean, without_passwords
from pipeline.version import VERSION

Arguments = Callable[[argparse.ArgumentParser], None] | None

_EXIT = "exit status: 0 done, 1 failed, 2 wrong usage or data, 3 rejected by --require, 75 try again later"


class _ArgumentParser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        formatter = partial(argparse.RawDescriptionHelpFormatter, max_help_position=26, width=100)
        super().__init__(**options, formatter_class=formatter, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {without_passwords(message)}\nSee `{self.prog} --help`.\n")

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """Each command refuses an unknown flag itself, since it knows the ones that come close."""
        parsed, unknown = super().parse_known_args(args, namespace)
        if unknown:
            # What follows an unknown flag is left out, as it may be a password.
            word = unknown[0].partition("=")[0] if unknown[0].startswith("--") else unknown[0]
            word = word[:2] if word[:1] == "-" and word[:2] != "--" else word
            self.error(f"{word} is not understood here.{did_you_mean(word, self._option_string_actions)}")
        return parsed, unknown


def build() -> argparse.ArgumentParser:
    parser = _ArgumentParser(
        prog="pipeline",
        description="Linear regression from a database table to result tables.",
        epilog=f"example:\n  pipeline demo\n\n{_EXIT}",
    )
    parser.add_argument("--version", action="version", version=f"pipeline {VERSION}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    add = partial(_add, commands)
    add("demo", "create a sample table and fit it", "", run.demo, None)
    add("run", "fit a model and publish its predictions", "--table retails", run.main, run.add_arguments)
    add("predict", "score new rows, or another table", "retails", models.predict, models.predict_arguments)
    add("show", "print the published model's summary", "retails", models.show, models.name_argument)
    add(
        "explain",
        "say what drives a model, or a row's prediction",
        "retails --where \"invoice_no = 'DEMO-00007'\"",
        decisions.explain,
        decisions.explain_arguments,
    )
    add(
        "whatif",
        "total the predictions before and after a change",
        "retails --set quantity=+1 --by category",
        decisions.whatif,
        decisions.whatif_arguments,
    )
    add(
        "compare",
        "test two models on the rows that both predict",
        "retails plain",
        decisions.compare,
        decisions.compare_arguments,
    )
    add("runs", "list the run history", "retails", models.runs, models.runs_arguments)
    add("rollback", "publish an earlier run again", "retails", models.rollback, models.rollback_arguments)
    add("drop", "remove a model and all of its results", "retails --yes", models.drop, models.drop_arguments)
    add("report", "write a page with plots", "retails -o report.html", export.report, export.report_arguments)
    add(
        "export",
        "write the model as SQL, a workbook or JSON",
        "retails --format sql",
        export.export,
        export.export_arguments,
    )
    add(
        "load",
        "load a CSV, Excel or Parquet file",
        "sales.csv --table sales",
        load.main,
        load.add_arguments,
        False,
    )
    about = "look at or apply the migrations"
    steps = commands.add_parser("db", help=about, description=about).add_subparsers(
        metavar="STEP", required=True
    )
    _add(steps, "upgrade", "apply the migrations, as `run` does by itself", "", models.db_upgrade, None)
    _add(steps, "status", "print the stored revision and this version's", "", models.db_status, None)
    return parser


def _add(
    commands: Any,
    name: str,
    about: str,
    example: str,
    main: Callable[[argparse.Namespace], Reply],
    arguments: Arguments,
    has_results: bool = True,
) -> None:
    parser = commands.add_parser(name, help=about, description=about)
    parser.epilog = f"example:\n  {parser.prog} {example}".rstrip()
    parser.usage = None if name not in ("run", "load", "predict") else f"%(prog)s {example} [OPTIONS]"
    parser.set_defaults(main=main, command=name)
    parser.add_argument("--db", metavar="URL", help="mysql://USER:PASSWORD@HOST/DATABASE or sqlite:///FILE")
    if has_results:
        parser.add_argument("--results-db", metavar="URL", help="where results are kept (default: --db)")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    if arguments:
        arguments(parser)
