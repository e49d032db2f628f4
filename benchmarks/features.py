"""Our other commands and options, at three sizes. They have no peer: the times show what is out of line."""

import sys
from collections.abc import Callable
from functools import partial

from benchmarks import sides
from benchmarks.case import Case
from benchmarks.comparisons import DAILY_FORECAST
from benchmarks.process import ROOT, Sample, measure
from benchmarks.shapes import DAILY, LESSON, NUMERIC, Shape
from benchmarks.sides import OURS, Side
from benchmarks.workspace import LARGE, SMALL, USUAL, Workspace

_RUN_FROM_PYTHON = """
import sys, pipeline
result = pipeline.run(table=sys.argv[1], name=sys.argv[2], force=True)
result.coefficients, result.metrics, result.predictions()
"""
_FIT_A_FRAME = """
import sys, pandas, pipeline
frame = pandas.read_parquet(sys.argv[1])
pipeline.fit(frame).predict(frame)
"""
_WEEKLY = (
    "--target",
    "price",
    "--by",
    "category",
    "--time",
    "invoice_date",
    "--every",
    "week",
    "--horizon",
    "8",
)
_NEW_SHARE = 0.01


def _first_run(
    space: Workspace, rows: int, name: str, shape: Shape, options: tuple[str, ...] = (), sqlite: bool = False
) -> Side:
    return sides.first_run(space, space.source(shape, rows, sqlite), name, *options)


def _python(space: Workspace, script: str, *arguments: object) -> Side:
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return Side(lambda: measure(command, ROOT, PIPELINE_DATABASE_URL=space.url))


def _run_from_python(space: Workspace, rows: int, name: str) -> Side:
    return _python(space, _RUN_FROM_PYTHON, space.source(NUMERIC, rows).table, name)


def _fit_a_frame(space: Workspace, rows: int, name: str) -> Side:
    file = space.folder / f"{name}.parquet"
    LESSON.frame(space.scaled(rows)).write_parquet(file)
    return _python(space, _FIT_A_FRAME, file)


def _load(space: Workspace, rows: int, name: str) -> Side:
    file = space.csv(NUMERIC, rows)
    return Side(lambda: sides.command(space, "load", file, "--table", name, "--replace"))


def _predict(space: Workspace, rows: int, name: str) -> Side:
    """Each time, another hundredth of the rows is new."""
    whole = space.source(NUMERIC, rows)

    def fit() -> None:
        space.execute(f"CREATE TABLE {name} LIKE {whole.table}", f"INSERT {name} SELECT * FROM {whole.table}")
        sides.command(space, "run", "--table", name)

    def grow_and_predict() -> Sample:
        [(last,)] = space.execute(f"SELECT MAX(id) FROM {name}")
        values = ", ".join([*NUMERIC.numbers, NUMERIC.target])
        new_rows = f"SELECT id + {last}, {values} FROM {whole.table} WHERE id <= {whole.rows * _NEW_SHARE}"
        space.execute(f"INSERT {name} {new_rows}")
        return sides.command(space, "predict", name)

    return Side(grow_and_predict, prepare=fit)


def _on_model(space: Workspace, rows: int, name: str, verb: str, options: tuple[str, ...] = ()) -> Side:
    """A command on the chosen model of the lesson's shape. "PLAIN" stands for the plain model's name."""
    table = space.source(LESSON, rows).table
    chosen, plain, file = f"chosen_{rows}", f"plain_{rows}", space.folder / name
    arguments = [{"PLAIN": plain, "FILE": file}.get(option, option) for option in options]

    def fit() -> None:
        sides.command(space, "run", "--table", table, "--name", chosen)
        if "PLAIN" in options:
            sides.command(space, "run", "--table", table, "--name", plain, "--formula", "price ~ .")

    def run() -> Sample:
        file.unlink(missing_ok=True)
        return sides.command(space, verb, chosen, *arguments)

    return Side(run, prepare=fit)


# Each is given the workspace, a number of rows, and a name that is its alone.
FEATURES: dict[str, Callable[[Workspace, int, str], Side]] = {
    "first-run": partial(_first_run, shape=LESSON),
    "sqlite": partial(_first_run, shape=NUMERIC, sqlite=True),
    "descent": partial(_first_run, shape=NUMERIC, options=("--solver", "gd")),
    "forecast-weekly": partial(_first_run, shape=LESSON, options=_WEEKLY),
    "forecast-daily": partial(_first_run, shape=DAILY, options=DAILY_FORECAST),
    "pipeline.run": _run_from_python,
    "pipeline.fit": _fit_a_frame,
    "predict": _predict,
    "explain": partial(
        _on_model, verb="explain", options=("--where", "age = 30 AND quantity = 1 AND price < 10")
    ),
    "whatif": partial(_on_model, verb="whatif", options=("--set", "quantity=+5%", "--by", "category")),
    "compare": partial(_on_model, verb="compare", options=("PLAIN",)),
    "report": partial(_on_model, verb="report", options=("-o", "FILE")),
    "export-sql": partial(_on_model, verb="export", options=("--format", "sql", "-o", "FILE")),
    "export-csv": partial(_on_model, verb="export", options=("--format", "csv", "-o", "FILE")),
    "load": _load,
}
SIZES = {"small": SMALL, "usual": USUAL, "large": LARGE}


def _case(space: Workspace, feature: str, size: str) -> Case:
    name = f"{size}_{feature}".replace("-", "_").replace(".", "_")
    return Case(space.scaled(SIZES[size]), {OURS: FEATURES[feature](space, SIZES[size], name)}, repeats=1)


CASES = {
    f"{feature}-{size}": partial(_case, feature=feature, size=size) for feature in FEATURES for size in SIZES
}
