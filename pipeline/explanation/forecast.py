"""The built-in forecaster as a `Predictor`. Its inputs multiply a forecast, each on its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import NormalDist

import numpy as np

from pipeline.dataset.rows import Batch
from pipeline.explanation.predictor import Gradient, InputSet, Linearised, Predictor, SparseSums
from pipeline.forecast.model import Forecaster
from pipeline.linalg.arrays import Floats, Ints

_NORMAL_QUANTILE = NormalDist().inv_cdf(0.975)
# Stands in for a forecast of nothing, which has no logarithm.
_TINY = 1e-300


@dataclass(frozen=True)
class ForecastPredictor(Predictor):
    model: Forecaster
    why_no_interval: str | None = None

    @property
    def is_log(self) -> bool:
        return True

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.model.inputs.names

    @property
    def input_sets(self) -> Sequence[InputSet]:
        return [frozenset([name]) for name in self.inputs]

    @property
    def ranges(self) -> Mapping[str, tuple[float, float]]:
        return self.model.inputs.ranges

    def response(self, batch: Batch) -> Floats:
        unfloored, _ = replace(self.model, floor=None).predict(batch)
        return np.log(np.maximum(unfloored.value + self.offset(batch), _TINY))

    def offset(self, batch: Batch) -> Floats:
        series, _ = self.model.grid.locate(batch)
        return self.model.lift[series]

    def linearise(self, batch: Batch) -> Linearised:
        prediction, notes = self.model.predict(batch)
        return Linearised(prediction, notes, partial(self._gradient, batch))

    def _gradient(self, batch: Batch, group: Ints, weight: Floats) -> Gradient:
        """Segments share much of what is known of an input, so their errors are taken to go together."""
        used = weight > 0
        moves = self.model.sensitivity(batch)[used] * weight[used, None]
        return Gradient({"coefficients": SparseSums.of(np.zeros_like(group[used]), group[used], moves)})

    def margin(self, gradient: Gradient, groups: int) -> Floats:
        sums = gradient.sums["coefficients"]
        return _NORMAL_QUANTILE * np.sqrt(np.bincount(sums.group, (sums.values**2).sum(axis=1), groups))
