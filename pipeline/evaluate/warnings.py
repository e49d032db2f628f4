"""One plain sentence for each thing about a result that should make its reader doubt it."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from pipeline.dataset.columns import listed
from pipeline.evaluate.drift import MAJOR
from pipeline.evaluate.finding import Finding
from pipeline.evaluate.inference import Inference
from pipeline.formula.syntax import quoted
from pipeline.model.model import Model
from pipeline.model.per_fit import PerFit
from pipeline.score.assess import Assessment

_NEAR_PERFECT = 0.999
_NO_BETTER = 0.995
_FEW_CLUSTERS = 10
_CODE_WORDS = {
    *("id", "no", "code", "sku", "zip", "zipcode", "postcode", "store", "shop", "branch", "outlet", "dept"),
    *("department", "region", "category", "type", "class", "group", "brand", "product", "item", "status"),
    *("month", "weekday", "season", "quarter"),
}


def findings_of(
    model: Model,
    inferences: PerFit[Inference],
    assessment: Assessment,
    test: Mapping[str, Any],
    baseline: str,
    drift: pl.DataFrame,
) -> Iterator[Finding]:
    """`test` holds the overall test metrics, and `baseline` says what they are compared with."""
    formula = model.encoder.design.formula
    target, tally = formula.target.column, assessment.tally
    yield from _degenerate(inferences.pooled)
    if suspects := _leaks(inferences.pooled) or _leaks(inferences.own):
        yield _warning(
            "near_perfect",
            f"The fit is near perfect: {target} may be computed from {listed(suspects, 5)}. "
            "If that is not known before the fact, it leaks the target.",
        )
    rmse, baseline_rmse = test["rmse"], test["baseline_rmse"]
    varies = inferences.pooled.solution.moments.target_variation[0] > 0
    if formula.variables and varies and rmse and rmse >= _NO_BETTER * baseline_rmse:
        yield _warning(
            "no_better_than_baseline",
            f"The model is no better than {baseline}: its test RMSE is {rmse:.6g}, "
            f"beside the baseline's {baseline_rmse:.6g}.",
        )
    if tally.negative and assessment.lowest >= 0:
        log = f" or log({quoted(target)})" * (assessment.lowest > 0)
        yield _warning(
            "negative_predictions",
            f"{tally.negative:,} of {tally.predicted:,} predictions are negative, though {target} never is. "
            f"An interaction (--search){log} may suit it better.",
        )
    for variable in formula.variables:
        column = model.columns[variable.column]
        if not variable.function and column.kind == "integer" and _CODE_WORDS & set(column.words[-1:]):
            yield _warning(
                "code_as_quantity",
                f"{column.name} looks like a code, but is fitted as a quantity. "
                f"In a --formula, write C({variable.text}).",
            )
    if shifted := [name.removeprefix("drift:") for name in drift.filter(code="major_drift")["name"]]:
        yield _warning("drift", f"Drift: {listed(shifted)} {MAJOR}.")


def _warning(code: str, text: str) -> Finding:
    return Finding("warning", code, text)


def _degenerate(pooled: Inference) -> Iterator[Finding]:
    """Fits that can be made, but whose figures do not mean what they seem to."""
    design, moments, fit = pooled.solution.design, pooled.solution.moments, pooled.solution.fit
    if not moments.target_variation[0]:
        yield _warning("constant_target", f"{design.formula.target.column} is the same in every fitted row.")
    elif not fit.df_resid[0]:
        yield _warning(
            "saturated",
            "The model has as many terms as rows, so it passes through each of them and proves nothing.",
        )
    if single := [factor.label for factor, levels in design.levels.items() if len(levels) == 1]:
        yield _warning(
            "single_level", f"With only one level in the fitted rows, {listed(single)} can explain nothing."
        )
    if pooled.meat and pooled.clustered and (clusters := pooled.meat.clusters[0]) < _FEW_CLUSTERS:
        yield _warning(
            "few_clusters",
            f"There are too few clusters ({clusters:.0f}) for standard errors that can be trusted.",
        )


def _leaks(inference: Inference) -> list[str]:
    """Where the fit is near perfect, the columns that it could not be without. A date is always known."""
    moments, fit = inference.solution.moments, inference.solution.fit
    design, own = inference.solution.design, fit.solved & (fit.df_resid > 0)
    total, error = moments.target_variation[own].sum(), (fit.variance * fit.df_resid)[own].sum()
    if not error < (1 - _NEAR_PERFECT) * total:
        return []
    # What dropping each column alone would add to the squared error.
    losses = np.nansum((inference.solution.raw.estimates**2 / inference.inverse_diagonal)[own], axis=0)
    by_column = dict.fromkeys(design.formula.inputs, 0.0)
    for span in design.spans:
        for variable, _ in span.term.powers:
            by_column[variable.column] += losses[span.columns].sum()
    needed = [name for name, loss in by_column.items() if loss > max(error, 1e-9 * total)]
    dates = {variable.column for variable in design.formula.variables if variable.of_date}
    return sorted((name for name in needed or by_column if name not in dates), key=lambda n: -by_column[n])
