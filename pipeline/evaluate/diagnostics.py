"""The rows of NAME_diagnostics: each statistic of a fit, with a verdict on it.

A verdict is a code, which programs go by. Its words are looked up last, and may change freely.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.evaluate.checks import statistics
from pipeline.evaluate.checks.assumptions import HIGH_VIF, Assumptions
from pipeline.evaluate.inference import Inference
from pipeline.linalg.arrays import Floats, Ints, Mask
from pipeline.linalg.distributions import f_tail

SIGNIFICANT = 0.05
_HIGH_CONDITION = 30
_LOW_DURBIN_WATSON = 1.5
_HIGH_DURBIN_WATSON = 2.5

_VERDICTS = {
    "collinear": "some terms nearly repeat others, so their separate effects are uncertain",
    "overlapping": "some terms overlap, but that hides no input's effect",
    "autocorrelated": "neighbouring rows miss alike, so the standard errors are too small",
    "somewhat_autocorrelated": "neighbouring rows miss somewhat alike",
    "alternating": "neighbouring rows miss in opposite directions",
    "heteroscedastic": "the size of the misses varies with the terms; use --std-errors robust",
    "uneven_intervals": "the size of the misses varies with the terms, and the intervals do not follow it",
    "harmlessly_uneven": "the size of the misses varies with the terms, but that matters little here",
    "not_normal": "the misses are far from normal, so the intervals are approximate",
    "harmlessly_not_normal": "the misses are not normal, but that matters little here",
    "undefined": "not defined for this fit",
    "beyond_chance": "the terms together explain more than chance would",
    "chance": "the terms together explain no more than chance would",
    "explains_almost_none": "the terms explain almost none of the variation",
    "explains_under_half": "the terms explain less than half of the variation",
    "explains_most": "the terms explain most of the variation",
    "explains_nearly_all": "the terms explain nearly all of the variation",
    "typical_residual": "the typical size of a residual",
    "distinct": "each term brings information of its own",
    "well_conditioned": "the terms are well apart",
    "large_by_units": "large only through the terms' units",
    "unordered": "no --time or key orders the rows",
    "uncorrelated": "no sign that neighbouring rows miss alike",
    "homoscedastic": "the misses are of even size",
    "allowed_for": "the size of the misses varies with the terms; the standard errors allow for it",
    "normal": "the misses look normal",
}


@dataclass(frozen=True, kw_only=True)
class _Check:
    """Arrays have an entry for each group. Its verdict is the first of `verdicts` that holds for it."""

    name: str
    statistic: Floats
    p_value: Floats | float = np.nan
    verdicts: Mapping[str, Mask]
    otherwise: str
    if_undefined: str = "undefined"

    def verdict_numbers(self) -> Ints:
        """Each group's verdict, as its place in `_VERDICTS`."""
        codes = list(_VERDICTS)
        conditions = {self.if_undefined: ~np.isfinite(self.statistic), **self.verdicts}
        numbers = [codes.index(code) for code in conditions]
        return np.select(list(conditions.values()), numbers, default=codes.index(self.otherwise))


def diagnose(assumptions: Assumptions, segments: list[str]) -> pl.DataFrame:
    inference = assumptions.inference
    fit = inference.solution.fit
    checks = [
        _f_test(inference),
        _adjusted_r2(inference),
        _Check(
            name="residual_std_error",
            statistic=np.sqrt(fit.variance),
            verdicts={},
            otherwise="typical_residual",
        ),
        *_collinearity(assumptions),
        _autocorrelation(assumptions),
        _heteroscedasticity(assumptions),
        _normality(assumptions),
    ]
    return _table(checks, np.flatnonzero(fit.solved), segments)


def _table(checks: list[_Check], groups: Ints, segments: list[str]) -> pl.DataFrame:
    """A row for each of `groups`, and within it for each check."""

    def by_row(arrays: list[NDArray[Any]]) -> NDArray[Any]:
        return np.column_stack(arrays)[groups].ravel()

    statistic = by_row([check.statistic for check in checks])
    p_value = by_row([np.broadcast_to(check.p_value, check.statistic.shape) for check in checks])
    verdict = by_row([check.verdict_numbers() for check in checks])
    defined = np.isfinite(statistic)
    names = pl.Series([check.name for check in checks])
    return pl.DataFrame(
        {
            "segment": pl.Series(segments).gather(np.repeat(groups, len(checks))),
            "name": names.gather(np.tile(np.arange(len(checks)), len(groups))),
            "statistic": np.where(defined, statistic, np.nan),
            "p_value": np.where(defined, p_value, np.nan),
            "code": pl.Series(list(_VERDICTS)).gather(verdict),
            "verdict": pl.Series(list(_VERDICTS.values())).gather(verdict),
        },
        nan_to_null=True,
    )


def _f_test(inference: Inference) -> _Check:
    p_value = f_tail(inference.f_statistic, inference.tested_terms, inference.df_resid)
    return _Check(
        name="f_test",
        statistic=inference.f_statistic,
        p_value=p_value,
        verdicts={"chance": p_value >= SIGNIFICANT},
        otherwise="beyond_chance",
    )


def _adjusted_r2(inference: Inference) -> _Check:
    r2 = statistics.adjusted_r2(inference)
    return _Check(
        name="adjusted_r2",
        statistic=r2,
        verdicts={
            "explains_almost_none": r2 < 0.1,
            "explains_under_half": r2 < 0.5,
            "explains_most": r2 < 0.9,
        },
        otherwise="explains_nearly_all",
    )


def _collinearity(assumptions: Assumptions) -> Iterator[_Check]:
    largest_vif = np.fmax.reduce(assumptions.inference.vif, axis=1, initial=np.nan)
    inflated = largest_vif > HIGH_VIF
    yield _Check(
        name="max_vif",
        statistic=largest_vif,
        verdicts={"collinear": assumptions.collinear, "overlapping": inflated},
        otherwise="distinct",
    )

    condition = statistics.condition_number(assumptions.inference)
    ill_conditioned = condition > _HIGH_CONDITION
    yield _Check(
        name="condition_number",
        statistic=condition,
        verdicts={
            "collinear": ill_conditioned & assumptions.collinear,
            "overlapping": ill_conditioned & inflated,
            "large_by_units": ill_conditioned,
        },
        otherwise="well_conditioned",
    )


def _autocorrelation(assumptions: Assumptions) -> _Check:
    durbin_watson, fails = assumptions.durbin_watson, assumptions.autocorrelated
    statistic = np.full(len(fails), np.nan) if durbin_watson is None else durbin_watson
    return _Check(
        name="durbin_watson",
        statistic=statistic,
        verdicts={
            "autocorrelated": fails,
            "somewhat_autocorrelated": statistic < _LOW_DURBIN_WATSON,
            "alternating": statistic > _HIGH_DURBIN_WATSON,
        },
        otherwise="uncorrelated",
        if_undefined="unordered" if durbin_watson is None else "undefined",
    )


def _heteroscedasticity(assumptions: Assumptions) -> _Check:
    test = assumptions.variance
    harmless = "harmlessly_uneven" if assumptions.inference.meat is None else "allowed_for"
    return _Check(
        name="breusch_pagan",
        statistic=test.statistic,
        p_value=test.p_value,
        verdicts={
            "heteroscedastic": assumptions.heteroscedastic,
            "uneven_intervals": assumptions.uneven_intervals,
            harmless: test.p_value < SIGNIFICANT,
        },
        otherwise="homoscedastic",
    )


def _normality(assumptions: Assumptions) -> _Check:
    test = assumptions.normality
    return _Check(
        name="jarque_bera",
        statistic=test.statistic,
        p_value=test.p_value,
        verdicts={"not_normal": assumptions.not_normal, "harmlessly_not_normal": test.p_value < SIGNIFICANT},
        otherwise="normal",
    )
