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
    """A row for each segment on each forecast day on which the source has none. A day gives some columns."""
    dialect = steps.dialect
    own = [f"{dialect.period['day'].format(moment)} AS planned_day"]
    own += [f"{key} AS planned_{key}" for key in segments.keys]
    planned = f"SELECT DISTINCT {', '.join(own)} FROM {steps.last} WHERE {moment} >= {days[0][moment]}"
    matches = [f"planned_day = {moment}", *(dialect.same.format(f"planned_{k}", k) for k in segments.keys)]
    select = (
        f"SELECT * FROM {steps.last}\n  UNION ALL\n  {_blank_rows(steps, segments, moment, days)}\n"
        f"  LEFT JOIN ({planned}) AS planned ON {' AND '.join(matches)}\n"
        "  WHERE planned_day IS NULL"
    )
    steps.replace("forecast", select, steps.columns)


def aggregate(
    steps: Steps,
    segments: PeriodGrouping,
    period: str,
    *,
    days: Sequence[str],
    forecast_from: str | None,
    averaged: Sequence[str],
) -> None:
    """A row for each segment in each of the run's periods, and in each later one where it has rows.

    `days` are the first days of the run's periods. A segment has no past before its first row.
    """
    rows = f"SELECT * FROM {steps.last} WHERE {period} IS NOT NULL"
    if days:
        blank = _blank_rows(steps, segments, period, [{period: day} for day in days])
        rows = f"SELECT * FROM {steps.last} WHERE {period} >= {days[0]}\n  UNION ALL\n  {blank}"
    if days and segments.keys:
        rows += f"\n  WHERE {period} >= first_day"
        if forecast_from:
            rows += f" OR {period} >= {forecast_from}"
    # MySQL's average of integers has four decimals.
    listing = [period, *_of_segment(segments), *(f"AVG({column} * 1e0) AS {column}" for column in averaged)]
    select = (
        f"SELECT {', '.join(listing)}\n  FROM (\n  {rows}\n  ) AS filled\n"
        f"  GROUP BY {', '.join([period, *segments.keys])}"
    )
    steps.replace("periods", select, [period, *segments.keys, *segments.shared, *averaged])


def _of_segment(segments: PeriodGrouping) -> list[str]:
    return [*segments.keys, *(f"MIN({column}) AS {column}" for column in segments.shared)]


def _blank_rows(steps: Steps, segments: PeriodGrouping, time: str, days: Sequence[Mapping[str, str]]) -> str:
    """Each segment on each day. A condition after it may use `first_day`, the segment's earliest `time`."""
    known = {*segments.keys, *segments.shared, *days[0]}
    listing = ", ".join(column if column in known else "NULL" for column in steps.columns)
    selects = ["SELECT " + ", ".join(f"{sql} AS {column}" for column, sql in day.items()) for day in days]
    select = f"SELECT {listing}\n  FROM (\n    {_union(selects)}\n  ) AS days"
    if not segments.keys:
        return select
    own = ", ".join([*_of_segment(segments), f"MIN({time}) AS first_day"])
    each = f"SELECT {own} FROM {steps.last} GROUP BY {', '.join(segments.keys)}"
    return f"{select}\n  CROSS JOIN ({each}) AS segments"


def _union(selects: Sequence[str]) -> str:
    if len(selects) > _UNION_PARTS:
        groups = (selects[i : i + _UNION_PARTS] for i in range(0, len(selects), _UNION_PARTS))
        return _union([f"SELECT * FROM ({_union(group)}) AS part" for group in groups])
    return "\n    UNION ALL ".join(selects)
