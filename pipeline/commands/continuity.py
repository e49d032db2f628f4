"""What a run must have in common with the model's last one."""

from dataclasses import replace

from pipeline.errors import InputError
from pipeline.evaluate.evaluation import Evaluation
from pipeline.options.job import Job
from pipeline.results.history import Run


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
