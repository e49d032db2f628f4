"""Which of two models has the smaller out-of-sample error on the rows that both predict."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from statistics import NormalDist

import numpy as np
import polars as pl

from pipeline.errors import InputError
from pipeline.formatting import count, percent
from pipeline.linalg.arrays import Floats

SIGNIFICANT = 0.05
# With fewer clusters than this, no pattern of signs is significant.
MIN_CLUSTERS = 6
_FLIPPED = 10
# Errors that differ by less than this share of the target's size differ by rounding.
_ROUNDING = 1e-9


@dataclass(frozen=True, kw_only=True)
class Contender:
    """A model's predictions of rows that it was not fitted on.

    `rows` has `row` (the same hash for both models), `actual`, `predicted` (NULL for none), `weight`, and
    each of `compare`'s `clusters`.
    """

    name: str
    rows: pl.DataFrame


@dataclass(frozen=True, kw_only=True)
class Contest:
    """`metrics` has a row for each model. `better` is None if the difference could be chance."""

    target: str
    test: str  # in words
    rows: int
    metrics: pl.DataFrame
    better: str | None
    p_value: float
    verdict: str
    remarks: tuple[str, ...]


def compare(first: Contender, second: Contender, target: str, test: str, clusters: Sequence[str]) -> Contest:
    """Errors may go together within each of `clusters`, and the most cautious of their tests counts."""
    both = _common_rows(first, second, target)
    actual, weight = both["actual"].to_numpy(), both["weight"].to_numpy()
    errors = [actual - both[name].to_numpy() for name in ("predicted", "predicted_right")]
    metrics = pl.DataFrame(
        {"model": each.name, **_metrics(actual, error, weight)}
        for each, error in zip((first, second), errors, strict=True)
    ).fill_nan(None)
    gain = weight * (errors[1] ** 2 - errors[0] ** 2)
    gains = both.select(*clusters, gain=gain)
    sums = [gains.group_by(name).agg(pl.sum("gain"))["gain"].to_numpy() for name in clusters]
    p_value = max(map(_p_value, [each for each in sums if len(each) >= MIN_CLUSTERS] or [gain]))
    if np.abs(errors[0] - errors[1]).max() <= _ROUNDING * np.abs(actual).max():
        p_value = 1.0
    best, worst = metrics.sort("rmse", maintain_order=True).iter_rows(named=True)
    is_clear = p_value < SIGNIFICANT
    if is_clear:
        lower = percent(1 - best["rmse"] / worst["rmse"])
        verdict = f"{best['model']} is better: its RMSE is {lower} lower, which is unlikely to be chance"
    else:
        verdict = "Neither is clearly better: the difference could be chance"
    return Contest(
        target=target,
        test=test,
        rows=both.height,
        metrics=metrics,
        better=best["model"] if is_clear else None,
        p_value=p_value,
        verdict=verdict,
        remarks=tuple(
            f"Not compared: {count(alone, 'row')} that only {each.name} predicts."
            for each in (first, second)
            if (alone := each.rows["predicted"].count() - both.height)
        ),
    )


def _common_rows(first: Contender, second: Contender, target: str) -> pl.DataFrame:
    def numbered(contender: Contender) -> pl.DataFrame:
        """Without a key, equal rows have one hash, and are paired off in turn."""
        rows = contender.rows.drop_nulls("predicted")
        if not rows["row"].is_duplicated().any():
            return rows.with_columns(turn=pl.lit(0, pl.Int64))
        return rows.with_columns(turn=pl.int_range(pl.len(), dtype=pl.Int64).over("row"))

    both = numbered(first).join(numbered(second), on=["row", "turn"], maintain_order="left")
    cannot = f"{first.name} and {second.name} cannot be compared"
    if not both.height:
        raise InputError(f"{cannot}: there is no row that both predict out of sample.")
    if not np.allclose(both["actual"], both["actual_right"], rtol=_ROUNDING, atol=0):
        raise InputError(f"{cannot}: their sources have different values of {target} for the same rows.")
    same_weights = (both["weight"] == both["weight_right"]).all()
    return both if same_weights else both.with_columns(weight=pl.lit(1.0))


def _metrics(actual: Floats, error: Floats, weight: Floats) -> dict[str, float]:
    mse = np.average(error**2, weights=weight)
    mae = np.average(np.abs(error), weights=weight)
    variance = np.average((actual - np.average(actual, weights=weight)) ** 2, weights=weight)
    size = np.average(np.abs(actual), weights=weight)
    return {
        "mse": float(mse),
        "rmse": float(np.sqrt(mse)),
        "mae": float(mae),
        "wape": float(mae / size) if size else np.nan,
        "r2": float(1 - mse / variance) if variance else np.nan,
    }


def _p_value(gains: Floats) -> float:
    """The chance of a total gain this far from 0, if each of `gains` were as likely to have the other sign.

    Squared errors have long tails, which blunt a t test. So the largest gains take every pattern of signs,
    and only the sum of the others is taken to be normal.
    """
    total, sizes = abs(gains.sum()), np.sort(np.abs(gains))
    largest, others = sizes[-_FLIPPED:], sizes[:-_FLIPPED]
    sums = np.array(list(product((-1, 1), repeat=len(largest)))) @ largest
    if spread := np.sqrt((others**2).sum()):
        chance = np.mean([NormalDist().cdf((each - total) / spread) for each in sums])
    else:
        chance = np.mean(sums >= total * (1 - _ROUNDING))
    return min(2 * float(chance), 1.0)
