"""`pipeline explain`, `whatif` and `compare`: their flags and their replies."""

import argparse
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from pipeline.api import arguments
from pipeline.cli.models import name_argument, results_url
from pipeline.cli.reply import Reply
from pipeline.options.config import Config

if TYPE_CHECKING:
    from pipeline.commands.decisions.subject import Subject


def explain_arguments(parser: argparse.ArgumentParser) -> None:
    name_argument(parser)
    parser.add_argument(
        "--where", metavar="SQL", help="split these rows' predictions into parts (up to 1,000 rows)"
    )


def explain(args: argparse.Namespace) -> Reply:
    from pipeline.export import answers

    if not (where := arguments.condition(args.where)):
        return _drivers(args)
    from pipeline.commands.decisions.explain import explain

    with _opened(args.model, args) as subject:
        explanation = explain(subject, where)
    return Reply(
        _facts(subject) | answers.explanation_data(explanation), answers.explanation_text(explanation)
    )


def _drivers(args: argparse.Namespace) -> Reply:
    from pipeline.commands import lookup
    from pipeline.export.answers import drivers_text

    record = lookup.show(args.model, results_url(args))
    run, drivers = record.run, record.figures.drivers.drop("run_id")
    data = {
        "model": run.model,
        "run_id": run.run_id,
        "target": run.summary.target,
        "drivers": drivers.to_dicts(),
        "effects": record.effects.get("drivers", []),
    }
    return Reply(data, drivers_text(run.model, run.summary.target, drivers, record.effects))


def whatif_arguments(parser: argparse.ArgumentParser) -> None:
    name_argument(parser)
    parser.add_argument(
        "--set",
        action="append",
        required=True,
        metavar="COL=CHANGE",
        help="price=+5%%, price=-0.5, or a new value: price=3, brand=Acme, celsius==-5; repeatable",
    )
    parser.add_argument("--by", metavar="A,B", help="give totals for each value of these columns")
    parser.add_argument("--where", metavar="SQL", help="change and total only these rows")


def whatif(args: argparse.Namespace) -> Reply:
    settings, by = arguments.settings(args.set), arguments.column_names(args.by)
    where = arguments.condition(args.where)
    from pipeline.commands.decisions.whatif import whatif
    from pipeline.export.answers import scenario_data, scenario_text

    with _opened(args.model, args) as subject:
        scenario = whatif(subject, settings, by, where)
    return Reply(_facts(subject) | scenario_data(scenario), scenario_text(subject.name, scenario))


def compare_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("first", metavar="A", help="a model")
    parser.add_argument("second", metavar="B", help="another model of the same target")


def compare(args: argparse.Namespace) -> Reply:
    from pipeline.commands.decisions.compare import compare_models
    from pipeline.export.answers import contest_data, contest_text

    with _opened(args.first, args) as first, _opened(args.second, args) as second:
        contest = compare_models(first, second)
    return Reply(contest_data(contest), contest_text(contest))


def _opened(name: str, args: argparse.Namespace) -> AbstractContextManager["Subject"]:
    from pipeline.commands import lookup
    from pipeline.commands.decisions.stored_model import StoredModel
    from pipeline.commands.decisions.subject import opened

    run = lookup.show(name, results_url(args)).run
    return opened(StoredModel.at(run, Config.read(), args.db, args.results_db))


def _facts(subject: "Subject") -> dict[str, Any]:
    return {"model": subject.name, "run_id": subject.run_id}
