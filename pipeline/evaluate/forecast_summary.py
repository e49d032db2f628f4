"""What a run with a horizon adds to its summary."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

# The forecaster's note on the first row of every series. That is no news, so a summary leaves it out.
FIRST_PERIOD = "a series' first period has no prediction"


@dataclass(frozen=True, kw_only=True)
class StepError:
    """The backtests' errors so many steps ahead, over all segments and origins."""

    steps_ahead: int
    n: int
    rmse: float | None
    wape: float | None
    bias: float | None
    coverage: float | None
    baseline_wape: float | None


@dataclass(frozen=True, kw_only=True)
class TotalForecast:
    """The sum of all segments' forecasts for one period, with its own 95% interval."""

    date: str  # as 2024-12-31
    predicted: float
    low: float
    high: float


@dataclass(frozen=True, kw_only=True)
class ForecastSummary:
    leans_on: str  # a sentence on the built-in forecaster; empty for a formula
    origins: tuple[str, ...]  # the last date that each backtest knew
    steps: tuple[StepError, ...]
    total: tuple[TotalForecast, ...]

    def to_document(self) -> dict[str, Any]:
        """The keys are a stored format, and users read them."""
        return {
            "leans_on": self.leans_on,
            "origins": self.origins,
            "steps": [
                {
                    "steps_ahead": step.steps_ahead,
                    "n": step.n,
                    "rmse": step.rmse,
                    "wape": step.wape,
                    "bias": step.bias,
                    "coverage": step.coverage,
                    "baseline_wape": step.baseline_wape,
                }
                for step in self.steps
            ],
            "total": [
                {"date": total.date, "predicted": total.predicted, "low": total.low, "high": total.high}
                for total in self.total
            ],
        }

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> Self:
        return cls(
            leans_on=document["leans_on"],
            origins=tuple(document["origins"]),
            steps=tuple(
                StepError(
                    steps_ahead=step["steps_ahead"],
                    n=step["n"],
                    rmse=step["rmse"],
                    wape=step["wape"],
                    bias=step["bias"],
                    coverage=step["coverage"],
                    baseline_wape=step["baseline_wape"],
                )
                for step in document["steps"]
            ),
            total=tuple(
                TotalForecast(
                    date=total["date"], predicted=total["predicted"], low=total["low"], high=total["high"]
                )
                for total in document["total"]
            ),
        )
