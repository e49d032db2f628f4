"""Our other commands and options, small and large. They have no peer: the times show what is out of line."""

import sys
from functools import partial

from benchmarks import sides
from benchmarks.case import Case
from benchmarks.process import measure
from benchmarks.shapes import LESSON, NUMERIC, Shape
from benchmarks.sides import OURS, Side, full_run
from benchmarks.workspace import LARGE, SMALL, Workspace

_API = """
import sys, pipeline
result = pipeline.run(table=sys.argv[1], name=sys.argv[2], force=True)
result.coefficients, result.metrics, result.predictions()
"""
_WEEKLY = (
    "--target",
    "price",
    "--time",
    "invoice_date",
    "--every",
    "week",
    "--by",
    "category",
    "--horizon",
    "8",
)


def _run(space: Workspace, rows: int, name: str, shape: Shape, options=(), sqlite: bool = False) -> Side:
    return full_run(space, space.source(shape, rows, sqlite), name, *options)


def _api(space: Workspace, rows: int, name: str) -> Side:
    source = space.source(NUMERIC, rows)
    script = [sys.executable, "-c", _API, source.table, name]
    return Side(
        lambda: measure(script, space.folder, PIPELINE_DATABASE_URL=space.url),
        prepare=full_run(space, source, name).prepare,
    )


def _load(space: Workspace, rows: int, name: str) -> Side:
    file = space.csv(NUMERIC, rows)
    return Side(lambda: sides.command(space, "load", file, "--table", name, "--replace"))


def _output(space: Workspace, rows: int, name: str, suffix: str) -> Side:
    verb = ["report", name] if suffix == "html" else ["export", name, "--format", suffix]
    file = space.folder / f"{name}.{suffix}"

    def write():
        file.unlink(missing_ok=True)
        return sides.command(space, *verb, "-o", file)

    return Side(write, prepare=full_run(space, space.source(NUMERIC, rows), name).run)


_SIDES = {
    "sqlite": partial(_run, shape=NUMERIC, sqlite=True),
    "api": _api,
    "gd": partial(_run, shape=NUMERIC, options=("--solver", "gd")),
    "search": partial(_run, shape=LESSON, options=("--search",)),
    "every": partial(_run, shape=LESSON, options=_WEEKLY),
    "load": _load,
    "report": partial(_output, suffix="html"),
    "export-sql": partial(_output, suffix="sql"),
    "export-json": partial(_output, suffix="json"),
    "export-xlsx": partial(_output, suffix="xlsx"),
}


def _case(space: Workspace, feature: str, size: str, rows: int) -> Case:
    name = f"{size}_{feature}".replace("-", "_")
    return Case(space.scaled(rows), {OURS: _SIDES[feature](space, rows, name)})


CASES = {
    f"{feature}-{size}": partial(_case, feature=feature, size=size, rows=rows)
    for feature in _SIDES
    for size, rows in (("small", SMALL), ("large", LARGE))
    # A workbook of live formulas has a size limit.
    if (feature, size) != ("export-xlsx", "large")
}
