"""The formula for a series that has none: a trend, and the seasonal terms that its history supports."""

from contextlib import suppress
from dataclasses import replace
from itertools import product

import numpy as np
import polars as pl

from pipeline.errors import InputError
from pipeline.fitting.train import train
from pipeline.formula.syntax import quoted
from pipeline.formula.terms import DATE_PARTS
from pipeline.linalg.arrays import Ints
from pipeline.prepare.plan import Plan

# A season is told from noise, and from the trend, only once it has come round twice.
_CYCLE_DAYS = {"weekday": 7, "month": 364, "week": 364}


def seasonal_formula(plan: Plan) -> str:
    """Of the formulas that the dates allow, the one with the least generalised cross-validation error."""
    timeline = plan.timeline
    assert timeline
    assert plan.split
    target, time = quoted(plan.target), quoted(timeline.column)
    assert timeline.cadence
    days, step = timeline.periods.astype(np.int64), timeline.cadence.days
    ahead = timeline.future(plan.horizon) if plan.horizon else days[:0]

    def allowed(part: str, longest_step: float) -> bool:
        long_enough = days[-1] - days[0] + step >= 2 * _CYCLE_DAYS[part]
        return step <= longest_step and long_enough and _levels(part, ahead) <= _levels(part, days)

    weekly = ["", *(["weekday"] if allowed("weekday", 1) else [])]
    yearly = ["", *(part for part, longest in (("month", 184), ("week", 7)) if allowed(part, longest))]
    formulas = [
        f"{target} ~ " + " + ".join(f"{part}({time})" for part in ("trend", *parts) if part)
        for parts in product(weekly, yearly)
    ]
    errors = dict.fromkeys(formulas, np.inf)
    for formula in formulas if len(formulas) > 1 else ():
        # One that is too large for the rows, or for the limits, is no candidate.
        with suppress(InputError):
            model = train(
                plan.rows, replace(plan.spec, formula=formula, solver="ols"), plan.segments, plan.split.train
            ).model
            fit = model.segmented or model.pooled
            each = np.where(fit.solved, fit.variance * fit.rows / fit.df_resid, model.pooled.variance)
            errors[formula] = float(np.nan_to_num((each * fit.rows).sum(), nan=np.inf, posinf=np.inf))
    return min(formulas, key=errors.__getitem__)


def _levels(part: str, days: Ints) -> set[int]:
    return set(DATE_PARTS[part].array(pl.Series(days).cast(pl.Date)))
