"""Error metrics, from the sums of a model's errors."""

import numpy as np
import polars as pl

from pipeline.model.model import Model
from pipeline.score.error_sums import ErrorSums


def metrics_table(
    sums: ErrorSums, model: Model, split: str, method: str, about_mean: bool = True
) -> pl.DataFrame:
    """The whole table, then each segment that has rows. Without `about_mean`, R² compares with zero."""
    part = vars(sums)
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
