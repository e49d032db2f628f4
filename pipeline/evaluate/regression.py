"""Evaluates a fitted formula: its metrics, coefficients, diagnostics and findings."""

import polars as pl

from pipeline.dataset.sorting import sort
from pipeline.evaluate import drift
from pipeline.evaluate.checks import outcomes, statistics
from pipeline.evaluate.checks.assumptions import Assumptions
from pipeline.evaluate.checks.formula import formula_findings
from pipeline.evaluate.checks.serial import durbin_watson
from pipeline.evaluate.coefficients import coefficient_table
from pipeline.evaluate.covariance import meat
from pipeline.evaluate.diagnostics import diagnose
from pipeline.evaluate.evaluation import Evaluation
from pipeline.evaluate.inference import Inference
from pipeline.evaluate.metrics import metrics_table
from pipeline.evaluate.plain import measure_plain
from pipeline.evaluate.summary import RunSummary
from pipeline.evaluate.validation import Validation, validate
from pipeline.fitting.grouping import Portion
from pipeline.fitting.solve import Solution
from pipeline.fitting.train import Trained, solve_all
from pipeline.linalg.arrays import Floats
from pipeline.model.intervals import ClassicInterval
from pipeline.model.per_fit import PerFit
from pipeline.model.spec import ModelSpec
from pipeline.prepare.plan import Plan
from pipeline.prepare.split import THE_MEAN
from pipeline.score.assess import Assessment
from pipeline.score.predictions import Predictions, carried_field
from pipeline.score.residuals import Residuals


def evaluate(
    trained: Trained,
    plan: Plan,
    predictions: Predictions,
    assessment: Assessment,
    previous_profile: drift.DriftProfile,
    test: Validation | None = None,
    baseline: str | None = None,
) -> Evaluation:
    """A forecast's backtests give the `test`, and its `baseline` in words. Else the plan's split does."""
    model, design = trained.model, trained.model.encoder.design
    labels = PerFit([""], plan.segments.levels.labels)
    inferences = _infer(trained, plan.spec)
    profile, shifts = drift.measure(plan.rows, drift.variables_of(design.formula), previous_profile)
    assumptions = _assumptions(trained, inferences, plan, predictions, assessment)
    checks = assumptions.map(diagnose, labels)
    frames = [frame for frame in (checks.pooled, shifts, checks.segmented) if frame is not None]
    diagnostics = pl.concat(frames, how="diagonal")
    train = metrics_table(assessment.train, model.centres, "train", "fit", design.has_constant)
    test = test or validate(trained, plan, assessment)
    baseline = baseline or (plan.split.baseline_name if plan.split else THE_MEAN)
    findings = [
        *formula_findings(plan, model.encoder.reader, assumptions),
        *outcomes.negative_predictions(plan.target, predictions.tally, assessment.lowest),
        *outcomes.drifted(shifts),
    ]
    # A model without inputs is the baseline, and a constant target has a finding of its own.
    if design.formula.variables and trained.solutions.pooled.moments.target_variation[0]:
        has_wild_value = any(finding.code == "wild_value" for finding in findings)
        remedy = "Mend the wild value first." if has_wild_value else None
        findings.extend(outcomes.against_baseline(plan, test.metrics, baseline, remedy))
    summary = RunSummary.of(
        plan,
        predictions.tally,
        fitted=int(model.pooled.rows[0]),
        not_fitted=dict(assessment.unfit.most_common()),
        remarks=test.remarks,
        coverage=test.coverage,
        findings=findings,
        plain=measure_plain(plan),
    )
    return Evaluation(
        metrics=pl.concat([train, test.metrics]),
        coefficients=pl.concat(inferences.map(coefficient_table, labels)),
        diagnostics=diagnostics,
        summary=summary,
        profile=profile,
        costs=trained.solutions.own.costs,
        inferences=inferences,
    )


def _infer(trained: Trained, spec: ModelSpec) -> PerFit[Inference]:
    def of_fit(solution: Solution, portions: list[Portion]) -> Inference:
        robust = meat(trained.training, solution.fit, portions, spec.cluster) if spec.robust else None
        return Inference(
            solution=solution, meat=robust, clustered=bool(spec.cluster), penalised=bool(spec.ridge)
        )

    return trained.solutions.map(of_fit, trained.training.portions)


def _assumptions(
    trained: Trained,
    inferences: PerFit[Inference],
    plan: Plan,
    predictions: Predictions,
    assessment: Assessment,
) -> PerFit[Assumptions]:
    # Breusch and Pagan's regression has neither weights nor a penalty.
    plain = trained.solutions
    if plan.spec.weights or plan.spec.ridge:
        plain = solve_all(trained.training, ModelSpec(formula=plan.spec.formula))

    def of_fit(
        inference: Inference, unweighted: Solution, residuals: Residuals, serial: Floats | None
    ) -> Assumptions:
        return Assumptions(
            inference=inference,
            durbin_watson=serial,
            variance=statistics.breusch_pagan(unweighted, residuals),
            normality=statistics.jarque_bera(inference.solution.fit.rows, residuals),
            classic_intervals=isinstance(trained.model.interval, ClassicInterval),
        )

    serial = _serial_correlation(plain, plan, predictions, assessment)
    return inferences.map(of_fit, plain, assessment.residuals, serial)


def _serial_correlation(
    solutions: PerFit[Solution], plan: Plan, predictions: Predictions, assessment: Assessment
) -> PerFit[Floats] | PerFit[None]:
    """Durbin-Watson's statistic, where the time or the key puts the rows in an order."""
    groups, spool = solutions.map(lambda solution: len(solution.fit.solved)), plan.rows.spool
    if plan.time:
        ties = [carried_field(i) for i in range(len(plan.key))] or ["tie"]
        return durbin_watson(spool, sort(spool, assessment.parts, ["day", *ties]), groups)
    return durbin_watson(spool, predictions.parts, groups) if plan.key else PerFit(None)
