"""Public holidays, from the `holidays` package, and the formula's `holiday(d)`."""

import warnings
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np

from pipeline.errors import InputError, did_you_mean
from pipeline.formula.term_function import Evidence, NumberFunction, SqlDialect, State, TermFunction
from pipeline.linalg.arrays import Floats, Ints

# A model keeps the holidays of this many years before and after its fitted rows.
YEARS_BEFORE = 10
YEARS_AFTER = 30
_DAYS_A_YEAR = 366
_EPOCH = date(1970, 1, 1).toordinal()
# The days that the package's calendars cover.
_FIRST_DAY = date(1901, 1, 1).toordinal() - _EPOCH
_LAST_DAY = date(2100, 12, 31).toordinal() - _EPOCH


def holiday_days(calendar: str, first_day: int, last_day: int) -> dict[str, Ints]:
    """Each holiday's days from `first_day` to `last_day`, by its English name. Days count from 1970-01-01.

    `calendar` is a country's code, and perhaps a region's: VN, or US-CA.
    """
    import holidays

    country, region = country_and_region(calendar)
    years = range(_year(first_day), _year(last_day) + 1)
    with warnings.catch_warnings():
        # Some calendars warn of the far years, whose moving holidays are not yet announced.
        warnings.simplefilter("ignore")
        found = holidays.country_holidays(country, subdiv=region, years=years, language="en_US")
    days = defaultdict(list)
    for holiday in sorted(found):
        day = holiday.toordinal() - _EPOCH
        if first_day <= day <= last_day:
            for name in found.get_list(holiday):
                days[name].append(day)
    return {name: np.array(own, np.int64) for name, own in days.items()}


def country_and_region(calendar: str) -> tuple[str, str | None]:
    """As the package spells them, or an InputError."""
    import holidays
    from holidays.registry import EntityLoader

    country, _, region = calendar.strip().upper().partition("-")
    if country not in EntityLoader.get_country_codes():
        raise InputError(
            f'--holidays knows no country "{country[:40]}". Give its ISO code, such as VN, GB or US, '
            "and perhaps a region's: US-CA."
        )
    if not region:
        return country, None
    regions = {name.upper(): name for name in holidays.country_holidays(country).subdivisions}
    if region not in regions:
        known = f" It has {', '.join(regions.values())}." if regions else f" Pass --holidays {country}."
        hint = did_you_mean(region, regions) or known
        raise InputError(f'--holidays knows no region "{region[:40]}" of {country}.{hint}')
    return country, regions[region]


def _year(day: int) -> int:
    return date.fromordinal(_within_calendars(day) + _EPOCH).year


def _within_calendars(day: float) -> int:
    return int(min(max(day // 1, _FIRST_DAY), _LAST_DAY))


class Holiday(NumberFunction):
    """It learns the dates, so that a stored model predicts the same with any version of the package."""

    name = "holiday"
    takes = "date"
    learns = True

    def apply(self, x: Floats) -> Floats:
        return x

    def learn(self, evidence: Evidence) -> State:
        if not evidence.holidays:
            raise InputError(
                "holiday() needs a calendar. Pass one, such as --holidays VN or --holidays US-CA."
            )
        earliest = evidence.quantiles.at(0)
        latest = evidence.quantiles.at(evidence.quantiles.rows - 1)
        first_day = _within_calendars(earliest - YEARS_BEFORE * _DAYS_A_YEAR)
        last_day = _within_calendars(latest + YEARS_AFTER * _DAYS_A_YEAR)
        by_name = holiday_days(evidence.holidays, first_day, last_day)
        days = np.array(sorted({day for own in by_name.values() for day in own.tolist()}), np.int64)
        # Under --every, a row's date is the first day of its period.
        if evidence.every == "week":
            days -= (days - int(earliest)) % 7
        elif evidence.every == "month":
            days = (
                days.astype("datetime64[D]").astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)
            )
        return {"first_day": first_day, "last_day": last_day, "days": days[days >= first_day].tolist()}

    def parts(self, state: State) -> list[TermFunction]:
        first_day = _within_calendars(state["first_day"])
        last_day = _within_calendars(state["last_day"])
        days = tuple(map(int, state["days"]))
        if not all(first_day <= day <= last_day for day in (first_day, *days)):
            raise ValueError("its holidays lie outside their years")
        return [HolidayCount(first_day, last_day, days)]


@dataclass(frozen=True)
class HolidayCount(NumberFunction):
    """How many times a date is among `days`. It is undefined before `first_day` and after `last_day`."""

    first_day: int
    last_day: int
    days: tuple[int, ...]

    name = "holiday"
    takes = "date"

    def apply(self, x: Floats) -> Floats:
        place = np.floor(x) - self.first_day
        is_known = (place >= 0) & (x < self.last_day + 1)
        return np.where(is_known, self._counts[np.where(is_known, place, 0).astype(np.int64)], np.nan)

    def sql(self, x: str, dialect: SqlDialect) -> str:
        day = dialect.floor.format(x)
        days_by_count = defaultdict(list)
        for holiday, count in Counter(self.days).items():
            days_by_count[count].append(str(holiday))
        branches = [f"WHEN {day} IN ({', '.join(days)}) THEN {n}e0" for n, days in days_by_count.items()]
        branches.append(f"WHEN {day} BETWEEN {self.first_day} AND {self.last_day} THEN 0e0")
        return "\n  ".join(["CASE", *branches]) + "\nEND"

    @cached_property
    def _counts(self) -> Ints:
        places = np.array(self.days, np.int64) - self.first_day
        return np.bincount(places, minlength=self.last_day - self.first_day + 1)
