"""A forecast's test: which backtests it gets, and their metrics beside the better baseline."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from pipeline.evaluate.coverage import Coverage
from pipeline.evaluate.forecast_summary import StepError
from pipeline.evaluate.metrics import metrics_table
from pipeline.evaluate.validation import Validation
from pipeline.forecast.backtest import RECENT_PERIODS, Backtest, BacktestErrors, Windows
from pipeline.forecast.intervals import error_correlation
from pipeline.forecast.method.panel import Calendar
from pipeline.formatting import count
from pipeline.model.prediction import SegmentCentres
from pipeline.prepare.plan import Plan
from pipeline.prepare.timeline import shown

_LAST_YEAR = "the same period a year earlier"


@dataclass(frozen=True, kw_only=True)
class ForecastTest:
    """The intervals come from the `rolling` backtest, and the metrics from the `reported` one.

    They are the same, unless --test-from asks for one split. `windows` are those of the reported one.
    """

    plan: Plan
    calendar: Calendar
    windows: Windows
    rolling: Backtest
    reported: Backtest

    @classmethod
    def of(cls, plan: Plan, calendar: Calendar, backtest: Callable[[Windows], Backtest]) -> Self:
        windows = Windows.rolling(calendar)
        rolling = reported = backtest(windows)
        if plan.test_from is not None:
            windows = Windows.from_day(calendar, plan.test_from)
            reported = backtest(windows)
        return cls(plan=plan, calendar=calendar, windows=windows, rolling=rolling, reported=reported)

    @property
    def correlation(self) -> float:
        """Between the errors of different series."""
        return error_correlation(*self.rolling.error_products)

    @property
    def origins(self) -> tuple[str, ...]:
        """The last date that each backtest knew."""
        return tuple(shown(self.calendar.days[origin - 1]) for origin in self.windows.origins)

    @property
    def description(self) -> str:
        if self.plan.test_from is not None:
            return f"{self.plan.time} from {shown(self.plan.test_from)} on"
        backtests = count(len(self.origins), "backtest")
        first = shown(self.calendar.days[self.windows.origins[0]])
        return f"{backtests} of {count(self.windows.steps, self.calendar.unit)}, from {first} on"

    @property
    def baseline(self) -> str:
        if self._errors is self.reported.beside_last_year:
            return _LAST_YEAR
        return f"the mean of the last {count(RECENT_PERIODS[self.calendar.grain], self.calendar.unit)}"

    @cached_property
    def validation(self) -> Validation:
        means = self.reported.means
        # Without --by, the one series' sums are those of the whole table alone.
        labels = self.plan.segments.levels.labels or [""]
        centres = SegmentCentres(labels=labels, values=np.append(means, means.mean()))
        method = "backtest" if self.windows.is_rolling else "time"
        metrics = metrics_table(self._errors.by_series, centres, "test", method)
        remarks = []
        if not self._errors.by_series.rows:
            remarks.append("There are no test metrics: too few periods come before the test.")
        elif unpredicted := self.reported.unpredicted:
            remarks.append(f"Rows left out of the test, since no earlier ones predict them: {unpredicted:,}.")
        return Validation(
            metrics=metrics if self.plan.segments.by else metrics.head(1),
            remarks=remarks,
            coverage=self._coverage(),
        )

    def by_step(self) -> tuple[StepError, ...]:
        steps = self.windows.steps
        centres = SegmentCentres(labels=[str(step + 1) for step in range(steps)], values=np.zeros(steps + 1))
        table = metrics_table(self._errors.by_step, centres, "test", "")
        return tuple(
            StepError(
                steps_ahead=int(row["segment"]),
                n=row["n"],
                rmse=row["rmse"],
                wape=row["wape"],
                bias=row["bias"],
                coverage=row["coverage"],
                baseline_wape=row["baseline_wape"],
            )
            for row in table.filter(pl.col("segment") != "").iter_rows(named=True)
        )

    def _coverage(self) -> Coverage | None:
        """Over all series alone. One series has only a few origins, whose misses come in runs."""
        errors = self._errors.by_step
        rows = int(errors.intervals.sum())
        if not rows:
            return None
        return Coverage(interval="backtest", share=float(errors.covered.sum() / rows), rows=rows, worst=None)

    @property
    def _errors(self) -> BacktestErrors:
        """Beside the baseline with the smaller absolute error over all series; the mean, if they tie."""
        both = (self.reported.beside_recent_mean, self.reported.beside_last_year)
        return min(both, key=lambda errors: errors.by_step.baseline_absolute.sum())
