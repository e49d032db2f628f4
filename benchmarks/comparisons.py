"""The cases that have a target."""

from dataclasses import replace
from functools import partial

from benchmarks import sides
from benchmarks.answers import Answer
from benchmarks.case import Case, Samples, Verdict, at_most, faster, memory_under
from benchmarks.peers import bulk
from benchmarks.process import Failure, Sample, measure
from benchmarks.shapes import GROUPED, LESSON, NUMERIC, WIDE, Shape
from benchmarks.sides import FLOOR, OURS, Side, full_run, peer, write_floor
from benchmarks.workspace import LARGE, SMALL, Source, Workspace

_LIBRARIES = {"statsmodels": "with_statsmodels", "pyfixest": "with_pyfixest", "polars-ds": "with_polars_ds"}
_HEAVY = {
    "alembic",
    "connectorx",
    "matplotlib",
    "numpy",
    "pandas",
    "polars",
    "pyarrow",
    "scipy",
    "sqlalchemy",
}


def numeric(space: Workspace) -> Case:
    source = space.source(NUMERIC, LARGE)
    targets = [faster(5, "everyday"), faster(1, "tuned")]
    return Case(source.rows, _with_both_peers(space, source, "numeric"), targets)


def lesson(space: Workspace) -> Case:
    source = space.source(LESSON, LARGE)
    # Whether sorting the random keys first pays depends on the server, so the peer gets both tries.
    timed = _with_both_peers(space, source, "lesson") | {
        "tuned-sorted": peer(space, source, "tuned", sort=True)
    }
    return Case(source.rows, timed, [faster(4, "everyday"), faster(1.3, "tuned", "tuned-sorted")])


def small(space: Workspace) -> Case:
    source = space.source(NUMERIC, SMALL)
    return Case(source.rows, _with_both_peers(space, source, "small"), [faster(2, "everyday")])


def unchanged(space: Workspace) -> Case:
    source = space.source(NUMERIC, LARGE)
    first = full_run(space, source, "unchanged")
    ours = Side(lambda: sides.run(space, source, "unchanged", force=False), first.answer, first.run)
    return Case(source.rows, {OURS: ours, "tuned": peer(space, source, "tuned")}, [faster(2.5, "tuned")])


def predict(space: Workspace) -> Case:
    """After 1% new rows. The peer scores all rows, but fits on the old ones, so that the answers compare."""
    whole = space.source(NUMERIC, LARGE)
    source, old = replace(whole, table="growing"), round(whole.rows / 1.01)
    space.execute(
        f"CREATE TABLE growing LIKE {whole.table}", f"INSERT INTO growing SELECT * FROM {whole.table}"
    )

    def grow_and_predict() -> Sample:
        space.execute(f"DELETE FROM growing WHERE id > {old}")
        sides.run(space, source, "predict")
        space.execute(f"INSERT INTO growing SELECT * FROM {whole.table} WHERE id > {old}")
        return sides.staged(sides.command(space, "predict", "predict", "--json"))

    ours = replace(full_run(space, source, "predict"), run=grow_and_predict)
    tuned = peer(space, source, "tuned", fit_where=f"id <= {old}")
    return Case(source.rows, {OURS: ours, "tuned": tuned}, [faster(2.5, "tuned")])


def wide(space: Workspace) -> Case:
    source = space.source(WIDE, LARGE // 5)
    timed = {OURS: full_run(space, source, "wide"), **_libraries(space, source)}
    return Case(source.rows, timed, [faster(2, *_LIBRARIES)])


def segments(space: Workspace) -> Case:
    return _grouped(space, "segments", ["--features", ",".join(GROUPED.numbers), "--by", "store"], by="store")


def factor(space: Workspace) -> Case:
    formula = f"y ~ {' + '.join(GROUPED.numbers)} + C(sku)"
    return _grouped(space, "factor", ["--formula", formula], factor="sku")


def tenfold(space: Workspace, shape: Shape) -> Case:
    """Too large for the peers, so the check is that every row has a prediction."""
    source, name = space.source(shape, 10 * LARGE), f"{shape.name}_tenfold"

    def counted() -> Sample:
        sample = sides.run(space, source, name)
        [(stored,)] = space.execute(f"SELECT COUNT(predicted) FROM {name}_predictions")
        if stored != source.rows:
            raise Failure(f"{stored} predictions were stored for {source.rows} rows.")
        return sample

    timed = {
        OURS: replace(full_run(space, source, name), run=counted, answer=None),
        "tenth": replace(full_run(space, space.source(shape, LARGE), shape.name), answer=None),
        FLOOR: write_floor(space, source),
    }
    return Case(source.rows, timed, [at_most(11, "tenth"), memory_under(700)])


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
    return Case(space.scaled(LARGE), timed, [faster(2, "read_csv")])


def help_text(space: Workspace) -> Case:
    def light(_: Samples) -> Verdict:
        trace = measure([sides.PROGRAM, "--help"], space.folder, PYTHONPROFILEIMPORTTIME="1").err
        heavy = _HEAVY & {line.rpartition("|")[2].strip() for line in trace.splitlines()}
        return Verdict("no heavy import", ", ".join(sorted(heavy)) or "none", not heavy)

    return Case(0, {OURS: Side(lambda: sides.command(space, "--help"))}, [light])


def _with_both_peers(space: Workspace, source: Source, name: str) -> dict[str, Side]:
    peers = {script: peer(space, source, script) for script in ("everyday", "tuned")}
    return {OURS: full_run(space, source, name), **peers, FLOOR: write_floor(space, source)}


def _libraries(space: Workspace, source: Source, **model: str) -> dict[str, Side]:
    peers = {label: peer(space, source, script, **model) for label, script in _LIBRARIES.items()}
    return {**peers, FLOOR: write_floor(space, source)}


def _grouped(space: Workspace, name: str, options: list[str], **model: str) -> Case:
    source = space.source(GROUPED, LARGE)
    timed = {
        OURS: full_run(space, source, name, *options),
        "plain": replace(full_run(space, space.source(NUMERIC, LARGE), "numeric"), answer=None),
        **_libraries(space, source, **model),
    }
    return Case(source.rows, timed, [faster(2, *_LIBRARIES), at_most(1.5, "plain")])


CASES = {
    "numeric": numeric,
    "lesson": lesson,
    "unchanged": unchanged,
    "predict": predict,
    "wide": wide,
    "segments": segments,
    "factor": factor,
    "small": small,
    "help": help_text,
    "load": load,
    "numeric-10x": partial(tenfold, shape=NUMERIC),
    "lesson-10x": partial(tenfold, shape=LESSON),
}
