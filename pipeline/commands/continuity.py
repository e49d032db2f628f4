"""What a run must have in common with the model's last one."""

from dataclasses import replace

from pipeline.errors import InputError
from pipeline.evaluate.evaluation import Evaluation
from pipeline.options.job import Job
from pipeline.options.request import RunRequest
from pipeline.prepare.source_plan import SourcePlan
from pipeline.results.history import Run


def check_same_meaning(request: RunRequest, last: Run | None, asked: SourcePlan) -> None:
    """A model's views keep their target, and what one of their rows stands for."""
    if not last:
        return
    request.check_same(last.model, "target", last.summary.target, asked.outline.target, "target", "formula")
    request.check_same(
        last.model, "grain", _grain(last.job), _grain(asked.job), "every", "aggregate", "week_start", "by"
    )


def _grain(job: Job) -> str:
    if not job.every:
        return "a row for each source row"
    start = f" from {job.week_start.capitalize()}" if job.every == "week" else ""
    return f"the {job.aggregate} for each {' and '.join([*sorted(job.by), job.every])}{start}"


def continue_from(last: Run | None, job: Job, evaluation: Evaluation) -> Evaluation:
    """Where the formula is the last run's, so must its columns' types be, and so are the columns left out."""
    if not last or last.summary.formula != evaluation.summary.formula:
        return evaluation
    for column, now in evaluation.profile.items():
        # A number that has become text would be fitted, without a word, as a level for each value.
        if now.keys() != last.profile.get(column, now).keys() and not job.force:
            held, holds = ("numbers", "categories") if "levels" in now else ("categories", "numbers")
            raise InputError(
                f"{column} held {held} in run {last.run_id}, and now holds {holds}. "
                "Correct its type, or pass --force to fit it as it is."
            )
    if job.formula != last.summary.formula:
        return evaluation
    summary = replace(evaluation.summary, excluded_columns=last.summary.excluded_columns)
    return replace(evaluation, summary=summary)
