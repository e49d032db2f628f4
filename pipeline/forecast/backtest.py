"""Rolling backtests: forecasts from several past origins, each made with only what was known then."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from pipeline.forecast.intervals import error_products, widened, widening
from pipeline.forecast.method.panel import Calendar, Panel
from pipeline.forecast.method.smoothing import ratio
from pipeline.linalg.arrays import Floats, Ints
from pipeline.model.prediction import Prediction, SegmentCentres
from pipeline.prepare.timeline import BACKTESTS
from pipeline.score.error_sums import ErrorSums

# The recent mean is of so many periods.
RECENT_PERIODS = {"day": 56, "week": 8, "month": 3, "quarter": 4}


@dataclass(frozen=True)
class Windows:
    """Each origin is a number of periods that are known. So many `steps` after it are forecast."""

    origins: tuple[int, ...]
    steps: int
    history: int
    is_rolling: bool

    @classmethod
    def rolling(cls, calendar: Calendar) -> Self:
        """The last whole horizons, back to back. They overlap where that would take over half the history."""
        history = calendar.history
        first = max(history - BACKTESTS * calendar.horizon, (history + 1) // 2)
        last = max(history - calendar.horizon, (first + history - 1) // 2)
        origins = np.unique(np.linspace(first, last, BACKTESTS).round().astype(int))
        return cls(tuple(origins.tolist()), min(calendar.horizon, history - first), history, is_rolling=True)

    @classmethod
    def from_day(cls, calendar: Calendar, day: float) -> Self:
        origin = int(np.searchsorted(calendar.days, day))
        return cls((origin,), calendar.history - origin, calendar.history, is_rolling=False)

    @property
    def periods(self) -> Ints:
        """(origins, steps): the period that each forecast is of. Some may lie beyond the history."""
        return np.add.outer(self.origins, np.arange(self.steps))

    def blank(self, series: int) -> Floats:
        return np.full((series, len(self.origins), self.steps), np.nan)

    def no_forecasts(self, series: int) -> Prediction:
        return Prediction(value=self.blank(series), above=self.blank(series), below=self.blank(series))


@dataclass(frozen=True, kw_only=True)
class Outcomes:
    """What happened in the windows, and two simple guesses at it. Arrays are (series, origins, steps).

    The recent mean stands in where there is no last year. A series without a past is guessed to sell nothing.
    """

    actual: Floats
    last_year: Floats
    recent_mean: Floats

    @classmethod
    def of(cls, panel: Panel, windows: Windows) -> Self:
        calendar, sales = panel.calendar, panel.sales
        actual, last_year, recent_mean = (windows.blank(len(sales)) for _ in range(3))
        year_before = np.full(len(calendar.days), -1)
        periods, sources = calendar.years_away(-1, same_weekday=True)
        year_before[periods] = np.where(sources < periods, sources, -1)
        for i, origin in enumerate(windows.origins):
            source = np.arange(origin, min(origin + windows.steps, windows.history))
            actual[:, i, : len(source)] = sales[:, source]
            while (unknown := source >= origin).any():
                source = np.where(unknown, year_before[source], source)
            last_year[:, i, : len(source)] = np.where(source >= 0, sales[:, source], np.nan)
            recent = mean_of(sales[:, max(origin - RECENT_PERIODS[calendar.grain], 0) : origin])
            recent_mean[:, i] = np.where(np.isnan(recent), mean_of(sales[:, :origin]), recent)[:, None]
        recent_mean = np.nan_to_num(recent_mean)
        last_year = np.where(np.isnan(last_year), recent_mean, last_year)
        return cls(actual=actual, last_year=last_year, recent_mean=recent_mean)


@dataclass(frozen=True, kw_only=True)
class BacktestErrors:
    """The sums of a model's errors, and of one baseline's, grouped in two ways."""

    by_series: ErrorSums
    by_step: ErrorSums

    @classmethod
    def joined(cls, blocks: Sequence[Self]) -> Self:
        by_step = sum((block.by_step for block in blocks[1:]), blocks[0].by_step)
        # Each block's last entry is for the rows in no series, and there are none.
        by_series = {
            name: np.concatenate([*(getattr(block.by_series, name)[:-1] for block in blocks), [0.0]])
            for name in vars(by_step)
        }
        return cls(by_series=ErrorSums(**by_series), by_step=by_step)


@dataclass(frozen=True, kw_only=True)
class Backtest:
    """What the forecasts in the windows came to. That of each block of series is made apart."""

    beside_last_year: BacktestErrors
    beside_recent_mean: BacktestErrors
    means: Floats  # of each series' whole history
    widening: Floats  # (series, horizon): how many times wider the model's own intervals have to be
    error_products: Floats  # the two sums of `error_products`
    unpredicted: int

    @classmethod
    def of(
        cls,
        panel: Panel,
        windows: Windows,
        forecasts: Prediction,
        floor: float | None,
        weights: Floats | None = None,
    ) -> Self:
        """`forecasts` have the model's own intervals. They and the `weights` are (series, origins, steps)."""
        outcomes = Outcomes.of(panel, windows)
        actual = outcomes.actual
        means = np.nan_to_num(mean_of(panel.sales))
        wide = widened(forecasts, _widening_at_origins(windows, forecasts, actual))
        published = Prediction(wide.value.ravel(), wide.above.ravel(), wide.below.ravel()).at_least(floor)

        def sums(baseline: Floats, group: Ints, centres: Floats) -> ErrorSums:
            return ErrorSums.of(
                actual=actual.ravel(),
                prediction=published,
                baseline=baseline.ravel(),
                segment=np.broadcast_to(group, actual.shape).ravel(),
                centres=SegmentCentres(labels=(), values=np.append(centres, means.mean())),
                weight=None if weights is None else weights.ravel(),
            )

        def beside(baseline: Floats) -> BacktestErrors:
            return BacktestErrors(
                by_series=sums(baseline, np.arange(len(means))[:, None, None], means),
                by_step=sums(baseline, np.arange(windows.steps), np.zeros(windows.steps)),
            )

        return cls(
            beside_last_year=beside(outcomes.last_year),
            beside_recent_mean=beside(outcomes.recent_mean),
            means=means,
            widening=widening(forecasts, actual, panel.calendar.horizon),
            error_products=np.array(error_products(wide, actual)),
            unpredicted=int((~np.isnan(actual) & np.isnan(forecasts.value)).sum()),
        )

    @classmethod
    def joined(cls, blocks: Sequence[Self]) -> Self:
        return cls(
            beside_last_year=BacktestErrors.joined([block.beside_last_year for block in blocks]),
            beside_recent_mean=BacktestErrors.joined([block.beside_recent_mean for block in blocks]),
            means=np.concatenate([block.means for block in blocks]),
            widening=np.concatenate([block.widening for block in blocks]),
            error_products=np.sum([block.error_products for block in blocks], axis=0),
            unpredicted=sum(block.unpredicted for block in blocks),
        )


def _widening_at_origins(windows: Windows, forecasts: Prediction, actual: Floats) -> Floats:
    """(series, origins, steps): what a run at each origin would have widened by, from what it knew."""
    known_then = (np.where(windows.periods < origin, actual, np.nan) for origin in windows.origins)
    return np.stack([widening(forecasts, known, windows.steps) for known in known_then], axis=1)


def mean_of(sales: Floats) -> Floats:
    """Of each series' known periods, or NaN."""
    return ratio(np.nansum(sales, axis=1), 1.0 * (~np.isnan(sales)).sum(1), np.nan)
