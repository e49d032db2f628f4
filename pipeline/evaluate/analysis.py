"""From a plan to all that a run publishes: the model, its predictions, metrics, coefficients and checks."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from pipeline.dataset.rows import Dataset
from pipeline.dataset.sorting import sort
from pipeline.dataset.spool import Part
from pipeline.evaluate import drift, validation
from pipeline.evaluate.covariance import meat
from pipeline.evaluate.diagnostics import diagnose, failed_checks
from pipeline.evaluate.inference import Inference
from pipeline.evaluate.metrics import ErrorSums
from pipeline.evaluate.serial import durbin_watson
from pipeline.evaluate.validation import Split
from pipeline.evaluate.warnings import findings_of
from pipeline.fit.learn_design import TooFewRows, find_segments
from pipeline.fit.search import SAMPLE_ROWS, search
from pipeline.fit.seasons import seasonal_formula
from pipeline.fit.train import Trained, learn_encoder, solve_all, train
from pipeline.formula.binding import bind
from pipeline.model.encoder import Segments
from pipeline.model.model import Model
from pipeline.options.job import Job
from pipeline.prepare.periods import aggregate, future_rows
from pipeline.prepare.plan import Plan
from pipeline.prepare.timeline import Timeline
from pipeline.score.assess import Assessment, assess, score
from pipeline.score.predictions import Tally, carried_field


@dataclass(frozen=True)
class Setting:
    """The rows that the model sees, its final formula, and how it is to be tested (None: leave-one-out).

    `definition` is the job that a later bare run repeats.
    """

    plan: Plan
    definition: Job
    segments: Segments
    timeline: Timeline | None
    split: Split | None


@dataclass(frozen=True)
class Analysis:
    """`parts` hold the prediction rows, in the key's order."""

    model: Model
    parts: list[Part]
    tally: Tally
    metrics: pl.DataFrame
    coefficients: pl.DataFrame
    diagnostics: pl.DataFrame
    costs: list[tuple[int, float]]
    profile: drift.Profile
    summary: dict[str, Any]


def settle(plan: Plan) -> Setting:
    """Make the periods, and choose the terms that are left to choose, on the training rows alone."""
    job, rows, remarks, definition = plan.job, plan.rows, list(plan.remarks), plan.job
    segments, timeline, split = find_segments(rows, job.by), None, None
    identity = job.key or plan.used
    if job.time:
        if job.every:
            inputs = bind(job.formula, rows.columns).inputs if job.formula else ()
            numbers = [plan.target, *(name for name in inputs if name not in plan.carried)]
            rows, left_out = aggregate(rows, segments, job.time, job.every, numbers)
            identity, remarks = plan.carried, remarks + left_out
            job = replace(job, key=plan.carried)
        timeline = Timeline.of(rows, plan.job.time or "", plan.target, segments)
        if job.horizon:
            timeline.future(job.horizon)
        start = timeline.test_start(job, plan.rows.columns[timeline.column].date_format)
        split = validation.by_time(rows, timeline, start, plan.target, segments)
        if not job.formula:
            job = replace(
                job, formula=seasonal_formula(rows, job, segments, timeline, split.train), target=None
            )
    elif job.holdout:
        split = validation.by_hash(identity, job.holdout)
    if job.search and split:
        added, share = list[str](), SAMPLE_ROWS / rows.height
        # The fit and the test each say what too few rows mean for them.
        with suppress(TooFewRows):
            encoder = learn_encoder(rows, job, segments, split.train)
            added = search(
                rows, encoder, split.train, lambda batch: validation.draw(batch, identity) > 1 - share
            )
        remarks.append(f"The search added {', '.join(added) or 'nothing'}.")
        job = replace(job, formula=" + ".join([job.formula or "", *added]))
        definition = replace(definition, formula=job.formula, target=None, search=False)
    return Setting(replace(plan, job=job, rows=rows, remarks=remarks), definition, segments, timeline, split)


def analyse(setting: Setting, previous_profile: Mapping[str, Any]) -> Analysis:
    plan, segments = setting.plan, setting.segments
    job, rows = plan.job, plan.rows
    trained = train(rows, job, segments)
    model, design = trained.model, trained.model.encoder.design
    assessment = assess(rows, model, plan.carried, job.time)
    by_key = [carried_field(i) for i in range(len(job.key))]
    parts = sort(rows.spool, assessment.parts, by_key) if by_key else assessment.parts
    inferences = _infer(trained, job)
    labels = [[""], segments.levels.labels]
    profile, shifts = drift.measure(rows, design.formula, previous_profile)
    checks = _check(trained, inferences, assessment, job, parts, labels)
    test, remarks = _test(setting, model, assessment)
    tally = assessment.tally
    if setting.timeline and job.horizon:
        future = future_rows(rows, segments, setting.timeline.column, setting.timeline.future(job.horizon))
        forecast = score(future, model, plan.carried, forecast=True)
        parts, tally = parts + forecast.parts, tally + forecast.tally
    baseline = setting.split.baseline_name if setting.split else validation.THE_MEAN
    everything = replace(assessment, tally=tally)
    diagnostics = pl.concat([checks[0], shifts, *checks[1:]], how="diagonal")
    warnings = list(findings_of(model, inferences, everything, test.row(0, named=True), baseline, shifts))
    findings = [*warnings, *failed_checks(diagnostics)]
    summary = {
        "formula": job.formula,
        "target": plan.target,
        "key": job.key,
        "by": job.by,
        "time": job.time,
        "left_out": plan.excluded_columns,
        "rows": {
            "read": rows.height,
            "fitted": int(model.pooled.rows[0]),
            "predicted": tally.predicted,
            "forecast": tally.rows - rows.height,
        },
        "segments": len(segments),
        "notes": dict(tally.notes.most_common()),
        "not_fitted": dict(assessment.unfit.most_common()),
        "test": setting.split.description if setting.split else "leave-one-out",
        "baseline": baseline,
        "remarks": plan.remarks + remarks,
        "warnings": [warning.text for warning in warnings],
        "findings": [{"kind": f.kind, "code": f.code, "text": f.text} for f in findings],
    }
    return Analysis(
        model,
        parts,
        tally,
        pl.concat([assessment.train.table(model, "train", "fit", design.has_constant), test]),
        pl.concat(inference.table(names) for inference, names in zip(inferences, labels, strict=False)),
        diagnostics,
        trained.solutions[-1].costs,
        profile,
        summary,
    )


def _infer(trained: Trained, job: Job) -> list[Inference]:
    robust = job.std_errors != "classic"
    return [
        Inference(
            solution,
            meat(trained.training, solution.fit, bool(by_segment), job.cluster) if robust else None,
            bool(job.cluster),
            bool(job.ridge),
        )
        for by_segment, solution in enumerate(trained.solutions)
    ]


def _check(
    trained: Trained,
    inferences: list[Inference],
    assessment: Assessment,
    job: Job,
    by_key: list[Part],
    labels: list[list[str]],
) -> list[pl.DataFrame]:
    rows: Dataset = trained.training.rows
    plain = solve_all(trained.training, None) if job.weights or job.ridge else trained.solutions
    ties = [carried_field(i) for i in range(len(job.key))] or ["tie"]
    ordered = sort(rows.spool, assessment.parts, ["day", *ties]) if job.time else by_key
    sizes = [len(solution.fit.solved) for solution in plain]
    serial = durbin_watson(rows.spool, ordered, sizes) if job.time or job.key else [None] * len(sizes)
    return list(map(diagnose, inferences, plain, assessment.residuals, serial, labels))


def _test(setting: Setting, model: Model, assessment: Assessment) -> tuple[pl.DataFrame, list[str]]:
    """The test metrics, and remarks on the rows that they leave out."""
    plan, split = setting.plan, setting.split
    if not split:
        alone = assessment.train.rows - assessment.loo_errors.rows
        remark = f"Rows left out of the test, since no other row determines them (leverage 1): {alone:,}."
        return assessment.loo_errors.table(model, "test", "leave-one-out"), [remark] if alone else []
    try:
        model = train(plan.rows, plan.job, setting.segments, split.train).model
    except TooFewRows:
        nothing = ErrorSums.zeros(len(model.baseline)).table(model, "test", split.method)
        return nothing, [f"There are no test metrics: too few rows remain beside {split.description}."]
    errors, tested = validation.test_errors(plan.rows, model, split)
    if not tested:
        return errors.table(model, "test", split.method), [
            f"There are no test metrics: no row with a target falls in {split.description}."
        ]
    remark = (
        f"Rows left out of the test, since the training rows do not predict them: {tested - errors.rows:,}."
    )
    return errors.table(model, "test", split.method), [remark] if tested > errors.rows else []
