"""The statistics behind NAME_diagnostics. Each has an entry for each group, NaN where it is not defined."""

from dataclasses import dataclass

import numpy as np

from pipeline.evaluate.inference import Inference
from pipeline.fitting.solve import Solution
from pipeline.linalg.arrays import Floats
from pipeline.linalg.distributions import chi2_tail
from pipeline.score.residuals import Residuals

# Squared standardised residuals whose variance is below this are all of one size.
_NO_VARIANCE = 1e-12


@dataclass(frozen=True, kw_only=True)
class Heteroscedasticity:
    statistic: Floats
    p_value: Floats
    unevenness: Floats  # the standard deviation of the rows' variances, over their mean


@dataclass(frozen=True, kw_only=True)
class Normality:
    statistic: Floats
    p_value: Floats
    skewness: Floats
    kurtosis: Floats  # 3 for a normal distribution


def adjusted_r2(inference: Inference) -> Floats:
    """1 - s² / (total / (n - 1)), with n for n - 1 where there is no constant."""
    fit = inference.solution.fit
    df_total = fit.rows - int(inference.solution.design.has_constant)
    return 1 - fit.variance / (inference.total_squares / df_total)


def condition_number(inference: Inference) -> Floats:
    return np.where(inference.penalised, np.nan, inference.solution.raw.condition)


def breusch_pagan(plain: Solution, residuals: Residuals) -> Heteroscedasticity:
    """Koenker's form: n times the R² of u = r² - 1 on the design, which is chi-squared on k - 1 df.

    `plain` is the design solved without weights or penalty. With F F' = (X'X)⁻¹, the fitted values of u
    have the sum of squares |F'X'u|², and each fixed effect adds (Σu)² / its rows.
    """
    fit, n = plain.fit, plain.fit.rows
    projected = np.einsum("gi,gij->gj", residuals.spread, fit.inverse_root)
    fitted_squares = np.zeros(len(n))
    if cells := fit.fixed_effects:
        for column, offsets in enumerate(cells.offset.T):
            projected[:, column] -= plain.grouping.sum_cells(offsets * residuals.cell_spread)
        fitted_squares = plain.grouping.sum_cells(residuals.cell_spread**2 * cells.leverage)
    fitted_squares = fitted_squares + (np.where(fit.estimable, projected, 0.0) ** 2).sum(axis=1)

    _, sum_r2, _, sum_r4 = residuals.powers.T
    explained = np.maximum(fitted_squares - (sum_r2 - n) ** 2 / n, 0)
    total = sum_r4 - sum_r2**2 / n
    defined = plain.design.has_constant & (plain.rank > 1) & (plain.rank < n) & (total > _NO_VARIANCE * n)
    statistic = np.where(defined, n * explained / total, np.nan)
    by_chance = (plain.rank - 1) * total / n
    return Heteroscedasticity(
        statistic=statistic,
        p_value=chi2_tail(statistic, plain.rank - 1),
        unevenness=np.sqrt(np.maximum(explained - by_chance, 0) / n) / (sum_r2 / n),
    )


def jarque_bera(n: Floats, residuals: Residuals) -> Normality:
    """n / 6 · (skewness² + (kurtosis - 3)² / 4), which is chi-squared on 2 df."""
    mean, mean_r2, mean_r3, mean_r4 = (residuals.powers / n[:, None]).T
    variance = mean_r2 - mean**2
    skewness = (mean_r3 - 3 * mean * mean_r2 + 2 * mean**3) / variance**1.5
    kurtosis = (mean_r4 - 4 * mean * mean_r3 + 6 * mean**2 * mean_r2 - 3 * mean**4) / variance**2
    statistic = n / 6 * (skewness**2 + (kurtosis - 3) ** 2 / 4)
    p_value = chi2_tail(statistic, np.full(len(n), 2.0))
    return Normality(statistic=statistic, p_value=p_value, skewness=skewness, kurtosis=kurtosis)
