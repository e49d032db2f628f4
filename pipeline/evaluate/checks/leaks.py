"""Findings that the target is computed from the inputs, so that the model only restates a rule."""

from collections.abc import Iterator

import numpy as np

from pipeline.dataset.columns import listed
from pipeline.dataset.rows import Batch
from pipeline.evaluate.finding import Finding
from pipeline.evaluate.inference import Inference
from pipeline.formula.binding import Formula
from pipeline.linalg.arrays import Floats
from pipeline.model.per_fit import PerFit

# Shares of the target's variation that are left unexplained.
_EXACT = 1e-13
_NEAR_PERFECT = 0.001
_LEFT_BY_PARTS = 0.02
# An input is needed if the fit would lose at least this share of the target's variation without it.
_NEEDED = 1e-9
# A part must take away this share of what the parts before it leave.
_PART_CUTS = 0.1
_MOST_PARTS = 30
_ROWS_FOR_PARTS = 20
_NAMES = 6


def leaks(inferences: PerFit[Inference], by: tuple[str, ...], sample: Batch) -> Iterator[Finding]:
    """At most one finding: the most telling. `sample` has the target and the numeric inputs."""
    formula = inferences.pooled.solution.design.formula
    target = formula.target.column
    closest = inferences.pooled if _unexplained(inferences.pooled) < _NEAR_PERFECT else inferences.own
    unexplained = _unexplained(closest)
    needed = _needed_inputs(closest) if unexplained < _NEAR_PERFECT else []
    # A date is always known in advance, so it leaks nothing.
    dates = {variable.column for variable in formula.variables if variable.of_date}
    suspects = [name for name in needed if name not in dates]
    remedy = f"If an input is not known before {target} is, leave it out of --features."

    if suspects and unexplained < _EXACT:
        names = [name for name in formula.inputs if name in needed]
        if closest is not inferences.pooled:
            names.extend(by)
        text = f"{target} is an exact function of {listed(names, _NAMES)}: the model has found its rule."
        yield Finding("warning", "exact_function", f"{text} {remedy}")
    elif parts := _sum_of_parts(formula, sample):
        text = f"{target} moves almost exactly as {parts}, so the model only restates that sum."
        yield Finding("warning", "sum_of_parts", f"{text} {remedy}")
    elif suspects:
        text = f"The fit is near perfect: {target} may be computed from {listed(suspects, _NAMES)}."
        yield Finding("warning", "near_perfect", f"{text} {remedy}")


def _error_and_total(inference: Inference) -> tuple[float, float]:
    """The squared errors and the target's variation, over the groups that have a row to spare."""
    moments, fit = inference.solution.moments, inference.solution.fit
    judged = fit.solved & (fit.df_resid > 0)
    return (fit.variance * fit.df_resid)[judged].sum(), moments.target_variation[judged].sum()


def _unexplained(inference: Inference) -> float:
    """1 - R², within the groups."""
    error, total = _error_and_total(inference)
    return error / total if total else 1.0


def _needed_inputs(inference: Inference) -> list[str]:
    """The inputs that the fit could not do without, the most needed first.

    Dropping the column j alone would add b[j]² / (X'WX)⁻¹[j, j] to the squared error.
    """
    solution = inference.solution
    design, fit, raw = solution.design, solution.fit, solution.raw
    judged = fit.solved & (fit.df_resid > 0)
    losses = np.nansum((raw.estimates**2 / inference.inverse_diagonal)[judged], axis=0)
    by_input = dict.fromkeys(design.formula.inputs, 0.0)
    for span in design.spans:
        for variable, _ in span.term.powers:
            by_input[variable.column] += losses[span.columns].sum()
    if design.absorbed:
        cell_losses = raw.cell_effects**2 / inference.cell_inverse_diagonal
        by_input[design.absorbed.column] += np.nansum(cell_losses[judged[solution.grouping.cell_group]])
    error, total = _error_and_total(inference)
    needed = [name for name, loss in by_input.items() if loss > max(error, _NEEDED * total)]
    return sorted(needed or by_input, key=lambda name: -by_input[name])


def _sum_of_parts(formula: Formula, sample: Batch) -> str:
    """As "fare + tip" or "total - tax", if two or more inputs add up to the target. Else empty.

    It looks at the columns themselves, so the formula's splines and logarithms do not hide a sum.
    """
    target = formula.target.column
    names = [column.name for column in sample.columns if column.name != target]
    values = np.array([sample.number(name) for name in (target, *names)])
    # A part is often NULL where it is nothing.
    values = np.nan_to_num(values[:, ~np.isnan(values[0])])
    if len(names) < 2 or values.shape[1] < _ROWS_FOR_PARTS:
        return ""
    values -= values.mean(axis=1, keepdims=True)
    signs = _signs_of_parts(values[0], values[1:])
    added = [names[part] for part, sign in signs.items() if sign > 0]
    taken = [names[part] for part, sign in signs.items() if sign < 0]
    return " - ".join([" + ".join(added), *taken]) if added and len(signs) > 1 else ""


def _signs_of_parts(target: Floats, inputs: Floats) -> dict[int, float]:
    """+1 or -1 for each input that is a part. `inputs` has shape (inputs, rows), and all are centred.

    Taking ±x from the remainder r cuts Σr² by 2 |x'r| - x'x. Each step takes the input that cuts most.
    """
    signs: dict[int, float] = {}
    remainder = target
    squares = np.einsum("ij,ij->i", inputs, inputs)
    while len(signs) < _MOST_PARTS and remainder @ remainder > _EXACT * (target @ target):
        products = inputs @ remainder
        cuts = 2 * np.abs(products) - squares
        cuts[list(signs)] = 0.0
        best = int(cuts.argmax())
        if not cuts[best] > _PART_CUTS * (remainder @ remainder):
            break
        signs[best] = np.sign(products[best])
        remainder = remainder - signs[best] * inputs[best]
    return signs if remainder @ remainder < _LEFT_BY_PARTS * (target @ target) else {}
