"""The things that can be timed: a command of ours, or a peer."""

import json
import re
import sys
import sysconfig
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import polars as pl

from benchmarks.answers import Answer
from benchmarks.peers import bulk
from benchmarks.peers.task import VARIABLE, Fits, Task
from benchmarks.process import ROOT, Failure, Sample, measure
from benchmarks.workspace import Source, Workspace
from pipeline.db.database import Database
from pipeline.options.job import Job

OURS = "pipeline"
PROGRAM = str(Path(sysconfig.get_path("scripts")) / "pipeline")
_OUTPUTS = count(1)


@dataclass(frozen=True)
class Side:
    """`prepare` is called once, before the first `run`."""

    run: Callable[[], Sample]
    answer: Callable[[Sample], Answer] | None = None
    prepare: Callable[[], object] = lambda: None


def command(space: Workspace, *arguments: object, url: str | None = None) -> Sample:
    return measure([PROGRAM, *map(str, arguments)], space.folder, PIPELINE_DATABASE_URL=url or space.url)


def staged(sample: Sample, status: str | None = None) -> Sample:
    """Takes the stage times from what `--json` printed."""
    result = json.loads(sample.out)
    if status and result["status"] != status:
        raise Failure(f"the run was {result['status']}, not {status}.")
    sample.stages = result.get("seconds", {})
    return sample


def run(space: Workspace, source: Source, name: str, *options: str, force: bool = True) -> Sample:
    arguments = ["run", "--table", source.table, "--name", name, "--json", *options, *["--force"] * force]
    return staged(command(space, *arguments, url=source.url), "published" if force else "unchanged")


def first_run(space: Workspace, source: Source, name: str, *options: str) -> Side:
    """Of a new model each time. Migrations are paid for once in a database's life, so they are not timed."""
    numbers = count(1)
    return Side(
        lambda: run(space, source, f"{name}_{next(numbers)}", *options),
        prepare=lambda: command(space, "db", "upgrade", url=source.url),
    )


def nightly_run(space: Workspace, source: Source, name: str, *options: str) -> Side:
    """Of a model that has all of its kept runs, so that each run also pays for removing the oldest."""
    one = partial(run, space, source, name, *options)

    def fill() -> None:
        for _ in range(Job().keep_runs - _published_runs(space, source, name)):
            one()

    return Side(one, lambda _: published(space, source, name), fill)


def _published_runs(space: Workspace, source: Source, name: str) -> int:
    command(space, "db", "upgrade", url=source.url)
    with Database.at(source.url) as database, database.transaction() as connection:
        query = f"SELECT COUNT(*) FROM pipeline_runs WHERE model = '{name}' AND status = 'published'"
        return connection.exec_driver_sql(query).scalar_one()


def published(space: Workspace, source: Source, name: str) -> Answer:
    fits: Fits = {}
    for segment, term, *figures in space.execute(
        f"SELECT segment, term, estimate, std_error FROM {name}_coefficients"
    ):
        fits.setdefault(segment.rpartition("=")[2], {})[re.sub(r"^C\((\w+)\)", r"\1", term)] = tuple(figures)
    return Answer(_predictions(space, source, f"{name}_predictions"), fits)


def peer(space: Workspace, source: Source, script: str, **settings: Any) -> Side:
    shape = source.shape
    task = Task(
        url=space.peer_url,
        table=source.table,
        key=shape.key,
        key_type=shape.key_type,
        target=shape.target,
        numbers=shape.numbers,
        categories=list(shape.categories),
        output=f"peer_{next(_OUTPUTS)}",
        **settings,
    )

    def write_last_nights_rows() -> None:
        space.execute(
            *task.fresh_output,
            f"INSERT INTO {task.output} SELECT {task.key}, {task.target}, 0 FROM {task.table} ORDER BY 1",
        )

    return Side(
        lambda: script_of_peer(script, **{VARIABLE: json.dumps(task._asdict())}),
        lambda sample: Answer(_predictions(space, source, task.output), json.loads(sample.out)),
        write_last_nights_rows if task.careful else lambda: None,
    )


def script_of_peer(script: str, *arguments: str, **variables: str) -> Sample:
    return measure([sys.executable, "-m", f"benchmarks.peers.{script}", *arguments], ROOT, **variables)


def _predictions(space: Workspace, source: Source, table: str) -> pl.DataFrame:
    return bulk.query(space.peer_url, f"SELECT {source.shape.key}, actual, predicted FROM {table}")
