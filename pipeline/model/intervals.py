"""The ways to put a 95% interval around a regression's prediction."""

from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from pipeline.linalg.arrays import Floats, Ints
from pipeline.model.encoder import EncodedBatch


@dataclass(frozen=True, kw_only=True)
class RowEstimates:
    """What least squares says of each row, on the scale of the response. Arrays have one entry a row."""

    fit: Ints | int  # which fit predicts the row: an index into `FitFigures`
    centred: Floats  # x'b: the fitted response, less the design's `target_centre`
    position: Floats  # the fitted response by which a calibrated interval finds similar rows
    leverage: Floats  # h = x'(X'WX)⁻¹x
    weight: Floats | float  # w
    variance: Floats | float  # s², of a residual of weight 1
    t_quantile: Floats | float  # t(0.975, df)
    smearing: Floats | float  # Duan's factor for a log target, else 1
    rounding: Floats  # how far the arithmetic alone may miss


@dataclass(frozen=True, kw_only=True)
class Margins:
    """How far the interval reaches on each side of the fitted response."""

    below: Floats
    above: Floats


class IntervalMethod(Protocol):
    """One kind of interval. The same code serves a prediction and its leave-one-out test."""

    name: ClassVar[str]  # as --interval spells it
    symmetric: ClassVar[bool]  # whether both margins are the same on the response's scale
    digits: ClassVar[int | None]  # the significant digits that a published margin is rounded up to

    def margins(self, encoded: EncodedBatch, estimate: RowEstimates) -> Margins: ...


@dataclass(frozen=True)
class ClassicInterval:
    """R's interval, which takes the errors to be normal and of one size: ± t(0.975, df) √(s² (1/w + h))."""

    name: ClassVar[str] = "classic"
    symmetric: ClassVar[bool] = True
    digits: ClassVar[int | None] = None

    def margins(self, encoded: EncodedBatch, estimate: RowEstimates) -> Margins:
        margin = estimate.t_quantile * np.sqrt(estimate.variance * (1 / estimate.weight + estimate.leverage))
        margin = np.maximum(margin, estimate.rounding)
        return Margins(below=margin, above=margin)
