"""A time counts only if the side gave the same answer as the others."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from benchmarks.peers.task import Fits
from benchmarks.process import Failure

# Several peers solve the normal equations in plain float64.
_TOLERANCE = {"rtol": 1e-7, "atol": 1e-8}


@dataclass(frozen=True)
class Answer:
    """`rows` are those that the side stored; their first column is the key."""

    rows: pl.DataFrame
    fits: Fits = field(default_factory=dict)


def check(answers: dict[str, Answer]) -> None:
    """Each against the first, which may have more fits: the pipeline adds a pooled one to the segments'."""
    names = list(answers)
    for name in names[1:]:
        expected, given = answers[names[0]], answers[name]
        if fault := _rows_differ(expected.rows, given.rows) or _fits_differ(expected.fits, given.fits):
            raise Failure(f"{names[0]} and {name} disagree on {fault}.")


def _rows_differ(expected: pl.DataFrame, given: pl.DataFrame) -> str | None:
    if expected.is_empty() or len(expected) != len(given):
        return f"the number of rows: {len(expected)} and {len(given)}"
    key = expected.columns[0]
    for a, b in zip(expected.sort(key), given.sort(key), strict=True):
        if not (np.allclose(a, b, **_TOLERANCE) if a.dtype.is_float() else a.equals(b)):
            return f"the stored column {a.name}"
    return None


def _fits_differ(expected: Fits, given: Fits) -> str | None:
    if set(expected) - {""} != set(given) - {""}:
        return "the segments"
    for segment, fit in given.items():
        if odd := set(fit) ^ set(expected.get(segment, ())):
            return f"the terms of segment {segment!r}: {', '.join(sorted(odd)[:5])}"
        for term, (estimate, error) in fit.items():
            known, known_error = expected[segment][term]
            if known is None or not np.isclose(known, estimate, **_TOLERANCE):
                return f"the estimate of {term} in segment {segment!r}: {known} and {estimate}"
            if None not in (known_error, error) and not np.isclose(known_error, error, rtol=1e-7, atol=0):
                return f"the standard error of {term} in segment {segment!r}: {known_error} and {error}"
    return None
