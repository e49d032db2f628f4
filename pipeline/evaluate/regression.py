"""Evaluates a fitted formula: its metrics, coefficients, diagnostics and findings."""

from dataclasses import replace

import polars as pl

from pipeline.dataset.sorting import sort
from pipeline.evaluate import drift
from pipeline.evaluate.checks.serial import durbin_watson
from pipeline.evaluate.coefficients import coefficient_table
from pipeline.evaluate.covariance import meat
from pipeline.evaluate.diagnostics import diagnose, failed_checks
from pipeline.evaluate.evaluation import Evaluation
from pipeline.evaluate.inference import Inference
from pipeline.evaluate.metrics import metrics_table
from pipeline.evaluate.plain import measure_plain
from pipeline.evaluate.summary import RunSummary
from pipeline.evaluate.validation import validate
from pipeline.evaluate.warnings import findings_of
from pipeline.fitting.solve import Solution
from pipeline.fitting.train import Trained, solve_all
from pipeline.linalg.arrays import Floats
from pipeline.model.per_fit import PerFit
from pipeline.model.spec import ModelSpec
from pipeline.prepare.plan import Plan
from pipeline.prepare.split import THE_MEAN
from pipeline.score.assess import Assessment
from pipeline.score.predictions import Predictions, carried_field


def evaluate(
    trained: Trained,
    plan: Plan,
    predictions: Predictions,
    assessment: Assessment,
    previous_profile: drift.DriftProfile,
) -> Evaluation:
    model, design = trained.model, trained.model.encoder.design
    labels = PerFit([""], plan.segments.levels.labels)
    inferences = _infer(trained, plan.spec)
    profile, shifts = drift.measure(plan.rows, design.formula, previous_profile)
    plain = trained.solutions
    if plan.spec.weights or plan.spec.ridge:
        plain = solve_all(trained.training, ModelSpec(formula=plan.spec.formula))
    serial = _serial_correlation(plain, plan, predictions, assessment)
    checks = inferences.map(diagnose, plain, assessment.residuals, serial, labels)
    frames = [frame for frame in (checks.pooled, shifts, checks.segmented) if frame is not None]
    diagnostics = pl.concat(frames, how="diagonal")
    train = metrics_table(assessment.train, model, "train", "fit", design.has_constant)
    test = validate(model, plan, assessment)
    baseline = plan.split.baseline_name if plan.split else THE_MEAN
    everything = replace(assessment, tally=predictions.tally)
    warnings = findings_of(model, inferences, everything, test.metrics.row(0, named=True), baseline, shifts)
    summary = RunSummary.of(
        plan,
        predictions.tally,
        fitted=int(model.pooled.rows[0]),
        not_fitted=dict(assessment.unfit.most_common()),
        remarks=test.remarks,
        findings=[*warnings, *failed_checks(diagnostics)],
        plain=measure_plain(plan),
    )
    return Evaluation(
        metrics=pl.concat([train, test.metrics]),
        coefficients=pl.concat(inferences.map(coefficient_table, labels)),
        diagnostics=diagnostics,
        summary=summary,
        profile=profile,
        costs=trained.solutions.own.costs,
    )


def _infer(trained: Trained, spec: ModelSpec) -> PerFit[Inference]:
    def of_fit(solution: Solution, by_segment: bool) -> Inference:
        robust = meat(trained.training, solution.fit, by_segment, spec.cluster) if spec.robust else None
        return Inference(
            solution=solution, meat=robust, clustered=bool(spec.cluster), penalised=bool(spec.ridge)
        )

    return trained.solutions.map(of_fit, trained.solutions.by_segment)


def _serial_correlation(
    solutions: PerFit[Solution], plan: Plan, predictions: Predictions, assessment: Assessment
) -> PerFit[Floats] | PerFit[None]:
    """Durbin-Watson's statistic, where the time or the key puts the rows in an order."""
    groups, spool = solutions.map(lambda solution: len(solution.fit.solved)), plan.rows.spool
    if plan.time:
        ties = [carried_field(i) for i in range(len(plan.key))] or ["tie"]
        return durbin_watson(spool, sort(spool, assessment.parts, ["day", *ties]), groups)
    return durbin_watson(spool, predictions.parts, groups) if plan.key else PerFit(None)
