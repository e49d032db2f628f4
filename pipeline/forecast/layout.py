"""Lays a plan's rows out as series on one calendar."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pipeline.forecast.blocks import Blocks, SeriesGrid
from pipeline.forecast.inputs import KnownInputs
from pipeline.forecast.method.panel import Calendar
from pipeline.formula.calendars import holiday_days
from pipeline.linalg.arrays import Ints
from pipeline.prepare.plan import Plan
from pipeline.prepare.series.grid import check_size

# Without --horizon, the test and `pipeline predict` reach so many periods ahead.
_USUAL_HORIZON = {"day": 28, "week": 8, "month": 6}
# A holiday this near to the calendar still has days or weeks before and after it that are inside.
_HOLIDAY_REACH_DAYS = 62
# Series with gaps may fill this many cells for each of their rows, however many that makes.
_CELLS_FOR_A_ROW = 4


@dataclass(frozen=True, kw_only=True)
class SeriesLayout:
    """The `grid` has the days of the whole `calendar`: the history, then the horizon."""

    calendar: Calendar
    grid: SeriesGrid
    inputs: KnownInputs
    blocks: Blocks

    @classmethod
    def of(cls, plan: Plan) -> Self:
        assert plan.time
        calendar = _calendar(plan)
        grid = SeriesGrid(segments=plan.segments, time=plan.time, days=calendar.days)
        if grid.series * calendar.history > _CELLS_FOR_A_ROW * plan.rows.height:
            check_size(grid.series, calendar.history, f"--time {plan.time}")
        inputs = KnownInputs.of(plan.rows, plan.known_ahead, plan.target)
        rows = plan.rows
        if plan.future and inputs.columns:
            rows = replace(rows, parts=[*rows.parts, *plan.future.parts])
        blocks = Blocks.of(rows, grid, calendar, plan.target, inputs)
        return cls(calendar=calendar, grid=grid, inputs=inputs, blocks=blocks)

    @property
    def ahead(self) -> SeriesGrid:
        """The grid of the horizon alone."""
        return replace(self.grid, days=self.calendar.days[self.calendar.history :])


def _calendar(plan: Plan) -> Calendar:
    """Every step from the first known period to the last, whether it has rows or not, and the horizon."""
    assert plan.timeline
    cadence, known = plan.timeline.cadence, plan.timeline.periods.astype(np.int64)
    assert cadence
    horizon = plan.horizon or _USUAL_HORIZON[plan.every or "day"]
    most_steps = int((known[-1] - known[0]) / cadence.days) + 2
    days = cadence.after(known[:1], np.arange(most_steps + horizon))
    history = int(np.searchsorted(days, known[-1], "right"))
    days = days[: history + horizon]
    holidays: dict[str, Ints] = {}
    if plan.spec.holidays and not plan.spec.formula:
        first, last = int(days[0]), int(days[-1])
        holidays = holiday_days(plan.spec.holidays, first - _HOLIDAY_REACH_DAYS, last + _HOLIDAY_REACH_DAYS)
    return Calendar(days, history, holidays)
