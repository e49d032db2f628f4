"""Error metrics, from sums that add up over partitions and over calls of `predict`."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import polars as pl

from pipeline.linalg.arrays import Floats, Ints, Mask, sums_by
from pipeline.model.encoder import EncodedBatch
from pipeline.model.model import Model, Prediction


@dataclass(frozen=True)
class ErrorSums:
    """Weighted sums over rows. Each array has an entry for each segment, then one for the rows in none."""

    n: Floats  # the rows, unweighted
    weight: Floats
    squared: Floats  # (predicted - actual)²
    absolute: Floats  # |predicted - actual|
    error: Floats  # predicted - actual
    size: Floats  # |actual|
    offset: Floats  # actual - `Model.baseline`, which keeps the digits that a plain sum of squares loses
    offset_squared: Floats
    intervals: Floats  # the rows that have one, unweighted
    covered: Floats  # the rows inside theirs, unweighted
    baseline_squared: Floats
    baseline_absolute: Floats

    @classmethod
    def zeros(cls, groups: int) -> Self:
        return cls(**{field.name: np.zeros(groups) for field in fields(cls)})

    @classmethod
    def of(
        cls, model: Model, encoded: EncodedBatch, rows: Mask, prediction: Prediction, baseline: Floats
    ) -> Self:
        """Over those of `rows` that have a prediction, an actual value and a weight."""
        actual, weight = encoded.inputs.actual, encoded.inputs.weight
        error = prediction.value - actual
        rows = rows & encoded.inputs.measured & ~np.isnan(error)
        keep = slice(None) if rows.all() else np.flatnonzero(rows)
        segment: Ints = encoded.segment[keep] % len(model.baseline)
        # An exact fit has intervals of no width, which the rounding of a prediction would miss.
        slack = 1e-12 * (np.abs(actual) + abs(model.pooled.mean[0]))
        covered = ((-error <= prediction.above + slack) & (error <= prediction.below + slack))[keep]
        error, miss, actual = error[keep], (baseline - actual)[keep], actual[keep]
        offset = actual - model.baseline[segment]
        ones = np.ones_like(actual)

        def total(values: Floats | Mask) -> Floats:
            return sums_by(segment, len(model.baseline), [values])[:, 0]

        def weighted(values: Floats) -> Floats:
            return total(values if weight is None else values * weight[keep])

        return cls(
            n=total(ones),
            weight=weighted(ones),
            squared=weighted(error**2),
            absolute=weighted(np.abs(error)),
            error=weighted(error),
            size=weighted(np.abs(actual)),
            offset=weighted(offset),
            offset_squared=weighted(offset**2),
            intervals=total(~np.isnan(prediction.above[keep])),
            covered=total(covered),
            baseline_squared=weighted(miss**2),
            baseline_absolute=weighted(np.abs(miss)),
        )

    def __add__(self, other: "ErrorSums") -> "ErrorSums":
        return ErrorSums(**{name: sums + getattr(other, name) for name, sums in vars(self).items()})

    @property
    def rows(self) -> int:
        return int(self.n.sum())

    def table(self, model: Model, split: str, method: str, about_mean: bool = True) -> pl.DataFrame:
        """The whole table, then each segment that has rows. Without `about_mean`, R² compares with zero."""
        part = vars(self)
        weight = np.where(part["weight"] > 0, part["weight"], 1.0)
        mean = model.baseline + part["offset"] / weight
        within = np.maximum(part["offset_squared"] - part["offset"] ** 2 / weight, 0)
        within[within < 1e-28 * weight * mean**2] = 0.0
        if about_mean:
            between = part["weight"] * (mean - (part["weight"] * mean).sum() / part["weight"].sum()) ** 2
            between[between < 1e-28 * weight * mean**2] = 0.0
            total = np.append((within + between).sum(), within[:-1])
        else:
            squares = within + part["weight"] * mean**2
            total = np.append(squares.sum(), squares[:-1])
        s = {name: np.append(values.sum(), values[:-1]) for name, values in part.items()}
        mse = s["squared"] / s["weight"]
        figures = {
            "mse": mse,
            "rmse": np.sqrt(mse),
            "mae": s["absolute"] / s["weight"],
            "r2": 1 - s["squared"] / total,
            "wape": s["absolute"] / s["size"],
            "bias": s["error"] / s["weight"],
            "coverage": s["covered"] / s["intervals"],
            "baseline_rmse": np.sqrt(s["baseline_squared"] / s["weight"]),
            "baseline_wape": s["baseline_absolute"] / s["size"],
        }
        table = pl.DataFrame(
            {
                "segment": ["", *model.encoder.segments.levels.labels],
                "n": s["n"].astype(np.int64),
                **{name: np.where(np.isfinite(values), values, np.nan) for name, values in figures.items()},
            },
            nan_to_null=True,
        )
        listed = (s["n"] > 0) | (np.arange(table.height) == 0)
        return table.filter(listed).with_columns(split=pl.lit(split), method=pl.lit(method))
