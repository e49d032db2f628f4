"""Series side by side on one calendar: what the forecaster works on."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from pipeline.linalg.arrays import Floats, Ints

YEAR_DAYS = 365.25
MONTH_DAYS = YEAR_DAYS / 12

Grain = Literal["day", "week", "month", "quarter"]


@dataclass(frozen=True)
class Calendar:
    """Evenly spaced periods: the history, then the horizon.

    Days count from 1970-01-01. `holidays` has the days on which each named holiday falls.
    """

    days: Ints
    history: int
    holidays: Mapping[str, Ints] = field(default_factory=dict)

    @property
    def horizon(self) -> int:
        return len(self.days) - self.history

    @cached_property
    def step(self) -> float:
        """The usual number of days from one period to the next. Days of rest do not lengthen it."""
        gaps = np.diff(self.days)
        if gaps.min() >= 28 and gaps.min() != gaps.max():
            return round(float(gaps.mean()) / MONTH_DAYS) * MONTH_DAYS
        return float(gaps.min())

    @property
    def grain(self) -> Grain:
        """The usual kind of period that is nearest to the step."""
        if self.step < 4:
            return "day"
        if self.step < 20:
            return "week"
        return "month" if self.step < 50 else "quarter"

    @property
    def unit(self) -> str:
        """What to call a period."""
        usual_step = {"day": 1, "week": 7, "month": 30, "quarter": 91}[self.grain]
        return self.grain if round(self.step) == usual_step else "period"

    @cached_property
    def periods_per_week(self) -> int:
        """For daily data, the days of the week that are not days of rest. Otherwise 0."""
        return len(np.unique(self.days % 7)) if self.step == 1 else 0

    def periods_in(self, days: float) -> int:
        """The whole number of periods nearest to so many days, and at least one."""
        per_day = self.periods_per_week / 7 if self.periods_per_week else 1 / self.step
        return max(round(days * per_day), 1)

    def years_away(self, years: int, *, same_weekday: bool) -> tuple[Ints, Ints]:
        """The periods that have a period of history so many years from them, and those periods."""
        unit = 7 if same_weekday and self.step <= 7 else 1
        wanted = self.days + round(years * YEAR_DAYS / unit) * unit
        nearest = np.minimum(np.searchsorted(self.days, wanted - self.step / 2), len(self.days) - 1)
        found = (np.abs(self.days[nearest] - wanted) <= self.step / 2) & (nearest < self.history)
        return np.flatnonzero(found), nearest[found]


@dataclass(frozen=True)
class Panel:
    """The target and the inputs known ahead, of series that share a calendar.

    `sales` is (series, history), and NaN where a period is unknown or does not exist.
    `inputs` is (columns, series, history + horizon), and NaN where a value is missing.
    """

    calendar: Calendar
    sales: Floats
    inputs: Floats

    def at(self, origin: int, horizon: int) -> Self:
        """What was known after the first `origin` periods, with a horizon of so many more."""
        end = origin + horizon
        calendar = replace(self.calendar, days=self.calendar.days[:end], history=origin)
        return replace(self, calendar=calendar, sales=self.sales[:, :origin], inputs=self.inputs[..., :end])
