"""Error metrics, from the sums of a model's errors."""

import numpy as np
import polars as pl

from pipeline.linalg.arrays import Floats
from pipeline.model.prediction import SegmentCentres
from pipeline.score.error_sums import ErrorSums

# A sum of squares about the mean that is under this share of the mean's own is only rounding.
_ROUNDING = 1e-28
# So is one under this share of the sum of squares about the centre, from which it was subtracted.
_CANCELLATION = 1e-10


def metrics_table(
    sums: ErrorSums, centres: SegmentCentres, split: str, method: str, about_mean: bool = True
) -> pl.DataFrame:
    """A row for the whole table, then one for each segment that has rows. `sums` were made with `centres`.

    With e = predicted - actual and weights w:

        mse  = Σw e² / Σw          r2   = 1 - Σw e² / Σw (actual - mean)²
        mae  = Σw |e| / Σw         wape = Σw |e| / Σw |actual|
        bias = Σw e / Σw

    The mean is that of the row's own segment, so that differences between segments earn no credit.
    Without `about_mean`, R² takes the mean to be zero, as R does for a model without an intercept.
    """
    total_squares = _total_squares(sums, centres, about_mean)
    sums = sums.whole_then_segments()
    with np.errstate(divide="ignore", invalid="ignore"):
        mse = sums.squared / sums.weight
        figures = {
            "mse": mse,
            "rmse": np.sqrt(mse),
            "mae": sums.absolute / sums.weight,
            "r2": 1 - sums.squared / total_squares,
            "wape": sums.absolute / sums.size,
            "bias": sums.error / sums.weight,
            "coverage": sums.covered / sums.intervals,
            "baseline_rmse": np.sqrt(sums.baseline_squared / sums.weight),
            "baseline_wape": sums.baseline_absolute / sums.size,
        }
    table = pl.DataFrame(
        {
            "segment": ["", *centres.labels],
            "n": sums.n.astype(np.int64),
            **{name: np.where(np.isfinite(values), values, np.nan) for name, values in figures.items()},
        },
        nan_to_null=True,
    )
    is_whole_table = np.arange(table.height) == 0
    listed = table.filter(is_whole_table | (sums.n > 0))
    return listed.with_columns(split=pl.lit(split), method=pl.lit(method))


def _total_squares(sums: ErrorSums, centres: SegmentCentres, about_mean: bool) -> Floats:
    """Σw (actual - mean)² = Σw d² - (Σw d)² / Σw, with d = actual - centre: in all, then in each segment."""
    weight = np.where(sums.weight > 0, sums.weight, 1.0)
    mean = centres.values + sums.offset / weight
    squares = sums.offset_squared - sums.offset**2 / weight
    squares[squares < _ROUNDING * weight * mean**2 + _CANCELLATION * sums.offset_squared] = 0.0
    if not about_mean:
        squares += np.where(sums.size > 0, sums.weight * mean**2, 0.0)
    return np.append(squares.sum(), squares[:-1])
