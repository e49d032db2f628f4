"""What the predicted totals would be if some inputs were changed."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from pipeline.dataset.rows import Batch, Dataset
from pipeline.errors import InputError
from pipeline.explanation.changes import Change, with_changes
from pipeline.explanation.predictor import Predictor
from pipeline.explanation.totals import Contrast
from pipeline.formatting import count, number, short
from pipeline.linalg.arrays import Floats
from pipeline.model.encoder import Segments
from pipeline.prepare.segments import find_segments

MAX_GROUPS = 10_000
NOT_CAUSES = "These are patterns in the data, and need not be causes."


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """`groups` has a row for each group, and `total` one for all of them, with the columns of `_table`."""

    target: str
    changes: tuple[str, ...]
    by: tuple[str, ...]
    groups: pl.DataFrame
    total: pl.DataFrame
    out_of_range: int  # the rows that the changes push outside the fitted range
    left_out: int  # the rows without a prediction, before or after
    remarks: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class _ScenarioSums:
    contrast: Contrast
    out_of_range: int
    outside: Counter[str]  # by input
    left_out: int
    causes: Counter[str]  # why rows are left out

    def __add__(self, other: "_ScenarioSums") -> "_ScenarioSums":
        return _ScenarioSums(
            contrast=self.contrast + other.contrast,
            out_of_range=self.out_of_range + other.out_of_range,
            outside=self.outside + other.outside,
            left_out=self.left_out + other.left_out,
            causes=self.causes + other.causes,
        )


def what_if(predictor: Predictor, rows: Dataset, changes: Sequence[Change], by: tuple[str, ...]) -> Scenario:
    groups = find_segments(rows, by)
    if len(groups) > MAX_GROUPS:
        raise InputError(
            f"--by {','.join(by)} makes {len(groups):,} groups, and whatif takes {MAX_GROUPS:,}."
        )
    sums = rows.map_reduce(partial(_sums, predictor, changes, groups), _ScenarioSums.__add__)
    if sums.left_out == rows.height:
        raise InputError(
            f"no row has a prediction both before and after the change: {_reasons(sums.causes)}."
        )
    return Scenario(
        target=predictor.target,
        changes=tuple(change.text for change in changes),
        by=by,
        groups=_table(predictor, sums.contrast, changes, groups.levels.labels or [""]),
        total=_table(predictor, sums.contrast.pooled(), changes, [""]),
        out_of_range=sums.out_of_range,
        left_out=sums.left_out,
        remarks=_remarks(predictor, changes, sums),
    )


def _sums(predictor: Predictor, changes: Sequence[Change], groups: Segments, batch: Batch) -> _ScenarioSums:
    changed = with_changes(batch, changes)
    before, after = predictor.linearise(batch), predictor.linearise(changed)
    lost = np.isnan(before.prediction.value + after.prediction.value)
    causes = {cause: rows & np.isnan(before.prediction.value) for cause, rows in before.notes.items()}
    for cause, rows in after.notes.items():
        causes[cause] = causes.get(cause, False) | (rows & np.isnan(after.prediction.value))
    outside, any_outside = Counter[str](), np.zeros(batch.height, bool)
    for name in (change.column for change in changes if change.column in predictor.roles.numbers):
        if ends := predictor.ranges.get(name):
            pushed = ~lost & (_beyond(changed.number(name), ends) > _beyond(batch.number(name), ends))
            outside[name], any_outside = int(pushed.sum()), any_outside | pushed
    group = np.maximum(groups.of(batch), 0)
    return _ScenarioSums(
        contrast=Contrast.of(before, after, group, max(len(groups), 1), np.ones(batch.height)),
        out_of_range=int(any_outside.sum()),
        outside=+outside,
        left_out=int(lost.sum()),
        causes=+Counter({cause: int(rows.sum()) for cause, rows in causes.items()}),
    )


def _beyond(values: Floats, ends: tuple[float, float]) -> Floats:
    """How far each value lies outside the range. A missing one is not outside."""
    return np.nan_to_num(np.abs(values - np.clip(values, *ends)))


def _table(
    predictor: Predictor, contrast: Contrast, changes: Sequence[Change], labels: Sequence[str]
) -> pl.DataFrame:
    """One change by a percentage also has an elasticity: log(after / before) / log(1 + that percentage)."""
    difference, log_ratio = contrast.difference(predictor), contrast.log_ratio(predictor)
    first = changes[0]
    is_scaling = len(changes) == 1 and first.how == "times" and first.amount != 0
    log_factor = np.log(float(first.amount)) if is_scaling else np.nan
    figures = {
        "before": contrast.before.value,
        "after": contrast.after.value,
        "change": difference.value,
        "change_low": difference.low,
        "change_high": difference.high,
        "percent": 100 * np.expm1(log_ratio.value),
        "percent_low": 100 * np.expm1(log_ratio.low),
        "percent_high": 100 * np.expm1(log_ratio.high),
        "elasticity": log_ratio.value / log_factor,
    }
    rows = contrast.before.rows
    known = {
        name: np.where(np.isfinite(values) & (rows > 0), values, np.nan) for name, values in figures.items()
    }
    return pl.DataFrame({"group": labels, "rows": rows.astype(np.int64), **known}, nan_to_null=True)


def _remarks(predictor: Predictor, changes: Sequence[Change], sums: _ScenarioSums) -> tuple[str, ...]:
    remarks = []
    for name, rows in sums.outside.items():
        low, high = predictor.ranges[name]
        remarks.append(
            f"The change takes {count(rows, 'row')} outside the fitted range of {short(name)}, "
            f"{number(low, 4)} to {number(high, 4)}."
        )
    if any(
        change.column in predictor.roles.numbers and change.column not in predictor.ranges
        for change in changes
    ):
        remarks.append("This run did not record the fitted ranges, so rows outside them are not counted.")
    if sums.left_out:
        remarks.append(
            f"Left out for want of a prediction: {count(sums.left_out, 'row')} ({_reasons(sums.causes)})."
        )
    if predictor.why_no_interval:
        remarks.append(predictor.why_no_interval)
    return (*remarks, NOT_CAUSES)


def _reasons(causes: Counter[str]) -> str:
    return "; ".join(cause for cause, _ in causes.most_common(3))
