"""`pipeline run`: extract, prepare, fit, score, evaluate, publish."""

from dataclasses import replace

from pipeline.commands.context import RunContext, computing, run_context
from pipeline.commands.continuity import check_same_meaning, continue_from
from pipeline.dataset.spool import Spool
from pipeline.evaluate.drift import DriftProfile
from pipeline.evaluate.evaluation import Evaluation
from pipeline.extract.scan import extract
from pipeline.extract.source import reflect
from pipeline.fitting.choose import choose_terms
from pipeline.fitting.train import in_narrow_parts
from pipeline.forecast.model import AnyModel
from pipeline.model.model import Model
from pipeline.options.request import RunRequest
from pipeline.prepare.plan import Plan
from pipeline.prepare.planning import prepare
from pipeline.prepare.source_plan import plan_source
from pipeline.results.active_run import ActiveRun, Outcome
from pipeline.score.predictions import Predictions


def run(request: RunRequest, source_url: str, results_url: str) -> Outcome:
    with (
        run_context(source_url, results_url, request.options.get("timeout")) as context,
        context.begin(request) as active,
        computing(active.spool, context.monitor, active.job) as spool,
    ):
        return _stages(request, context, active, spool)


def _stages(request: RunRequest, context: RunContext, run: ActiveRun, spool: Spool) -> Outcome:
    job, last, stage = run.job, run.last, context.monitor.stage
    with stage("extract"):
        source = reflect(context.source, job)
        asked = plan_source(job, source.columns, source.unique)
        check_same_meaning(request, last, asked)
        rows = extract(source, asked.wanted, spool)
    with stage("profile"):
        plan = choose_terms(prepare(asked, rows, last.summary.date_formats if last else {}))
        unchanged = run.is_unchanged(plan)
    if unchanged:
        return run.keep(plan)
    with stage("fit"):
        model, predictions, evaluation = fit_score_evaluate(plan, last.profile if last else {})
    return run.publish_if(job.require, plan, model, predictions, continue_from(last, job, evaluation))


def fit_score_evaluate(plan: Plan, last_profile: DriftProfile) -> tuple[AnyModel, Predictions, Evaluation]:
    # An unchanged run never gets here, and is spared these imports.
    from pipeline.commands.methods import method_for
    from pipeline.explanation.drivers import with_drivers

    plan = in_narrow_parts(plan)
    method = method_for(plan)
    fitted = method.fit(plan)
    predictions, sums = method.score(fitted, plan)
    evaluation = method.evaluate(fitted, plan, predictions, sums, last_profile)
    # The forecaster knows its own drivers.
    if isinstance(fitted.model, Model):
        evaluation = with_drivers(evaluation, fitted.model, plan)
    # The inferences can be large, and publishing needs the room.
    return fitted.model, predictions, replace(evaluation, inferences=None)
