"""The rows that a model of time has and its source lacks: whole periods, empty ones, and those to come."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pipeline.export.sql.steps import Steps

# SQLite's limit on the parts of one UNION is 500.
_UNION_PARTS = 400


@dataclass(frozen=True)
class PeriodGrouping:
    """Rows of one segment agree on `keys`. Any of them can give the columns that are `shared`."""

    keys: Sequence[str]
    shared: Sequence[str]


def add_forecast(
    steps: Steps, segments: PeriodGrouping, moment: str, days: Sequence[Mapping[str, str]]
) -> None:
    """A row for each segment on each day that the source has not reached. A day gives some columns."""
    latest = f"(SELECT MAX({moment}) FROM {steps.last})"
    blank = _blank_rows(steps, segments, days)
    select = f"SELECT * FROM {steps.last}\n  UNION ALL\n  {blank}\n  WHERE days.{moment} > {latest}"
    steps.replace("forecast", select, steps.columns)


def aggregate(
    steps: Steps, segments: PeriodGrouping, period: str, days: Sequence[str], averaged: Sequence[str]
) -> None:
    """A row for each segment in each of the run's periods, and in each later one where it has rows."""
    blank = _blank_rows(steps, segments, [{period: day} for day in days])
    rows = f"SELECT * FROM {steps.last} WHERE {period} >= {days[0]}\n  UNION ALL\n  {blank}"
    # MySQL's average of integers has four decimals.
    listing = [period, *_of_segment(segments), *(f"AVG({column} * 1e0) AS {column}" for column in averaged)]
    select = (
        f"SELECT {', '.join(listing)}\n  FROM (\n  {rows}\n  ) AS filled\n"
        f"  GROUP BY {', '.join([period, *segments.keys])}"
    )
    steps.replace("periods", select, [period, *segments.keys, *segments.shared, *averaged])


def _of_segment(segments: PeriodGrouping) -> list[str]:
    return [*segments.keys, *(f"MIN({column}) AS {column}" for column in segments.shared)]


def _blank_rows(steps: Steps, segments: PeriodGrouping, days: Sequence[Mapping[str, str]]) -> str:
    known = {*segments.keys, *segments.shared, *days[0]}
    listing = ", ".join(column if column in known else "NULL" for column in steps.columns)
    selects = ["SELECT " + ", ".join(f"{sql} AS {column}" for column, sql in day.items()) for day in days]
    select = f"SELECT {listing}\n  FROM (\n    {_union(selects)}\n  ) AS days"
    if not segments.keys:
        return select
    each = f"SELECT {', '.join(_of_segment(segments))} FROM {steps.last} GROUP BY {', '.join(segments.keys)}"
    return f"{select}\n  CROSS JOIN ({each}) AS segments"


def _union(selects: Sequence[str]) -> str:
    if len(selects) > _UNION_PARTS:
        groups = (selects[i : i + _UNION_PARTS] for i in range(0, len(selects), _UNION_PARTS))
        return _union([f"SELECT * FROM ({_union(group)}) AS part" for group in groups])
    return "\n    UNION ALL ".join(selects)
