"""Totals of predictions by group, before and after a change, with 95% intervals for the difference."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pipeline.explanation.predictor import Gradient, Linearised, Predictor
from pipeline.linalg.arrays import Floats, Ints, sums_by


@dataclass(frozen=True, kw_only=True)
class Band:
    """An estimate for each group, with the ends of its 95% interval."""

    value: Floats
    low: Floats
    high: Floats


@dataclass(frozen=True, kw_only=True)
class Totals:
    """Arrays have one entry a group."""

    rows: Floats
    value: Floats
    gradient: Gradient

    @classmethod
    def of(cls, linearised: Linearised, group: Ints, groups: int, weight: Floats) -> Self:
        """A row without a prediction must have the weight 0."""
        values = np.where(weight > 0, linearised.prediction.value * weight, 0.0)
        rows, value = sums_by(group, groups, [weight, values]).T
        return cls(rows=rows, value=value, gradient=linearised.gradient(group, weight))

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(
            rows=self.rows + other.rows,
            value=self.value + other.value,
            gradient=self.gradient + other.gradient,
        )

    def pooled(self) -> "Totals":
        """With all groups as one."""
        return Totals(
            rows=self.rows.sum(keepdims=True),
            value=self.value.sum(keepdims=True),
            gradient=self.gradient.pooled(),
        )

    def mean(self, predictor: Predictor) -> Band:
        """The interval keeps to the scale that is fitted, and to the floor."""
        mean = self.value / self.rows
        margin = predictor.margin(self.gradient, len(mean)) / self.rows
        low, high = mean - margin, mean + margin
        if predictor.is_log:
            low = np.where(mean > 0, mean * np.exp(-margin / mean), low)
            high = np.where(mean > 0, mean * np.exp(margin / mean), high)
        return Band(
            value=mean,
            low=low if predictor.model.floor is None else np.maximum(low, predictor.model.floor),
            high=high,
        )


@dataclass(frozen=True)
class Contrast:
    """The totals of the same rows, as they are and as they would be."""

    before: Totals
    after: Totals

    @classmethod
    def of(cls, before: Linearised, after: Linearised, group: Ints, groups: int, weight: Floats) -> Self:
        """Of the rows that have a prediction both before and after."""
        weight = np.where(np.isnan(before.prediction.value + after.prediction.value), 0.0, weight)
        return cls(Totals.of(before, group, groups, weight), Totals.of(after, group, groups, weight))

    def __add__(self, other: "Contrast") -> "Contrast":
        return Contrast(self.before + other.before, self.after + other.after)

    def pooled(self) -> "Contrast":
        return Contrast(self.before.pooled(), self.after.pooled())

    def difference(self, predictor: Predictor) -> Band:
        """after - before."""
        change = self.after.value - self.before.value
        gradient = self.after.gradient + self.before.gradient.times(-np.ones(len(change)))
        margin = predictor.margin(gradient, len(change))
        return Band(value=change, low=change - margin, high=change + margin)

    def log_ratio(self, predictor: Predictor) -> Band:
        """log(after / before), where both are positive. Its gradient is g(after)/after - g(before)/before."""
        positive = (self.before.value > 0) & (self.after.value > 0)
        before, after = (np.where(positive, totals.value, np.nan) for totals in (self.before, self.after))
        gradient = self.after.gradient.times(1 / after) + self.before.gradient.times(-1 / before)
        value, margin = np.log(after / before), predictor.margin(gradient, len(before))
        return Band(value=value, low=value - margin, high=value + margin)
