"""The things that can be timed: a command of ours, a peer, the write floor."""

import json
import re
import sys
import sysconfig
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import polars as pl

from benchmarks import floor
from benchmarks.answers import Answer
from benchmarks.peers import bulk
from benchmarks.peers.task import VARIABLE, Fits, Task
from benchmarks.process import ROOT, Failure, Sample, measure
from benchmarks.workspace import Source, Workspace

OURS, FLOOR = "pipeline", "write floor"
PROGRAM = str(Path(sysconfig.get_path("scripts")) / "pipeline")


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


def full_run(space: Workspace, source: Source, name: str, *options: str) -> Side:
    """Migrations are paid for once in a database's life, so they are not timed."""
    return Side(
        lambda: run(space, source, name, *options),
        lambda _: published(space, source, name),
        lambda: command(space, "db", "upgrade", url=source.url),
    )


def published(space: Workspace, source: Source, name: str) -> Answer:
    fits: Fits = {}
    for segment, term, *figures in space.execute(
        f"SELECT segment, term, estimate, std_error FROM {name}_coefficients"
    ):
        fits.setdefault(segment.rpartition("=")[2], {})[re.sub(r"^C\((\w+)\)", r"\1", term)] = tuple(figures)
    return Answer(_predictions(space, source, f"{name}_predictions"), fits)


def peer(space: Workspace, source: Source, script: str, **settings: Any) -> Side:
    shape, output = source.shape, f"peer_{script}"
    task = Task(
        *(space.peer_url, source.table, shape.key, shape.key_type, shape.target),
        *(shape.numbers, list(shape.categories), output),
        **settings,
    )
    return Side(
        lambda: script_of_peer(script, **{VARIABLE: json.dumps(task._asdict())}),
        lambda sample: Answer(_predictions(space, source, output), json.loads(sample.out)),
    )


def script_of_peer(script: str, *arguments: str, **variables: str) -> Sample:
    return measure([sys.executable, "-m", f"benchmarks.peers.{script}", *arguments], ROOT, **variables)


def write_floor(space: Workspace, source: Source) -> Side:
    inserts = cache(lambda: floor.statements(space, source))
    return Side(lambda: floor.write(space, source, inserts()))


def _predictions(space: Workspace, source: Source, table: str) -> pl.DataFrame:
    return bulk.query(space.peer_url, f"SELECT {source.shape.key}, actual, predicted FROM {table}")
