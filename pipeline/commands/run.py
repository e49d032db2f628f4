"""`pipeline run`: extract, prepare, fit, score, evaluate, publish."""

from pipeline.commands.context import RunContext, computing, run_context
from pipeline.commands.continuity import continue_from
from pipeline.dataset.spool import Spool
from pipeline.evaluate.regression import evaluate
from pipeline.extract.scan import extract
from pipeline.extract.source import reflect
from pipeline.fitting.search import choose_terms
from pipeline.fitting.train import fit
from pipeline.options.request import RunRequest
from pipeline.prepare.planning import prepare
from pipeline.prepare.source_plan import plan_source
from pipeline.results.active_run import ActiveRun, Outcome
from pipeline.score.scoring import score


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
        if last:
            request.check_same(
                last.model, "target", last.summary.target, asked.outline.target, "target", "formula"
            )
        rows = extract(source, asked.wanted, spool)
    with stage("profile"):
        plan = choose_terms(prepare(asked, rows))
        unchanged = run.is_unchanged(plan)
    if unchanged:
        return run.keep(plan)
    with stage("fit"):
        trained = fit(plan)
        predictions, assessment = score(trained.model, plan)
        evaluation = evaluate(trained, plan, predictions, assessment, last.profile if last else {})
    return run.publish_if(job.require, plan, trained.model, predictions, continue_from(last, job, evaluation))
