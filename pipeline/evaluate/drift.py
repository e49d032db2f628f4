"""How far each column's distribution has moved since the previous run: the population stability index."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from pipeline.dataset.columns import fold
from pipeline.dataset.rows import Dataset, frame_of
from pipeline.evaluate.checks.sample import sample_of
from pipeline.formula.binding import Formula
from pipeline.linalg.arrays import Floats
from pipeline.linalg.distributions import chi2_tail
from pipeline.model.levels import Levels, rule_for, tally

SAMPLE_ROWS = 20_000
MAJOR = "shifted much since the previous run"
_VERDICTS = {
    "stable": "stable",
    "minor_drift": "shifted a little since the previous run",
    "major_drift": MAJOR,
}
_BINS = 10
_LEVELS = 50
_MINOR_INDEX = 0.1
_MAJOR_INDEX = 0.25
_BY_CHANCE = 0.01

# By column: "counts", and the "edges" of their bins or the "levels" that they count. The last is of the rest.
DriftProfile = dict[str, dict[str, list[Any]]]


def variables_of(formula: Formula) -> dict[str, bool]:
    """For `measure`. Dates always move, and are left out."""
    return {v.column: v.categorical for v in (formula.target, *formula.variables) if not v.of_date}


def measure(
    rows: Dataset, variables: Mapping[str, bool], previous: Mapping[str, Any]
) -> tuple[DriftProfile, pl.DataFrame]:
    """This run's profile, and its drift from the `previous` one. `variables` says which are categories."""
    sample = sample_of(rows, variables, SAMPLE_ROWS)
    profile: DriftProfile = {}
    found = []
    for name, categorical in variables.items():
        values = sample.raw(name)
        column = _Levels(values, rule_for(rows.columns[name])) if categorical else _Numbers(values)
        profile[name] = {column.bins: (bins := column.own_bins()), "counts": column.counts(bins)}
        if column.bins in previous.get(name, ()):
            before = previous[name]
            found.append((f"drift:{name}", *_compare(before["counts"], column.counts(before[column.bins]))))
    schema = {"name": pl.String, "statistic": pl.Float64, "p_value": pl.Float64, "code": pl.String}
    return profile, pl.DataFrame(found, schema, orient="row").with_columns(
        segment=pl.lit(""), verdict=pl.col("code").replace(_VERDICTS)
    )


class _Numbers:
    bins = "edges"

    def __init__(self, values: pl.Series) -> None:
        numbers = values.cast(pl.Float64).to_numpy()
        self._sorted, self._rows = np.sort(numbers[np.isfinite(numbers)]), len(numbers)

    def own_bins(self) -> list[Any]:
        """Deciles, and the ends, so that values beyond the range count apart."""
        if not len(self._sorted):
            return []
        deciles = self._sorted[(len(self._sorted) - 1) * np.arange(_BINS + 1) // _BINS]
        return sorted({float(np.nextafter(deciles[0], -np.inf)), *deciles[1:].tolist()})

    def counts(self, edges: list[Any]) -> list[int]:
        below = np.searchsorted(self._sorted, edges, side="right")
        return list(np.diff([0, *below, len(self._sorted), self._rows]).astype(int).tolist())


class _Levels:
    bins = "levels"

    def __init__(self, values: pl.Series, rule: str) -> None:
        counts = tally(frame_of([values]))
        levels = Levels.of([rule], counts)
        self._counts: Counter[str] = Counter()
        for label, spellings in zip(levels.labels, levels.spellings, strict=True):
            self._counts[fold(label)[:200]] += sum(counts[spelling] for spelling in spellings)

    def own_bins(self) -> list[Any]:
        return [level for level, _ in self._counts.most_common(_LEVELS)]

    def counts(self, levels: list[Any]) -> list[int]:
        counts = [self._counts[level] for level in levels]
        return [*counts, self._counts.total() - sum(counts)]


def _compare(before: list[int], now: list[int]) -> tuple[float, float, str]:
    """The index, Σ (a - b) ln(a / b) over the bins' shares a and b; its p-value; and a verdict's code."""
    counts: Floats = np.array([before, now], np.float64)
    counts = counts[:, counts.any(axis=0)]
    sizes = counts.sum(axis=1)
    # Half a row stands in for none, where the index would be infinite.
    a, b = np.where(counts > 0, counts / sizes[:, None], 0.5 / sizes.max())
    index = float(((a - b) * np.log(a / b)).sum())
    p = float(chi2_tail(index / (1 / sizes).sum(), np.array(max(len(a) - 1.0, 1.0))))
    # Small tables reach any index by chance.
    if index < _MINOR_INDEX or p > _BY_CHANCE:
        return index, p, "stable"
    return index, p, "minor_drift" if index < _MAJOR_INDEX else "major_drift"
