"""Whether an assumption of least squares fails by enough to matter, and what to do about it.

On a large table a test finds the smallest departure. So a failure must be large as well as sure, and must
bear on a figure that the run publishes. Masks have an entry for each group.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pipeline.dataset.columns import listed
from pipeline.evaluate.checks.statistics import Heteroscedasticity, Normality
from pipeline.evaluate.finding import Finding
from pipeline.evaluate.inference import Inference
from pipeline.linalg.arrays import Floats, Mask

HIGH_VIF = 10
_SURE = 0.01
# A slope is significant from the first |t| on, and is so by a wide margin from the second.
_SIGNIFICANT_T = 2
_SAFE_T = 4
# Durbin-Watson is about 2 (1 - correlation), and the correlation's standard error is 1 / √n.
_STRONG_CORRELATION = 0.5
_SURE_Z = 3
# The rows' variances differ by as much as their mean.
_UNEVEN_VARIANCE = 1
_HIGH_SKEWNESS = 2
_HIGH_KURTOSIS = 10
# Under --by, a failure is a finding if it is in this share of the segments.
_MANY_SEGMENTS = 0.2


@dataclass(frozen=True, kw_only=True)
class Assumptions:
    inference: Inference
    durbin_watson: Floats | None  # None where nothing orders the rows
    variance: Heteroscedasticity
    normality: Normality
    classic_intervals: bool  # calibrated ones follow the errors' size and shape, and assume neither

    @cached_property
    def blurred(self) -> Mask:
        """The slopes that only collinearity keeps from being significant: shape (groups, width)."""
        vif, t = self.inference.vif, self._slope_t
        return (vif > HIGH_VIF) & (t < _SIGNIFICANT_T) & (t * np.sqrt(vif) > _SIGNIFICANT_T)

    @property
    def collinear(self) -> Mask:
        return np.asarray(self.blurred.any(axis=1))

    @property
    def autocorrelated(self) -> Mask:
        rows = self.inference.solution.fit.rows
        if self.durbin_watson is None or self.inference.clustered:
            return np.zeros(len(rows), bool)
        correlation = 1 - self.durbin_watson / 2
        return (correlation > _STRONG_CORRELATION) & (correlation * np.sqrt(rows) > _SURE_Z)

    @property
    def heteroscedastic(self) -> Mask:
        """Uneven errors matter to classic standard errors where a slope's test is close."""
        close_test = ((self._slope_t > _SIGNIFICANT_T) & (self._slope_t < _SAFE_T)).any(axis=1)
        return np.asarray(self._uneven & close_test & (self.inference.meat is None))

    @property
    def uneven_intervals(self) -> Mask:
        return self._uneven & self.classic_intervals

    @property
    def not_normal(self) -> Mask:
        test = self.normality
        far = (np.abs(test.skewness) > _HIGH_SKEWNESS) | (test.kurtosis > _HIGH_KURTOSIS)
        return far & (test.p_value < _SURE) & self.classic_intervals

    def findings(self, forecasts: bool) -> Iterator[Finding]:
        """A run that `forecasts` is judged by its backtests, so its standard errors are no concern."""
        if forecasts:
            yield from self._finding(
                "autocorrelated",
                self.autocorrelated,
                "the misses run on from one period to the next, so the formula lags behind the level. "
                "Without --formula, the built-in forecaster follows it.",
            )
            return
        names = self.inference.solution.design.names
        blurred = [names[column] for column in np.flatnonzero(self.blurred.any(axis=0))]
        yield from self._finding(
            "collinear",
            self.collinear,
            f"other terms nearly repeat {listed(blurred, 4)}, so their separate effects are uncertain. "
            "Predictions are unharmed; to read the coefficients, leave one out.",
        )
        yield from self._finding(
            "autocorrelated",
            self.autocorrelated,
            "neighbouring rows miss alike, so the standard errors are too small. "
            "Add what they share as a term, or name it in --std-errors cluster:COL.",
        )
        yield from self._finding(
            "heteroscedastic",
            self.heteroscedastic,
            "some rows miss by far more than others, so some p-values may be too small. "
            "Use --std-errors robust.",
        )
        yield from self._finding(
            "uneven_intervals",
            self.uneven_intervals,
            "some rows miss by far more than others, but their classic intervals are no wider. "
            "A log target may even the misses out; with enough rows, --interval calibrated follows them.",
        )
        yield from self._finding(
            "not_normal",
            self.not_normal & ~self.uneven_intervals,
            "a few misses are very large, which classic intervals do not allow for. "
            "Look at the rows with the largest residuals.",
        )

    @property
    def _uneven(self) -> Mask:
        return (self.variance.p_value < _SURE) & (self.variance.unevenness > _UNEVEN_VARIANCE)

    def _finding(self, code: str, fails: Mask, text: str) -> Iterator[Finding]:
        solution = self.inference.solution
        groups = int(solution.fit.solved.sum())
        failing = int((fails & solution.fit.solved).sum())
        if failing and failing >= _MANY_SEGMENTS * groups:
            if solution.grouping.by_segment:
                text = f"in {failing:,} of {groups:,} segments, {text}"
            yield Finding("check", code, text[0].upper() + text[1:])

    @cached_property
    def _slope_t(self) -> Floats:
        """|t| of each number that is in one term only, and NaN for other columns: shape (groups, width).

        Nobody reads the coefficient of one power, hinge or level alone, and these overlap by construction.
        """
        solution = self.inference.solution
        spans = solution.design.spans
        uses = Counter(variable.column for span in spans for variable, _ in span.term.powers)
        is_slope = np.zeros(solution.design.width, bool)
        for span in spans:
            columns = [variable.column for variable, _ in span.term.powers]
            is_slope[span.columns] = not span.term.factors and [uses[name] for name in columns] == [1]
        return np.where(is_slope, np.abs(solution.raw.estimates) / np.sqrt(self.inference.variance), np.nan)
