"""How the size of an error depends on a row's traits: log size = Σ over traits of its group's effect."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pipeline.fitting.calibration.groups import Groups, is_significant
from pipeline.linalg.arrays import Floats
from pipeline.model.calibrated import NUMBER

# Each input that is used costs a search in every row that is predicted.
MAX_NUMBERS = 8
SWEEPS = 3
# Added to each size, as a share of the usual one, so that an error near zero is no outlier on the log scale.
SIZE_OFFSET = 0.1
# Where most rows are predicted exactly, the median is only rounding. So the usual size is at least this share
# of a large one, which is at this quantile.
_LEAST_USUAL = 0.1
_LARGE = 0.975


@dataclass(frozen=True, kw_only=True)
class _Variation:
    """A one-way analysis of variance of values whose mean is zero."""

    sums: Floats  # of each group
    within: float  # σ², of a value about its group's mean
    statistic: float  # Σ n mean² / σ², which is χ² if the groups are alike
    df: int

    @classmethod
    def of(cls, values: Floats, groups: Groups) -> Self:
        sums = groups.sums(values)
        between = (sums**2 / np.maximum(groups.rows, 1)).sum()
        filled = int(np.count_nonzero(groups.rows))
        total = np.square(values).sum()
        # The least keeps the ratios finite where the groups explain everything.
        within = max((total - between) / max(len(values) - filled, 1), 1e-6)
        # Without two rows in some group, nothing tells the groups' differences from chance.
        statistic = between / within if filled < len(values) else 0.0
        return cls(sums=sums, within=within, statistic=statistic, df=filled - 1)


def most_telling(errors: Floats, groupings: list[Groups]) -> list[Groups]:
    """Without the numeric inputs beyond the `MAX_NUMBERS` by which the errors' size varies most."""
    sizes = _log_sizes(errors)

    def strength(groups: Groups) -> float:
        variation = _Variation.of(sizes, groups)
        return variation.statistic - variation.df

    numbers = [groups for groups in groupings if groups.trait.startswith(NUMBER)]
    others = [groups for groups in groupings if not groups.trait.startswith(NUMBER)]
    return others + sorted(numbers, key=strength, reverse=True)[:MAX_NUMBERS]


def learn_spread(errors: Floats, groupings: list[Groups]) -> tuple[dict[str, Floats], Floats]:
    """Each trait's effects, by backfitting; and each row's sum of them, as if it had been left out."""
    sizes = _log_sizes(errors)
    tables = {groups.trait: np.zeros(len(groups.rows)) for groups in groupings}
    parts: dict[str, Floats] = {}
    total = np.zeros(len(errors))
    for _ in range(SWEEPS):
        for groups in groupings:
            others = total - parts[groups.trait] if groups.trait in parts else total
            unexplained = sizes - others
            unexplained -= unexplained.mean()
            variation = _Variation.of(unexplained, groups)
            if groups.trait in parts or is_significant(variation.statistic, variation.df, len(groupings)):
                tables[groups.trait], parts[groups.trait] = _effects(unexplained, groups, variation)
                total = others + parts[groups.trait]
        if not parts:
            break
    return tables, total


def _effects(values: Floats, groups: Groups, variation: _Variation) -> tuple[Floats, Floats]:
    """The groups' means, shrunk by empirical Bayes; and each row's effect without its own value.

    τ²     = (statistic - df) σ² / (N - Σ n² / N), the variance of the true means
    effect = τ² Σ values / (n τ² + σ²)
    """
    rows, within = groups.rows, variation.within
    excess = max(variation.statistic - variation.df, 0)
    between = excess * within / (len(values) - np.square(rows).sum() / len(values))
    table = between * variation.sums / (rows * between + within)
    codes = groups.codes
    without_own = between * (variation.sums[codes] - values) / ((rows[codes] - 1) * between + within)
    return table, groups.at_rows(table) + (without_own - table[codes])


def _log_sizes(errors: Floats) -> Floats:
    """About their mean. An infinite error says nothing of the others' size, and counts as a usual one."""
    sizes = np.abs(errors)
    finite = np.isfinite(sizes)
    median, large = np.quantile(sizes[finite & (sizes > 0)], [0.5, _LARGE])
    usual = max(median, _LEAST_USUAL * large)
    logs = np.log(np.where(finite, sizes, usual) + SIZE_OFFSET * usual)
    return np.asarray(logs - logs.mean())
