"""Dates written as text. A column gets one format, and where two would fit the user is asked."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import polars as pl

from pipeline.errors import InputError

# Year first, with or without a time of day: what DATE and DATETIME columns hold.
ISO = "%Y-%m-%d"
COMPACT = "%Y%m%d"
# Too many codes look like 202401 for this to be a candidate, unless a column is said to hold dates.
COMPACT_MONTH = "%Y%m"

_DAYS = (
    ISO,
    *("%Y/%m/%d", "%Y.%m.%d", COMPACT, "%Y-%m", "%Y年%m月%d日", "%Y년 %m월 %d일", "%Y. %m. %d."),
    *("%Y/%m", "%m/%Y"),
    *(
        mark.join(order)
        for mark in "/-."
        for y in ("%Y", "%y")
        for order in (("%d", "%m", y), ("%m", "%d", y))
    ),
    *("%d %B %Y", "%d-%B-%Y", "%d-%B-%y", "%B %d, %Y", "%B %d %Y", "%B %Y"),
    *(
        "%d/%B/%Y",
        "%d. %B %Y",
        "%d %B, %Y",
        "%d %B %y",
        "%B-%Y",
        "%b. %d, %Y",
        "%A, %B %d, %Y",
        "%A, %d %B %Y",
    ),
)
# Usual in Korea and Japan, yet nearly every date such as 24.01.31 also reads day-first.
_SHORT_YEAR_FIRST = ("%y/%m/%d", "%y-%m-%d", "%y.%m.%d")
_TIMES = (
    *(" %H:%M:%S%.f", " %H:%M", "T%H:%M:%S%.f", "T%H:%M", " %I:%M:%S %p", " %I:%M %p"),
    *("T%H:%M:%S%.f%#z", " %H:%M:%S%.f%#z", "T%H:%M%#z", " %H:%M%#z", " %H:%M:%S%.f UTC"),
)
# A time of day that ends in its distance from UTC.
OFFSET = r":\d\d(\.\d+)? ?[-+]\d\d(:?\d\d)?$"
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
# What every format above begins like. It spares other text the trial of each.
_SHAPE = (
    r"^\d{1,4}[-/.年년] ?\d|^\d{8}(\D|$)"
    rf"|^([A-Za-z]{{3,9}}, )?(\d{{1,2}}\W{{1,2}}{_MONTH}|{_MONTH}[A-Za-z]*\W{{1,2}}\d)"
)
# MySQL's stand-ins for an unknown date, such as 0000-00-00 and 2016-00-00.
_NO_DATE = r"^$|^\d{4}-00|^\d{4}-\d\d-00|^0000"
_YEAR = re.compile("%[YyGFD]")
_ORDERS = {"%d": "day-first", "%m": "month-first"}
_SAMPLE = 100


class DateError(InputError):
    """`value` is the date that no format reads, or that two read differently."""

    def __init__(self, name: str, value: str, problem: str, remedy: str) -> None:
        super().__init__(f'{name}: "{value}" {problem}. {remedy}')
        self.value, self.problem, self.remedy = value, problem, remedy


def parse(text: pl.Series, pattern: str) -> pl.Series:
    """Datetimes, NULL where the text is no date in this format.

    A time of day may follow any date. One with an offset is moved to UTC.
    """
    text = text.str.strip_chars()
    dates = _read(text, pattern)
    if "%H" not in pattern and "%I" not in pattern:
        for time in _TIMES:
            unread = text.set(dates.is_not_null(), None)
            if not unread.str.contains(":", literal=True).any():
                break
            dates = dates.fill_null(_read(unread, pattern + time))
    # %Y takes "22" for the year 22, and an offset can move 9999 into a year that no database holds.
    return dates.set(~dates.dt.year().is_between(1000, 9999), None)


def check_format(pattern: str) -> None:
    with suppress(pl.exceptions.PolarsError):
        parse(pl.Series(["?"]), pattern)
        if _YEAR.search(pattern):
            return
    raise InputError(f'--date-format "{pattern}" is no date format. Write one like %d/%m/%Y.')


def candidates(text: pl.Series) -> list[str]:
    """The formats that read most of the first values. None do where the column holds no dates."""
    sample = _written(text.drop_nulls().head(100 * _SAMPLE)).head(_SAMPLE)
    if 2 * sample.str.contains(_SHAPE).sum() <= len(sample):
        return []
    days = sample.str.replace(r"[ T]\d{1,2}:\d\d.*$", "")
    years = {day: days.str.to_datetime(day, strict=False).dt.year() for day in (*_DAYS, *_SHORT_YEAR_FIRST)}
    readable = {day: _plausible(years[day], day) for day in _DAYS}
    fitting = [day for day, reads in readable.items() if reads.any()]
    read = pl.DataFrame({day: readable[day] for day in fitting}).select(pl.any_horizontal(False, pl.all()))
    if not fitting or 2 * read.to_series().sum() <= len(sample):
        return []
    # Days mistaken for years scatter a column over decades.
    fewest = min(
        (years[day].n_unique() for day in fitting if not years[day].has_nulls()), default=len(sample) + 1
    )
    return fitting + [
        day for day in _SHORT_YEAR_FIRST if not years[day].has_nulls() and years[day].n_unique() < fewest
    ]


def _plausible(years: pl.Series, pattern: str) -> pl.Series:
    """Codes such as 1001-01 or 27500214 pass for dates more easily than those with two marks do."""
    if "%d" not in pattern or pattern == COMPACT:
        return years.is_between(1800, 2199)
    # The year 9999 stands for no end.
    return years.is_between(1000, 2999) | (years == 9999)


@dataclass(frozen=True)
class Trial:
    """How formats fare on part of a column: the values each fails on, and one that two read differently."""

    failures: Counter[str]
    failed: dict[str, str]
    disputed: dict[tuple[str, str], str]


def try_formats(text: pl.Series, patterns: list[str]) -> Trial:
    values = _written(text)
    dates = {pattern: parse(values, pattern) for pattern in patterns}
    unread = {pattern: values.filter(dates[pattern].is_null()) for pattern in patterns}
    disputes = {(a, b): values.filter(dates[a] != dates[b]) for a in patterns for b in patterns if a < b}
    return Trial(
        Counter({pattern: len(rest) for pattern, rest in unread.items()}),
        {pattern: rest[0] for pattern, rest in unread.items() if len(rest)},
        {pair: rest[0] for pair, rest in disputes.items() if len(rest)},
    )


def choose_format(name: str, patterns: list[str], trials: Iterable[Trial]) -> str:
    """The one format that reads every date of the column `name`, given a trial on each part of it."""
    failures: Counter[str] = Counter()
    failed: dict[str, str] = {}
    disputed: dict[tuple[str, str], str] = {}
    for trial in trials:
        failures.update(trial.failures)
        failed, disputed = trial.failed | failed, trial.disputed | disputed
    best = min(patterns, key=failures.__getitem__)
    if failures[best]:
        raise DateError(
            name, failed[best], f"is not a date like {best}", "Correct it, or pass --date-format."
        )
    for (a, b), value in disputed.items():
        if not failures[a] and not failures[b]:
            orders = " and ".join(_ORDERS.get(pattern[:2], "year-first") for pattern in (a, b))
            raise DateError(name, value, f"reads both {orders}", f"Pass --date-format {a} or {b}.")
    return best


def _read(text: pl.Series, pattern: str) -> pl.Series:
    return text.str.to_datetime(pattern, strict=False, time_unit="us").dt.replace_time_zone(None)


def _written(text: pl.Series) -> pl.Series:
    values = text.drop_nulls().unique(maintain_order=True).str.strip_chars()
    return values.filter(~values.str.contains(_NO_DATE))
