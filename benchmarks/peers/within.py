"""A large factor by the within transformation: as indicators, 1M rows of 5,000 levels would take 40 GB."""

import math
from collections.abc import Callable

import polars as pl

from benchmarks.peers.task import Task


def absorb(task: Task, rows: pl.DataFrame, fit_without_intercept: Callable[[pl.DataFrame], dict]) -> dict:
    columns = pl.col(task.target, *task.numbers)
    slopes = fit_without_intercept(rows.select(columns - columns.mean().over(task.factor)))
    # The library knows nothing of the degrees of freedom that the means took.
    freedom = len(rows) - len(slopes)
    correction = math.sqrt(freedom / (freedom - rows[task.factor].n_unique()))
    return with_levels(task, rows, {name: (b, error * correction) for name, (b, error) in slopes.items()})


def with_levels(task: Task, rows: pl.DataFrame, slopes: dict) -> dict:
    """Adds each level's effect. The peers are spared the levels' standard errors, which no library gives."""
    rest = pl.col(task.target) - pl.sum_horizontal(pl.col(name) * b for name, (b, _) in slopes.items())
    (_, intercept), *others = rows.group_by(task.factor).agg(rest.mean()).sort(task.factor).rows()
    effects = {f"{task.factor}[{level}]": (mean - intercept, None) for level, mean in others}
    return {"Intercept": (intercept, None), **slopes, **effects}
