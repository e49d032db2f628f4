"""The built-in forecaster's rows of NAME_drivers: how much each input and each cycle moves sales.

An effect is the series' mean size times the mean of |factor / mean factor - 1| over its history.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from pipeline.forecast.inputs import KnownInputs
from pipeline.forecast.method.effects import input_factor
from pipeline.forecast.method.fit import PanelFit
from pipeline.forecast.method.panel import Panel
from pipeline.forecast.method.smoothing import ratio, weighted_mean
from pipeline.linalg.arrays import Floats

# Only the largest segments have drivers of their own.
MAX_SEGMENTS = 1_000
CYCLES = {"week": "day of the week", "month": "time of the month", "year": "time of the year"}


def driver_effects(fit: PanelFit, panel: Panel, inputs: KnownInputs) -> dict[str, Floats]:
    """For each driver, each series' effect in the target's units."""
    effects, known = fit.effects, 1.0 * ~np.isnan(panel.sales)

    def swing(factors: Floats) -> Floats:
        factors = factors[:, : panel.calendar.history]
        return weighted_mean(np.abs(ratio(factors, weighted_mean(factors, known), 1.0) - 1), known)[:, 0]

    swings = {CYCLES[name]: values for name, values in fit.cycles.items()}
    if effects.holiday_names:
        swings["holidays"] = swing(effects.holiday_factors())
    for name in inputs.names:
        own = inputs.columns_of(name)
        swings[name] = swing(
            input_factor(np.einsum("cst,sc->st", effects.inputs[own], effects.input_coefficients[:, own]))
        )
    size = np.abs(np.nansum(panel.sales, axis=1) / np.maximum(known.sum(1), 1) + fit.lift)
    return {name: size * values for name, values in swings.items()}


def driver_rows(effects: dict[str, Floats], volume: Floats, labels: Sequence[str]) -> pl.DataFrame:
    """The mean over all series as the segment '', then the segments' own."""
    if not effects:
        return pl.DataFrame()
    largest = np.sort(np.argsort(-volume[: len(labels)], kind="stable")[:MAX_SEGMENTS])
    own = np.column_stack(list(effects.values()))
    table = np.vstack([own.mean(0), own[largest]])
    order = np.argsort(-table, axis=1, kind="stable")
    table = np.take_along_axis(table, order, 1)
    total = table.sum(1, keepdims=True)
    return pl.DataFrame(
        {
            "segment": [label for label in ("", *(labels[i] for i in largest)) for _ in effects],
            "input": pl.Series(list(effects)).gather(order.ravel()),
            "importance": (table / np.where(total > 0, total, np.nan)).ravel(),
            "effect": table.ravel(),
        },
        nan_to_null=True,
    )
