"""The built-in forecaster's rows of NAME_coefficients: its effects and its weights."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from pipeline.forecast.description.learned import Learned
from pipeline.forecast.inputs import KnownInputs
from pipeline.forecast.intervals import NORMAL_REACH
from pipeline.linalg.arrays import Floats

# Beyond this many rows, NAME_coefficients has only the means over all segments.
MAX_ROWS = 250_000
_EFFECT_NOTES = {
    "nonzero": "multiplies the forecast by exp(estimate)",
    "level": "multiplies the forecast by exp(estimate)",
    "log": "an elasticity",
    "linear": "each unit multiplies the forecast by exp(estimate)",
}


def coefficient_rows(learned: Learned, inputs: KnownInputs, labels: Sequence[str]) -> pl.DataFrame:
    """The means over all series as the segment '', then each segment's own."""
    no_errors = np.full(len(learned.volume), np.nan)
    terms = [
        _Term(name=inputs.label(column), estimates=estimates, errors=errors, note=_EFFECT_NOTES[column.form])
        for column, estimates, errors in zip(
            inputs.columns, learned.input_coefficients.T, learned.input_errors.T, strict=True
        )
    ]
    for figures, note in (
        (learned.levels, "a weight among the levels and trends"),
        (learned.variants, "a weight among the seasons"),
        (learned.holidays, "adds this share to the forecast"),
    ):
        terms += [
            _Term(name=name, estimates=values, errors=no_errors, note=note)
            for name, values in figures.items()
        ]
    listed_series = len(labels) if len(labels) * len(terms) <= MAX_ROWS else 0

    def by_row(columns: list[Floats]) -> Floats:
        return np.array([[learned.overall(values), *values[:listed_series]] for values in columns]).T.ravel()

    estimate = by_row([term.estimates for term in terms])
    error = by_row([term.errors for term in terms])
    segment, term = np.divmod(np.arange(len(estimate)), len(terms))
    table = pl.DataFrame(
        {
            "segment": pl.Series(["", *labels[:listed_series]]).gather(segment),
            "term": pl.Series([term.name for term in terms]).gather(term),
            "estimate": estimate,
            "std_error": error,
            "estimate_low": estimate - NORMAL_REACH * error,
            "estimate_high": estimate + NORMAL_REACH * error,
            "note": pl.Series([term.note for term in terms]).gather(term),
        },
        nan_to_null=True,
    )
    nothing = pl.lit(None, pl.Float64)
    return table.with_columns(t_value=nothing, p_value=nothing, vif=nothing)


@dataclass(frozen=True)
class _Term:
    name: str
    estimates: Floats
    errors: Floats
    note: str
