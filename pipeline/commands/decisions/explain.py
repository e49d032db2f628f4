"""`pipeline explain`: some rows' predictions, in parts."""

from dataclasses import replace

from pipeline.commands.decisions.selection import (
    check_some,
    is_series,
    matching_periods,
    read_plan,
    read_rows,
)
from pipeline.commands.decisions.subject import RowSource, Subject
from pipeline.dataset.rows import Batch
from pipeline.errors import InputError
from pipeline.explanation.parts import Explainer, Explanation
from pipeline.explanation.sampling import stacked
from pipeline.forecast.model import Forecaster


def explain(subject: Subject, where: str | None, given: RowSource | None = None) -> Explanation:
    """Of the `given` rows, or else of the model's own that match `where`."""
    explainer, job = Explainer(subject.predictor, subject.nested_in), subject.job
    most = explainer.most_rows
    if is_series(subject):
        plan = read_plan(subject)
        background, key = plan.rows, plan.key
        shown = plan.rows.columns.names([*job.by, job.time])
    else:
        key = subject.source().columns.names(job.key)
        shown = key or subject.source().columns.names([*job.by, *subject.predictor.inputs])
    if given:
        rows, shown = read_rows(subject, given), ()
    elif is_series(subject):
        history = [] if isinstance(subject.model, Forecaster) else plan.rows.parts
        everything = replace(plan.rows, parts=[*history, *(plan.future.parts if plan.future else [])])
        rows = matching_periods(subject, plan, everything, where)
    else:
        rows = read_rows(subject, subject.source().where(where), key)
    check_some(subject, rows, where)
    if rows.height > most:
        advice = "Pass fewer." if given else "Narrow --where."
        raise InputError(f"explain takes up to {most:,} rows of this model, not {rows.height:,}. {advice}")
    if not is_series(subject):
        background = read_rows(subject, subject.source(), key)
        check_some(subject, background, None)
    batch = stacked(
        [column.name for column in rows.columns], [Batch(rows.columns, part) for part in rows.parts]
    )
    return explainer.explain(batch, shown, background, key)
