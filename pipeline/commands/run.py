"""`pipeline run`: extract, fit, judge, write, publish."""

from functools import partial

from pipeline.commands.attempt import Attempt, Outcome, begin
from pipeline.commands.context import computing, run_context
from pipeline.commands.definition import RunRequest, continue_from
from pipeline.dataset.spool import Spool
from pipeline.evaluate.analysis import analyse, settle
from pipeline.extract.scan import extract
from pipeline.extract.source import reflect
from pipeline.prepare.plan import plan, plan_source
from pipeline.results import views
from pipeline.results.claim import claim


def run(request: RunRequest, source_url: str, results_url: str) -> Outcome:
    views.check_prefix(request.name)
    with (
        run_context(source_url, results_url, request.options.get("timeout")) as context,
        claim(context.results, request.name, context.monitor) as held,
    ):
        attempt = held.lock.transact(partial(begin, request, context, held))
        with computing(attempt.storage.spool, context.monitor, attempt.job) as spool:
            return _carry_out(request, attempt, spool)


def _carry_out(request: RunRequest, attempt: Attempt, spool: Spool) -> Outcome:
    job, last, stage = attempt.job, attempt.last, attempt.context.monitor.stage
    with stage("extract"):
        source = reflect(attempt.context.source, job)
        asked = plan_source(job, source.columns, source.unique)
        if last:
            request.check_same(
                last, "target", last.summary["target"], asked.outline.target, "target", "formula"
            )
        rows = extract(source, asked.wanted, spool)
    with stage("profile"):
        planned = plan(asked, rows)
        setting = settle(planned)
        definition = setting.definition.definition()
        facts = {
            "definition": definition,
            "fingerprint": planned.fingerprint(definition),
            "rows_read": rows.height,
        }
    if attempt.shown and attempt.shown.fingerprint == facts["fingerprint"] and not job.force:
        return attempt.leave_unchanged(attempt.shown, facts)
    with stage("fit"):
        analysis = analyse(setting, last.profile if last else {})
    return attempt.conclude(setting, continue_from(last, job, analysis) if last else analysis, facts, spool)
