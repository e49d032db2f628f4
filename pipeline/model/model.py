"""A fitted regression, and the predictions that it makes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from pipeline.dataset.columns import Columns
from pipeline.linalg.arrays import Floats, Ints, Mask
from pipeline.linalg.distributions import t_quantile
from pipeline.model.encoder import EncodedBatch, Encoder, RegressionData
from pipeline.model.fit import Fit
from pipeline.model.inputs import Causes, flag, none_of
from pipeline.model.intervals import ClassicInterval, IntervalMethod, RowEstimates
from pipeline.model.per_fit import PerFit
from pipeline.model.prediction import Prediction, SegmentCentres

# Where `FitFigures` has the pooled fit: last, which is also where the code of an unknown segment points.
POOLED = -1
# No margin is under this share of the fitted response's size, or rounding would put an exact fit outside.
ROUNDING = 1e-12
# A wild target is this many standard errors, and this many times, above its fitted value; and by itself it
# would add this much to the smearing factor.
_WILD_T = 6
_WILD_RATIO = 20
_WILD_SMEARING = 0.1


@dataclass(frozen=True, kw_only=True)
class FitFigures:
    """The figures of `Fit` that have these names: for each segment, then for the pooled fit, at `POOLED`."""

    rows: Floats
    weight: Floats
    mean: Floats
    df_resid: Floats
    variance: Floats
    smearing: Floats

    @classmethod
    def of(cls, fits: PerFit[Fit]) -> Self:
        def joined(figure: Callable[[Fit], Floats]) -> Floats:
            return np.concatenate([figure(fit) for fit in (fits.segmented, fits.pooled) if fit])

        return cls(
            rows=joined(lambda fit: fit.rows),
            weight=joined(lambda fit: fit.weight),
            mean=joined(lambda fit: fit.mean),
            df_resid=joined(lambda fit: fit.df_resid),
            variance=joined(lambda fit: fit.variance),
            smearing=joined(lambda fit: fit.smearing),
        )

    @cached_property
    def t_quantile(self) -> Floats:
        return t_quantile(self.df_resid)

    @cached_property
    def t_quantile_without_a_row(self) -> Floats:
        return t_quantile(self.df_resid - 1)

    def is_wild(self, residual: Floats, weight: Floats | float, fit: Ints | int) -> Mask:
        """The rows that a log target's smearing leaves out, since one would multiply every prediction.

        t² = w e² / s²(-i), with s²(-i) = (df s² - w e²) / (df - 1), so that the row cannot hide itself.
        """
        df_resid = self.df_resid[fit]
        square = weight * residual**2
        is_far = square * (df_resid - 1) > _WILD_T**2 * (df_resid * self.variance[fit] - square)
        ratio = np.exp(residual)
        is_decisive = weight * ratio > _WILD_SMEARING * self.weight[fit]
        return np.asarray(is_far & is_decisive & (ratio > _WILD_RATIO))

    def smearing_ratios(self, residual: Floats, weight: Floats | float, fit: Ints | int) -> Floats:
        """What Duan's factor is the mean of: exp(e), or 1 for a wild row."""
        return np.where(self.is_wild(residual, weight, fit), 1.0, np.exp(residual))


@dataclass(frozen=True, kw_only=True)
class Scores:
    """A partition's predictions, what they were made from, and the notes that go with them."""

    estimate: RowEstimates
    prediction: Prediction
    notes: Causes


@dataclass(frozen=True)
class Model:
    """`columns` describes the source's columns that the model reads.

    `smearing_share` is, in the order of `figures`, the part of Duan's factor that remains once the rows that
    have no logarithm are counted. The fits' `smearing` already includes it. None stands for all ones.
    """

    columns: Columns
    encoder: Encoder
    pooled: Fit
    segmented: Fit | None
    interval: IntervalMethod = field(default_factory=ClassicInterval)
    floor: float | None = None
    smearing_share: Floats | None = None

    @property
    def fits(self) -> PerFit[Fit]:
        return PerFit(self.pooled, self.segmented)

    @property
    def is_log(self) -> bool:
        return self.encoder.design.formula.target.is_log

    @property
    def target_offset(self) -> int:
        """What a log target adds before the logarithm: 1 for log1p, else 0."""
        return self.encoder.design.formula.target.offset

    @property
    def lowest(self) -> float | None:
        """What no prediction or interval goes below: the floor, or where a log target's domain ends."""
        if self.is_log and (self.floor is None or self.floor < -self.target_offset):
            return float(-self.target_offset)
        return self.floor

    @property
    def has_symmetric_intervals(self) -> bool:
        return self.interval.symmetric and not self.is_log and self.floor is None

    @cached_property
    def figures(self) -> FitFigures:
        return FitFigures.of(self.fits)

    @cached_property
    def baseline(self) -> Floats:
        """Each segment's mean, or the whole table's where it had no rows; in the order of `figures`."""
        return np.where(self.figures.rows > 0, self.figures.mean, self.figures.mean[POOLED])

    @cached_property
    def centres(self) -> SegmentCentres:
        return SegmentCentres(labels=self.encoder.segments.levels.labels, values=self.baseline)

    def score(self, encoded: EncodedBatch) -> Scores:
        """Each row's prediction and interval, or a note on why it has none."""
        height, notes = len(encoded.segment), dict(encoded.inputs.faults)
        complete = none_of(notes.values(), height)
        which = self.fit_of(encoded)
        if self.segmented:
            is_new = encoded.segment < 0
            flag(notes, "pooled model: the segment is new", complete & is_new)
            flag(notes, "pooled model: the segment has too few rows", complete & ~is_new & (which == POOLED))

        centred = np.full(height, np.nan)
        leverage = np.full(height, np.nan)
        determined = np.ones(height, bool)
        has_effect = np.ones(height, bool)
        for fit, sample in self.samples(encoded, complete):
            own_leverage, own_determined = fit.leverage(sample)
            sample.put(centred, fit.predict(sample))
            sample.put(leverage, own_leverage)
            sample.put(determined, own_determined)
            if (cell := fit.cell(sample)) is not None:
                sample.put(has_effect, cell >= 0)
        if self.encoder.nearest:
            note = "the fitted rows lack this combination of values: terms without an estimate count as zero"
            flag(notes, note, ~determined & has_effect)
            determined = has_effect
        for note, rows in self.encoder.notes(encoded).items():
            flag(notes, note, rows & complete & determined)
        flag(notes, "the fitted rows do not determine this combination of values", ~determined)
        centred[~determined] = np.nan

        estimate = RowEstimates(
            fit=which,
            centred=centred,
            position=centred,
            leverage=leverage,
            weight=self._weight(encoded, which),
            variance=self.figures.variance[which],
            t_quantile=self.figures.t_quantile[which],
            smearing=self.figures.smearing[which],
            rounding=self._rounding(centred),
        )
        prediction = self.with_interval(encoded, estimate)
        if self.interval.digits:
            prediction = prediction.rounded_outwards(self.interval.digits).at_least(self.lowest)
        overflow = complete & determined & ~np.isfinite(prediction.value)
        flag(notes, "the prediction is too large for a number", overflow)
        prediction.value[overflow] = np.nan
        return Scores(estimate=estimate, prediction=prediction, notes=notes)

    def predict(self, encoded: EncodedBatch) -> Floats:
        """The values that `score` gives, in far less time, since it computes no leverage and no interval.

        So it also gives a value to a row that the fitted rows do not determine, where `score` gives none.
        """
        return self.on_target_scale(self.centred(encoded), self.figures.smearing[self.fit_of(encoded)])

    def slope(self, predicted: Floats) -> Floats:
        """d prediction / d x'b for each row, so that X' slope is the gradient of the predictions' total."""
        slope = predicted + self.target_offset if self.is_log else np.ones_like(predicted)
        return slope if self.floor is None else np.where(predicted <= self.floor, 0.0, slope)

    def centred(self, encoded: EncodedBatch) -> Floats:
        """x'b: each row's fitted response, less the design's `target_centre`. NaN if an input is faulty."""
        height = len(encoded.segment)
        centred = np.full(height, np.nan)
        for fit, sample in self.samples(encoded, none_of(encoded.inputs.faults.values(), height)):
            sample.put(centred, fit.predict(sample))
        return centred

    def fit_of(self, encoded: EncodedBatch) -> Ints | int:
        """Which of `figures` predicts each row: its segment's fit if that was solved, else the pooled one."""
        if self.segmented is None:
            return POOLED
        segment = encoded.segment
        return np.where((segment >= 0) & self.segmented.solved[segment], segment, POOLED)

    def samples(self, encoded: EncodedBatch, rows: Mask) -> list[tuple[Fit, RegressionData]]:
        """`rows`, divided between the pooled fit and the segments' fits, by which predicts them."""
        if self.segmented is None:
            return [(self.pooled, encoded.sample(rows, by_segment=False))]
        is_pooled = self.fit_of(encoded) == POOLED
        return [
            (self.pooled, encoded.sample(rows & is_pooled, by_segment=False)),
            (self.segmented, encoded.sample(rows & ~np.asarray(is_pooled), by_segment=True)),
        ]

    def on_target_scale(self, centred: Floats, smearing: Floats | float) -> Floats:
        """The prediction: the response, or for a log target exp(response) * smearing - offset; floored."""
        value = self._unfloored(centred, smearing)
        return value if self.floor is None else np.maximum(value, self.floor)

    def with_interval(self, encoded: EncodedBatch, estimate: RowEstimates) -> Prediction:
        """The estimate and its interval, on the target's scale."""
        value = self._unfloored(estimate.centred, estimate.smearing)
        margins = self.interval.margins(encoded, estimate)
        above, below = margins.above, margins.below
        if self.is_log:
            # The interval's ends are quantiles, which need no smearing.
            above = np.maximum(self._unfloored(estimate.centred + above, smearing=1.0) - value, 0)
            below = np.maximum(value - self._unfloored(estimate.centred - below, smearing=1.0), 0)
        return Prediction(value=value, above=above, below=below).at_least(self.floor)

    def _unfloored(self, centred: Floats, smearing: Floats | float) -> Floats:
        response = centred + self.encoder.design.target_centre
        return np.exp(response) * smearing - self.target_offset if self.is_log else response

    def _rounding(self, centred: Floats) -> Floats:
        # A logarithm's error is the target's relative one.
        typical = 1.0 if self.is_log else abs(self.figures.mean[POOLED])
        return ROUNDING * (np.abs(centred) + (abs(self.encoder.design.target_centre) + typical))

    def _weight(self, encoded: EncodedBatch, which: Ints | int) -> Floats | float:
        """Each row's weight. A row without one is taken to have the mean weight of its fit."""
        mean_weight: Floats = (self.figures.weight / np.maximum(self.figures.rows, 1))[which]
        given = encoded.inputs.weight
        return mean_weight if given is None else np.where(given > 0, given, mean_weight)
