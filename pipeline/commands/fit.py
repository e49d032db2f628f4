"""`pipeline.fit`: the stages of a run, on a frame and with no database."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from pipeline.commands.context import computing
from pipeline.commands.run import fit_score_evaluate
from pipeline.dataset.spool import detached, folder_for
from pipeline.errors import InputError, Rejected
from pipeline.evaluate.evaluation import Evaluation
from pipeline.extract.frame import OWNER, FrameSource, as_typed
from pipeline.fitting.choose import choose_terms
from pipeline.forecast.model import AnyModel
from pipeline.monitor import RunMonitor
from pipeline.options.gates import failed_gates
from pipeline.options.job import Job, flag, read_options
from pipeline.prepare.plan import Plan
from pipeline.prepare.planning import prepare
from pipeline.prepare.source_plan import plan_source
from pipeline.results.figures import ResultTables
from pipeline.results.layout import PUBLIC, public_names
from pipeline.score.predictions import FORECAST, SCORED, Predictions, carried_field, interval_ends

_NEED_A_DATABASE = ("table", "query", "store", "keep_runs", "force")


@dataclass(frozen=True, kw_only=True)
class FittedFrame:
    """`job` holds the options as they came to be settled. `predictions` has the columns of a run's view."""

    job: Job
    source: FrameSource
    model: AnyModel
    evaluation: Evaluation
    figures: ResultTables
    predictions: pl.DataFrame
    carried: Mapping[str, str]  # the name that each of the frame's columns has in `predictions`
    seconds: dict[str, float]


def fit(frame: object, given: Mapping[str, Any]) -> FittedFrame:
    for option in given:
        if option in (*_NEED_A_DATABASE, "db", "results_db"):
            raise InputError(f"{flag(option)} is an option of run. fit takes a frame, and stores nothing.")
    job = Job.of({"name": "frame", **read_options(given), "table": OWNER})
    source = FrameSource.of(frame).where(job.where)
    folder = folder_for(job.spool, secrets.token_hex(6))
    with RunMonitor(job.timeout) as monitor, computing(folder, monitor, job) as spool:
        with monitor.stage("extract"):
            asked = plan_source(job, source.columns, source.unique)
            rows = source.read(asked.wanted, spool)
        with monitor.stage("profile"):
            plan = choose_terms(prepare(asked, rows))
        with monitor.stage("fit"):
            model, predictions, evaluation = fit_score_evaluate(plan, {})
        names = public_names([plan.rows.columns[name] for name in plan.carried], PUBLIC)
        carried = dict(zip(plan.carried, names, strict=True))
        shown = _as_the_view(plan, carried, predictions)
    figures = ResultTables.of(0, evaluation)
    if failure := failed_gates(job.require, figures.test):
        raise Rejected(f"the fit is rejected: {failure}")
    return FittedFrame(
        job=Job.of({**plan.definition, "name": job.name}),
        source=source,
        model=model,
        # The sums that the standard errors came from can be large.
        evaluation=replace(evaluation, inferences=None),
        figures=figures,
        predictions=shown,
        carried=carried,
        seconds=monitor.seconds,
    )


def _as_the_view(plan: Plan, carried: Mapping[str, str], predictions: Predictions) -> pl.DataFrame:
    stored = detached(pl.concat((part.read() for part in predictions.parts), how="diagonal_relaxed"))
    predicted, kind = pl.col("predicted"), pl.col("kind")
    values = stored.select(
        "actual",
        predicted,
        residual=pl.col("actual") - predicted,
        **interval_ends(),
        kind=kind.replace_strict({SCORED: "scored", FORECAST: "forecast"}, default="fitted"),
        note="note",
    )
    own = [
        as_typed(stored[carried_field(place)], plan.rows.columns[name]).alias(public)
        for place, (name, public) in enumerate(carried.items())
    ]
    return pl.DataFrame([*own, *values])
