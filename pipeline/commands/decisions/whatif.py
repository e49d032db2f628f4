"""`pipeline whatif`: the predicted totals, before and after some inputs are changed."""

from collections.abc import Sequence

from pipeline.commands.decisions.selection import (
    check_some,
    is_series,
    matching_periods,
    read_plan,
    read_rows,
)
from pipeline.commands.decisions.subject import RowSource, Subject
from pipeline.errors import InputError
from pipeline.explanation.changes import Change
from pipeline.explanation.whatif import Scenario, what_if


def whatif(
    subject: Subject,
    settings: Sequence[tuple[str, str | float]],
    by: Sequence[str],
    where: str | None,
    given: RowSource | None = None,
) -> Scenario:
    """Of the rows that match `where`: the `given` ones, or the model's own, or a forecast's plan."""
    changes = [Change.read(subject.predictor, name, value) for name, value in settings]
    names = [change.column for change in changes]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"--set names {repeated[0]} twice.")
    for inner, factor in subject.nested_in.items():
        # A sample can miss the few products whose price changed. The fit itself knows if no row's did.
        is_category = inner not in subject.predictor.roles.numbers
        if is_category and (inner in names) != (factor in names):
            raise InputError(
                f"{factor} decides {inner}, so no row shows what changing one alone would do. Set both."
            )
    if is_series(subject) and not given:
        plan = read_plan(subject, by)
        if subject.job.every and (others := [name for name in by if not plan.rows.columns.get(name)]):
            raise InputError(
                f"{subject.name} predicts totals by {subject.job.every}, which have no one {others[0]}."
            )
        rows = matching_periods(subject, plan, plan.future or plan.rows, where)
    else:
        rows = read_rows(subject, (given or subject.source()).where(where), by)
    check_some(subject, rows, where)
    return what_if(subject.with_intervals, rows, changes, rows.columns.names(by))
