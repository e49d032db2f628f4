"""One plain sentence for each thing about a result that should make its reader doubt it."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from pipeline.data.columns import listed
from pipeline.fit.assess import Assessment
from pipeline.fit.drift import MAJOR
from pipeline.fit.inference import Inference
from pipeline.model.model import Model
from pipeline.model.syntax import quoted

_NEAR_PERFECT = 0.999
_NO_BETTER = 0.995
_CODE_WORDS = {
    *("id", "no", "code", "sku", "zip", "zipcode", "postcode", "store", "shop", "branch", "outlet", "dept"),
    *("department", "region", "category", "type", "class", "group", "brand", "product", "item", "status"),
    *("month", "weekday", "season", "quarter"),
}


def doubts(
    model: Model,
    pooled: Inference,
    assessment: Assessment,
    test: Mapping[str, Any],
    baseline: str,
    drift: pl.DataFrame,
) -> Iterator[str]:
    """`test` holds the overall test metrics, and `baseline` says what they are compared with."""
    formula = model.lens.design.formula
    target, tally = formula.target.column, assessment.tally
    if suspects := _leaks(pooled):
        yield (
            f"The fit is near perfect: {target} may be computed from {listed(suspects, 5)}. "
            "If that is not known before the fact, it leaks the target."
        )
    rmse, baseline_rmse = test["rmse"], test["baseline_rmse"]
    if formula.variables and rmse and baseline_rmse is not None and rmse >= _NO_BETTER * baseline_rmse > 0:
        yield (
            f"The model is no better than {baseline}: its test RMSE is {rmse:.6g}, "
            f"beside the baseline's {baseline_rmse:.6g}."
        )
    if tally.negative and assessment.lowest >= 0:
        yield (
            f"{tally.negative:,} of {tally.predicted:,} predictions are negative, though {target} never is. "
            f"An interaction (--search) or log({quoted(target)}) may suit it better."
        )
    for variable in formula.variables:
        column = model.columns[variable.column]
        if not variable.function and column.kind == "integer" and _CODE_WORDS & set(column.words[-1:]):
            yield (
                f"{column.name} looks like a code, but is fitted as a quantity. "
                f"In a --formula, write C({variable.text})."
            )
    if shifted := [name.removeprefix("drift:") for name in drift.filter(verdict=MAJOR)["name"]]:
        yield f"Drift: {listed(shifted)} {MAJOR}."


def _leaks(inference: Inference) -> list[str]:
    """Where the fit is near perfect, the columns that it could not be without."""
    moments, fit = inference.solution.moments, inference.solution.fit
    design, total, error = moments.design, moments.about_mean[0, -1, -1], fit.variance[0] * fit.freedom[0]
    if not error < (1 - _NEAR_PERFECT) * total:
        return []
    # What dropping each column alone would add to the squared error.
    losses = np.nan_to_num(inference.raw.estimates[0] ** 2 / inference.inverse_diagonal[0])
    by_column: dict[str, float] = {}
    for span in design.spans:
        for variable, _ in span.term.powers:
            by_column[variable.column] = by_column.get(variable.column, 0.0) + losses[span.columns].sum()
    needed = [name for name, loss in by_column.items() if loss > max(error, 1e-9 * total)]
    return sorted(needed, key=by_column.__getitem__, reverse=True) or list(design.formula.inputs)
