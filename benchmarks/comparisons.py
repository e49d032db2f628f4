"""The cases that have a target."""

from dataclasses import replace
from functools import partial

from benchmarks import sides
from benchmarks.answers import Answer
from benchmarks.case import Case, Samples, Verdict, adds_at_most, faster, memory_under
from benchmarks.peers import bulk
from benchmarks.process import Failure, Sample, measure
from benchmarks.shapes import (
    DAILY,
    DAYS,
    GROUPED,
    LESSON,
    MANY_SEGMENTS,
    NUMERIC,
    UNKNOWN,
    WIDE,
    WIDE_SEGMENTS,
    Shape,
)
from benchmarks.sides import OURS, Side, first_run, nightly_run, peer
from benchmarks.workspace import LARGE, SMALL, Source, Workspace
from tests.imports import heavy_imports

MEMORY_LIMIT = 1500  # megabytes
DAILY_FORECAST = ("--target", "y", "--by", "product", "--time", "day", "--horizon", "28")
_LIBRARIES = {"statsmodels": "with_statsmodels", "pyfixest": "with_pyfixest", "polars-ds": "with_polars_ds"}


def numeric(space: Workspace) -> Case:
    source = space.source(NUMERIC, LARGE)
    targets = [faster(5, "everyday"), faster(1.2, "careful")]
    return Case(source.rows, _beside_scripts(space, source, "numeric"), targets)


def lesson(space: Workspace) -> Case:
    source = space.source(LESSON, LARGE)
    # Whether sorting the random keys first pays depends on the server, so the peers get both tries.
    timed = _beside_scripts(space, source, "lesson") | {
        "tuned-sorted": peer(space, source, "tuned", sort=True),
        "careful-sorted": peer(space, source, "tuned", sort=True, careful=True),
    }
    targets = [faster(1.4, "careful", "careful-sorted"), faster(1, "tuned", "tuned-sorted")]
    return Case(source.rows, timed, targets)


def small(space: Workspace) -> Case:
    source = space.source(NUMERIC, SMALL)
    return Case(source.rows, _beside_scripts(space, source, "small"), [faster(3, "everyday")])


def unchanged(space: Workspace) -> Case:
    source = space.source(NUMERIC, LARGE)
    ours = replace(
        _plain_run(space, source, "numeric"), run=lambda: sides.run(space, source, "numeric", force=False)
    )
    return Case(source.rows, {OURS: ours, "tuned": peer(space, source, "tuned")}, [faster(4, "tuned")])


def scored(space: Workspace) -> Case:
    source = space.source(UNKNOWN, LARGE)
    timed = {
        OURS: replace(_plain_run(space, source, "scored", "--store", "scored"), answer=None),
        "full run": replace(_plain_run(space, source, "unknown"), answer=None),
    }
    return Case(source.rows, timed, [faster(2.5, "full run")])


def choosing(space: Workspace, shape: Shape) -> Case:
    """Neither side stores a row, since the time of that varies by more than choosing takes."""
    source = space.source(shape, LARGE)
    timed = {
        OURS: first_run(space, source, f"chosen_{shape.name}", "--store", "scored"),
        "plain model": first_run(space, source, f"plain_{shape.name}", "--store", "scored", *_plain(shape)),
    }
    return Case(source.rows, timed, [adds_at_most(1.5, "plain model")])


def wide(space: Workspace) -> Case:
    source = space.source(WIDE, LARGE // 5)
    return _beside_libraries(space, source, _plain_run(space, source, "wide"))


def segments(space: Workspace) -> Case:
    source = space.source(GROUPED, LARGE)
    return _beside_libraries(
        space, source, _plain_run(space, source, "segments", "--by", "store"), by="store"
    )


def factor(space: Workspace) -> Case:
    source = space.source(GROUPED, LARGE)
    ours = nightly_run(space, source, "factor", "--formula", f"y ~ {' + '.join(GROUPED.numbers)} + C(sku)")
    return _beside_libraries(space, source, ours, factor="sku")


def memory(space: Workspace, shape: Shape, rows: int, options: tuple[str, ...]) -> Case:
    """Too large or too odd for the peers, so the check is that every row has been read."""
    source = space.source(shape, rows)
    ours = first_run(space, source, f"memory_{shape.name}", *options)

    def counted() -> Sample:
        sample = ours.run()
        [(read,)] = space.execute("SELECT rows_read FROM pipeline_runs ORDER BY run_id DESC LIMIT 1")
        if read != source.rows:
            raise Failure(f"{read} of {source.rows} rows were read.")
        return sample

    return Case(source.rows, {OURS: replace(ours, run=counted)}, [memory_under(MEMORY_LIMIT)], repeats=1)


def load(space: Workspace) -> Case:
    file = space.csv(LESSON, LARGE)

    def stored(table: str, _: Sample) -> Answer:
        # Not the date, which pandas leaves as text.
        columns = "invoice_no, category, shopping_mall, CAST(age AS SIGNED) AS age, price * 1e0 AS price"
        return Answer(bulk.query(space.peer_url, f"SELECT {columns} FROM {table}"))

    timed = {
        OURS: Side(
            lambda: sides.command(space, "load", file, "--table", "loaded", "--replace"),
            partial(stored, "loaded"),
        ),
        "read_csv": Side(
            lambda: sides.script_of_peer("read_csv", str(file), "peer_loaded", BENCHMARK_URL=space.peer_url),
            partial(stored, "peer_loaded"),
        ),
    }
    file_megabytes = file.stat().st_size / 1e6
    return Case(space.scaled(LARGE), timed, [faster(2, "read_csv"), memory_under(4 * file_megabytes)])


def help_text(space: Workspace) -> Case:
    def light(_: Samples) -> Verdict:
        heavy = heavy_imports(
            measure([sides.PROGRAM, "--help"], space.folder, PYTHONPROFILEIMPORTTIME="1").err
        )
        return Verdict("no heavy import", ", ".join(sorted(heavy)) or "none", not heavy)

    return Case(0, {OURS: Side(lambda: sides.command(space, "--help"))}, [light])


def _plain(shape: Shape) -> tuple[str, ...]:
    """The options for the model that the peers fit."""
    return ("--target", shape.target, "--features", ",".join([*shape.numbers, *shape.categories]))


def _plain_run(space: Workspace, source: Source, name: str, *options: str) -> Side:
    return nightly_run(space, source, name, *_plain(source.shape), *options)


def _beside_scripts(space: Workspace, source: Source, name: str) -> dict[str, Side]:
    return {
        OURS: _plain_run(space, source, name),
        "everyday": peer(space, source, "everyday"),
        "tuned": peer(space, source, "tuned"),
        "careful": peer(space, source, "tuned", careful=True),
    }


def _beside_libraries(space: Workspace, source: Source, ours: Side, **model: str) -> Case:
    peers = {
        label: peer(space, source, script, careful=True, **model) for label, script in _LIBRARIES.items()
    }
    return Case(source.rows, {OURS: ours, **peers}, [faster(1.2, *_LIBRARIES)])


CASES = {
    "numeric": numeric,
    "lesson": lesson,
    "unchanged": unchanged,
    "small": small,
    "scored": scored,
    "wide": wide,
    "segments": segments,
    "factor": factor,
    "load": load,
    "choosing-numeric": partial(choosing, shape=NUMERIC),
    "choosing-lesson": partial(choosing, shape=LESSON),
    "help": help_text,
    "memory-wide-segments": partial(
        memory, shape=WIDE_SEGMENTS, rows=49_000, options=(*_plain(WIDE_SEGMENTS), "--by", "store")
    ),
    "memory-many-segments": partial(
        memory, shape=MANY_SEGMENTS, rows=LARGE, options=(*_plain(MANY_SEGMENTS), "--by", "store")
    ),
    # Storing its eleven million past days would add minutes, and no memory.
    "memory-daily-series": partial(
        memory, shape=DAILY, rows=10_000 * DAYS, options=(*DAILY_FORECAST, "--store", "scored")
    ),
}
