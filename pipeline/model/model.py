"""A fitted model, and the predictions that it makes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pipeline.dataset.columns import Columns
from pipeline.linalg.arrays import Floats, Ints
from pipeline.linalg.distributions import t_quantile
from pipeline.model.encoder import EncodedBatch, Encoder
from pipeline.model.fit import Fit
from pipeline.model.inputs import Causes, flag, none_of
from pipeline.model.per_fit import PerFit

# Where `Model.by_fit` has the pooled fit: last, which is also where the code of an unknown segment points.
POOLED = -1


@dataclass(frozen=True)
class Prediction:
    """On the target's own scale, NaN where there is none. The 95% interval is -`below` to +`above`."""

    value: Floats
    above: Floats
    below: Floats


@dataclass(frozen=True)
class Scores:
    """`centred` is the prediction on the scale of the response. `fit` indexes `Model.by_fit`."""

    fit: Ints | int
    centred: Floats
    leverage: Floats
    weight: Floats | float
    prediction: Prediction
    notes: Causes


@dataclass(frozen=True)
class Model:
    """`columns` describes the source's columns that the model reads."""

    columns: Columns
    encoder: Encoder
    pooled: Fit
    segmented: Fit | None

    @property
    def fits(self) -> PerFit[Fit]:
        return PerFit(self.pooled, self.segmented)

    @property
    def is_log(self) -> bool:
        return self.encoder.design.formula.target.function == "log"

    def by_fit(self, name: str) -> Floats:
        """A figure of `Fit` for each segment, then for the pooled fit, at `POOLED`."""
        return np.concatenate([getattr(fit, name) for fit in (self.segmented, self.pooled) if fit])

    @cached_property
    def baseline(self) -> Floats:
        """Each segment's mean, or the whole table's where it had no rows; in the order of `by_fit`."""
        return np.where(self.by_fit("rows") > 0, self.by_fit("mean"), self.pooled.mean[0])

    @cached_property
    def quantiles(self) -> Floats:
        """Shape (2, fits): Student's t for an interval, from all of a fit's rows and from all but one."""
        return t_quantile(self.by_fit("df_resid") - np.array([[0.0], [1.0]]))

    def score(self, encoded: EncodedBatch) -> Scores:
        inputs, height = encoded.inputs, len(encoded.segment)
        notes, whole = dict(inputs.faults), none_of(inputs.faults.values(), height)
        which: Ints | int = POOLED
        shares = [(self.pooled, whole, False)]
        if self.segmented:
            new = encoded.segment < 0
            own = ~new & self.segmented.solved[encoded.segment]
            which = np.where(own, encoded.segment, POOLED)
            shares = [(self.pooled, whole & ~own, False), (self.segmented, whole & own, True)]
            flag(notes, "pooled model: the segment is new", whole & new)
            flag(notes, "pooled model: the segment has too few rows", whole & ~own & ~new)
        centred, leverage = np.full((2, height), np.nan)
        known = np.ones(height, bool)
        for fit, chosen, by_segment in shares:
            sample = encoded.sample(chosen, by_segment)
            sample.put(centred, fit.predict(sample))
            for into, values in zip((leverage, known), fit.leverage(sample), strict=True):
                sample.put(into, values)
        flag(notes, "the fitted rows do not determine this combination of values", ~known)
        centred[~known] = np.nan

        weight = (self.by_fit("weight") / np.maximum(self.by_fit("rows"), 1))[which]
        if inputs.weight is not None:
            weight = np.where(inputs.weight > 0, inputs.weight, weight)
        margin = self.quantiles[0, which] * np.sqrt(self.by_fit("variance")[which] * (1 / weight + leverage))
        prediction = self.on_target_scale(centred, margin, self.by_fit("smearing")[which])
        overflow = whole & known & ~np.isfinite(prediction.value)
        flag(notes, "the prediction is too large for a number", overflow)
        prediction.value[overflow] = np.nan
        return Scores(which, centred, leverage, weight, prediction, notes)

    def on_target_scale(self, centred: Floats, margin: Floats, smearing: Floats) -> Prediction:
        response = centred + self.encoder.design.target_centre
        if not self.is_log:
            return Prediction(response, margin, margin)
        # The mean needs smearing, and the interval's ends, being quantiles, do not.
        value = np.exp(response) * smearing
        return Prediction(value, np.exp(response + margin) - value, value - np.exp(response - margin))
