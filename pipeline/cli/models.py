"""The commands that work with stored results."""

import argparse
import sys
from dataclasses import asdict
from typing import TYPE_CHECKING

from pipeline import formatting
from pipeline.cli.reply import Reply
from pipeline.cli.run import add_options, given_flags
from pipeline.errors import InputError
from pipeline.options.config import Config
from pipeline.options.job import SCORING

if TYPE_CHECKING:
    from pipeline.results.history import ListedRun

_SCORING_HELP = {
    "name": "with --from: publish NAME_predictions (default: the table's name)",
    "key": "with --from: the columns that identify a row",
    "where": "with --from: a condition on its rows",
}


def results_url(args: argparse.Namespace) -> str:
    return Config.read().results_url(args.results_db, args.db)


def name_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="NAME", help="the model")


def predict_arguments(parser: argparse.ArgumentParser) -> None:
    name_argument(parser)
    parser.add_argument(
        "--from", dest="other", metavar="OTHER", help="score this table, into OTHER_predictions"
    )
    add_options(parser, SCORING, _SCORING_HELP)


def predict(args: argparse.Namespace) -> Reply:
    from pipeline import api

    options = given_flags(args, SCORING)
    done = api.predict(args.model, args.other, db=args.db, results_db=args.results_db, **options)
    rows = formatting.count(done.rows - done.arrived, "row" if args.other else "new row")
    lines = [
        f"Scored {rows} into {done.view}, with run {done.run_id} of {done.model}.",
        *formatting.causes(done.notes),
    ]
    if done.arrived:
        lines.append(f"Scored {formatting.count(done.arrived, 'row')} again, whose actual value has arrived.")
    if done.outdated:
        lines.append(
            f"Changed in the source or gone from it, until the next run: "
            f"{formatting.count(done.outdated, 'row')}."
        )
    if live := done.live:
        lines.append(
            f"Live, over {formatting.count(live['n'], 'row')} with an actual value: "
            f"MSE {formatting.number(live['mse'], 6)}, RMSE {formatting.number(live['rmse'], 6)}, "
            f"beside the baseline's {formatting.number(live['baseline_rmse'], 6)}."
        )
    return Reply(asdict(done), "\n".join(lines))


def show(args: argparse.Namespace) -> Reply:
    from pipeline.cli import summary
    from pipeline.commands import lookup

    record = lookup.show(args.model, results_url(args))
    return summary.reply(record.run, record)


def runs_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", nargs="?", metavar="NAME", help="only this model's")
    parser.add_argument(
        "--limit", type=int, default=20, metavar="N", help="how many, newest first (default: 20)"
    )


def runs(args: argparse.Namespace) -> Reply:
    from pipeline.cli.summary import facts
    from pipeline.commands import lookup

    if not 0 < args.limit < 2**31:
        raise InputError("--limit takes a whole number from 1.")
    found = lookup.runs(args.model, args.limit, results_url(args))
    rows = list(map(_run_line, found))
    head = ("run  ", "model", "status", "started (UTC)", "rows", "test RMSE", "seconds", "error")
    lines = [*formatting.table([head, *rows], "><<<>>><"), "* is what the model's views show."]
    data = [facts(entry.run) | {"shown": entry.is_shown, "test_rmse": entry.rmse} for entry in found]
    return Reply({"runs": data}, "\n".join(lines) if found else "There are no runs yet.")


def _run_line(entry: "ListedRun") -> tuple[str, ...]:
    run = entry.run
    return (
        f"{run.run_id}{' *' if entry.is_shown else '  '}",
        run.model,
        run.status,
        f"{run.started_at:%Y-%m-%d %H:%M}",
        "" if run.rows_read is None else f"{run.rows_read:,}",
        formatting.number(entry.rmse, 6),
        f"{sum(run.seconds.values()):.1f}" if run.seconds else "",
        formatting.short(run.error or "", 70),
    )


def rollback_arguments(parser: argparse.ArgumentParser) -> None:
    name_argument(parser)
    parser.add_argument(
        "--to", type=int, metavar="RUN", help="a kept run (default: the one before the published)"
    )


def rollback(args: argparse.Namespace) -> Reply:
    from pipeline.commands import upkeep

    done = upkeep.rollback(args.model, args.to, results_url(args))
    said = f"The views of {done.model} now show run {done.run_id}"
    if done.previous_run_id not in (None, done.run_id):
        said += f", in place of run {done.previous_run_id}"
    return Reply(asdict(done), f"{said}.")


def drop_arguments(parser: argparse.ArgumentParser) -> None:
    name_argument(parser)
    parser.add_argument("--yes", action="store_true", help="do not ask")


def drop(args: argparse.Namespace) -> Reply:
    url = results_url(args)
    if not args.yes:
        question = f"This removes the views, predictions and history of {args.model}."
        if not sys.stdin.isatty():
            raise InputError(f"nothing was dropped. {question} Pass --yes to confirm.")
        print(f"{question} Go on? [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise InputError("nothing was dropped.")
    from pipeline.commands import upkeep

    model = upkeep.drop(args.model, url)
    return Reply(
        {"model": model, "status": "dropped"}, f"Dropped the results of {model}. Its source is untouched."
    )


def db_upgrade(args: argparse.Namespace) -> Reply:
    from pipeline.commands import upkeep
    from pipeline.db.schema import REVISION

    address, before = upkeep.upgrade(results_url(args))
    said = f"{address} {'is already at' if before == REVISION else 'is now at'} revision {REVISION}."
    return Reply({"previous": before, "revision": REVISION}, said)


def db_status(args: argparse.Namespace) -> Reply:
    from pipeline.commands import upkeep
    from pipeline.db.schema import REVISION

    address, found = upkeep.status(results_url(args))
    state = f"is at revision {found}" if found else "has no history tables"
    advice = (
        "which is the latest" if found == REVISION else f"and `pipeline db upgrade` brings it to {REVISION}"
    )
    data = {"revision": found, "latest": REVISION, "up_to_date": found == REVISION}
    return Reply(data, f"{address} {state}, {advice}.")
