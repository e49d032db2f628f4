"""`pipeline run` and `pipeline demo`."""

import argparse
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from pipeline.cli.reply import Reply, failure
from pipeline.errors import InputError, PipelineError
from pipeline.monitor import log
from pipeline.options.config import EMBEDDED, FILE, Config
from pipeline.options.job import OPTIONS, RESHAPING, flag, read_options

# Of several failed jobs, a fault that needs a person outranks one that may pass.
_GRAVEST_FIRST = (1, 2, 3, 75, 0)
_NEXT = """
Try these in {client}:
  SELECT * FROM retails_predictions LIMIT 5;
  SELECT split, mse, rmse, baseline_rmse FROM retails_metrics;
Then:
  pipeline whatif retails --set quantity=+1 --by category{db}
  pipeline run --table retails --name weekly --time invoice_date --every week --horizon 8{db}
  pipeline report retails -o report.html{db}"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "jobs", nargs="*", metavar="JOB", help=f"jobs of {FILE} (default: all, without --table)"
    )
    for group in dict.fromkeys(option.group for option in OPTIONS.values()):
        add_options(parser.add_argument_group(group), [n for n, o in OPTIONS.items() if o.group == group])


def add_options(parser: Any, names: Collection[str], helps: Mapping[str, str] | None = None) -> None:
    for name in names:
        about = OPTIONS[name]
        how = {"action": "append" if OPTIONS[name].default == () else "store", "metavar": about.metavar}
        if not about.metavar:
            how = {"action": "store_true"}
        text = (helps or {}).get(name, about.help)
        parser.add_argument(flag(name), default=None, help=text.replace("%", "%%"), **how)


def given_flags(args: argparse.Namespace, names: Collection[str]) -> dict[str, Any]:
    """A list of columns may be given in several flags."""
    values = {name: getattr(args, name) for name in names}
    return {n: ",".join(v) if isinstance(v, list) and n != "require" else v for n, v in values.items()}


def main(args: argparse.Namespace) -> Reply:
    config, flags = Config.read(), read_options(given_flags(args, OPTIONS))
    naming, shaping = flags.keys() & {"table", "query", "name"}, flags.keys() & {*RESHAPING, "key"}
    if any("://" in job for job in args.jobs):
        raise InputError("a database's URL goes after --db.")
    if naming and args.jobs:
        raise InputError(
            f'"{args.jobs[0]}" would be a job, which does not go with {flag(min(naming))}. '
            "Put commas between columns, and quotes around a formula."
        )
    if not naming and not args.jobs and (shaping or not config.jobs):
        raise InputError(f"name the rows to read, with --table or --query, or a job of {FILE}.")
    urls = config.source_url(args.db), config.results_url(args.results_db, args.db)
    if naming:
        return _run(config, flags, None, *urls)
    replies = {}
    for name in args.jobs or config.jobs:
        log.info("job %s", name)
        try:
            replies[name] = _run(config, flags, name, *urls)
        except Exception as error:
            replies[name] = failure(error)
    return Reply(
        data={"jobs": [{"job": name, **reply.data} for name, reply in replies.items()]},
        text="\n\n".join(reply.text for reply in replies.values() if reply.text),
        status=min((reply.status for reply in replies.values()), key=_GRAVEST_FIRST.index),
        errors=tuple(f"job {name}: {error}" for name, reply in replies.items() for error in reply.errors),
    )


def demo(args: argparse.Namespace) -> Reply:
    from pipeline.commands.demo import TABLE, prepare

    config, default = Config.read(), f"sqlite:///{EMBEDDED}"
    url = config.source_url(args.db, default)
    prepare(url)
    reply = _run(Config(), {"table": TABLE}, None, url, config.results_url(args.results_db, args.db, default))
    client = f"`sqlite3 {EMBEDDED}`" if url == default else "your SQL client"
    return replace(
        reply, text=reply.text + "\n" + _NEXT.format(client=client, db=" --db URL" if args.db else "")
    )


def _run(
    config: Config, flags: Mapping[str, Any], job: str | None, source_url: str, results_url: str
) -> Reply:
    from pipeline.cli import summary
    from pipeline.commands.run import run
    from pipeline.options.request import RunRequest

    outcome = run(RunRequest.of(config, flags, job), source_url, results_url)
    reply = summary.reply(outcome.run, outcome.record)
    try:
        outcome.check()
    except PipelineError as error:
        return replace(reply, status=error.exit_status, errors=(str(error),))
    return reply
