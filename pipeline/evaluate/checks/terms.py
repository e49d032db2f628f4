"""Findings about fits that can be made, but whose figures do not mean what they seem to."""

from collections.abc import Iterator

from pipeline.dataset.columns import Columns, listed
from pipeline.evaluate.finding import Finding
from pipeline.evaluate.inference import Inference
from pipeline.formula.binding import Formula

_FEW_CLUSTERS = 10
_CALENDAR_WORDS = {"month", "weekday", "season", "quarter"}


def degenerate(pooled: Inference) -> Iterator[Finding]:
    design, moments, fit = pooled.solution.design, pooled.solution.moments, pooled.solution.fit
    if not moments.target_variation[0]:
        target = design.formula.target.column
        yield Finding("severe", "constant_target", f"{target} is the same in every fitted row.")
    elif not fit.df_resid[0]:
        yield Finding(
            "severe",
            "saturated",
            "The model has as many terms as rows, so it passes through each of them and proves nothing. "
            "Name fewer, with --features or --formula.",
        )
    if single := [factor.label for factor, levels in design.levels.items() if len(levels) == 1]:
        yield Finding(
            "warning",
            "single_level",
            f"With only one level in the fitted rows, {listed(single)} can explain nothing.",
        )
    if pooled.meat and pooled.clustered and (clusters := pooled.meat.clusters[0]) < _FEW_CLUSTERS:
        yield Finding(
            "warning",
            "few_clusters",
            f"There are too few clusters ({clusters:.0f}) for standard errors that can be trusted. "
            "Cluster on a column with more values, or use --std-errors robust.",
        )


def codes_as_quantities(formula: Formula, columns: Columns) -> Iterator[Finding]:
    categories = {variable.column for variable in formula.variables if variable.categorical}
    for variable in formula.variables:
        column = columns[variable.column]
        is_quantity = not variable.function and column.name not in categories
        is_calendar = column.kind == "integer" and bool(_CALENDAR_WORDS & set(column.words[-1:]))
        if is_quantity and (column.is_label or is_calendar):
            yield Finding(
                "warning",
                "code_as_quantity",
                f"{column.name} looks like a code, but is fitted as a quantity. "
                f"In a --formula, write C({variable.text}).",
            )
