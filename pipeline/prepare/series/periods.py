"""The periods of `--every`. Days count from 1970-01-01."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pipeline.linalg.arrays import Ints
from pipeline.options.job import WEEKDAYS, Job
from pipeline.prepare.timeline import MONDAY, first_day, month_of


@dataclass(frozen=True)
class Periods:
    """Days, weeks or months, numbered one after another."""

    unit: str
    week_start: int = 0  # in days after Monday

    @classmethod
    def of(cls, job: Job) -> Self:
        return cls(job.every or "day", WEEKDAYS.index(job.week_start))

    @property
    def most_days(self) -> int:
        return {"day": 1, "week": 7, "month": 31}[self.unit]

    def number(self, days: Ints) -> Ints:
        """The period that each day falls in."""
        if self.unit == "month":
            return month_of(days)
        if self.unit == "week":
            return (days - MONDAY - self.week_start) // 7
        return days

    def containing(self, day: int) -> int:
        return int(self.number(np.array(day)))

    def start(self, numbers: Ints) -> Ints:
        """Each period's first day."""
        if self.unit == "month":
            return first_day(numbers)
        if self.unit == "week":
            return numbers * 7 + MONDAY + self.week_start
        return numbers
