"""Gathers the findings that only a fitted formula can have."""

from collections.abc import Iterator

from pipeline.evaluate.checks.assumptions import Assumptions
from pipeline.evaluate.checks.leaks import leaks
from pipeline.evaluate.checks.sample import sample_of
from pipeline.evaluate.checks.terms import codes_as_quantities, degenerate
from pipeline.evaluate.checks.wild import wild_values
from pipeline.evaluate.finding import Finding
from pipeline.model.inputs import InputReader
from pipeline.model.per_fit import PerFit
from pipeline.prepare.plan import Plan
from pipeline.prepare.planning import FEWEST_ROWS_TO_CHOOSE

_SAMPLE_ROWS = 2000


def formula_findings(plan: Plan, reader: InputReader, assumptions: PerFit[Assumptions]) -> Iterator[Finding]:
    formula = reader.formula
    inferences = assumptions.map(lambda each: each.inference)
    numbers = [v.column for v in (formula.target, *formula.variables) if not v.categorical and not v.of_date]
    sample = sample_of(plan.rows, numbers, _SAMPLE_ROWS)
    causes = [
        *degenerate(inferences.pooled),
        *wild_values(plan, reader, inferences.pooled, sample),
        *leaks(inferences, plan.segments.by, sample),
    ]
    # A run that chose its own terms has tried such a number as a category.
    if not (plan.default_features and plan.rows.height >= FEWEST_ROWS_TO_CHOOSE):
        causes.extend(codes_as_quantities(formula, plan.rows.columns))
    yield from causes
    # Each of those upsets the residuals too, and is the thing to mend first.
    if not causes:
        yield from assumptions.own.findings(forecasts=bool(plan.horizon))
