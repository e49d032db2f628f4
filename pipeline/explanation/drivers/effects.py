"""The main drivers' effects: a slope and a curve for each, by group where the input interacts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from pipeline.explanation.changes import Change, with_changes
from pipeline.explanation.drivers import wording
from pipeline.explanation.drivers.sample import DriverSample
from pipeline.explanation.drivers.wording import Effect, EffectCurve, Slope
from pipeline.explanation.predictor import Linearised
from pipeline.explanation.sampling import evenly, mixed
from pipeline.explanation.totals import Band, Contrast, Totals
from pipeline.formatting import short
from pipeline.linalg.arrays import Floats, Ints

MAIN_DRIVERS = 8
MIN_IMPORTANCE = 0.005
# A model with more terms than this is slow to predict, and has only its first few drivers described.
WIDE_TERMS = 100
MAIN_DRIVERS_IF_WIDE = 3
# The largest groups get a slope, and the first of these a curve.
MAX_SLOPES = 30
MAX_CURVES = 6
# A curve is the mean prediction of so many rows, at so many values of the input.
CURVE_ROWS = 40
CURVE_POINTS = 16
CURVE_LEVELS = 50
TEN_PERCENT_MORE = 1.1
# A slope needs a caveat if the moves against it come to this share of those with it.
BOTH_WAYS_RATIO = 0.25


@dataclass(frozen=True)
class _Grouping:
    """The sample's rows, divided by the input or the segments that a driver interacts with."""

    by: str | None
    labels: Sequence[str]
    group: Ints
    shown: Sequence[int]  # the groups to tell of


def describe_effects(sample: DriverSample, drivers: pl.DataFrame) -> dict[str, Any]:
    """The run's "effects" document. Its keys are a stored format."""
    predictor, overall = sample.predictor, drivers.filter(segment="").drop_nulls()
    most = MAIN_DRIVERS if len(predictor.formula.terms) <= WIDE_TERMS else MAIN_DRIVERS_IF_WIDE
    main = overall.filter(
        pl.col("importance").rank("ordinal", descending=True) <= most, pl.col("importance") >= MIN_IMPORTANCE
    )
    as_they_are = predictor.linearise(sample.batch)
    described = []
    for _, name, importance, size in main.iter_rows():
        effect = _effect(sample, name, size, overall["input"].to_list(), as_they_are)
        described.append(
            {
                "input": name,
                "kind": effect.kind,
                "importance": importance,
                "effect": size,
                "sentence": wording.sentence(effect, predictor.target, predictor.is_log),
                "by": effect.by,
                "measure": effect.measure,
                "step": effect.step,
                "slopes": [slope.to_document() for slope in effect.slopes],
                "curves": [curve.to_document() for curve in effect.curves],
            }
        )
    return {
        "target": predictor.target,
        "rows": sample.batch.height,
        "drivers": described,
        "others": len(predictor.inputs) - len(described),
    }


def _effect(
    sample: DriverSample, name: str, size: float, by_importance: Sequence[str], as_they_are: Linearised
) -> Effect:
    predictor = sample.predictor
    others = sorted(sample.moving_with(name) - {name})
    nested = [f"its range of {other}" if other in sample.tied_to else other for other in others]
    if name in sample.fixed_effects:
        return Effect(input=name, kind="fixed effects", size=size, nested=nested)
    grouping = _grouping(sample, name, by_importance)
    kind = (
        "date"
        if name in predictor.roles.dates
        else "number"
        if name in predictor.roles.numbers
        else "category"
    )
    curves = _curves(sample, name, kind, grouping)
    if kind != "number":
        return Effect(input=name, kind=kind, size=size, nested=nested, by=grouping.by, curves=curves)

    values, label = sample.batch.number(name), short(name, 40)
    is_logged = any(v.column == name and v.is_log and not v.offset for v in predictor.formula.variables)
    distinct = np.unique(values[~np.isnan(values)])
    if len(distinct) == 2 and not is_logged:
        # A flag is compared at its two values, and not a step beyond the higher.
        low, high = (Change(name, "to", float(value)) for value in distinct)
        before, change = predictor.linearise(with_changes(sample.batch, [low])), high
        step = f"{label} at {wording.amount(distinct[1])} instead of {wording.amount(distinct[0])}"
    elif is_logged:
        before, change, step = as_they_are, Change(name, "times", TEN_PERCENT_MORE), f"10% more {label}"
    else:
        before, change = as_they_are, Change(name, "plus", _round_step(values))
        step = f"{wording.amount(float(change.amount))} more {label}"
    after = predictor.linearise(with_changes(sample.batch, [change]))
    contrast = Contrast.of(before, after, grouping.group, len(grouping.labels), sample.weight)
    measure = "units" if not predictor.is_log else "elasticity" if is_logged else "percent"
    slopes = _slopes(sample, contrast.pooled(), measure, {0: None})
    if grouping.by:
        slopes += _slopes(
            sample, contrast, measure, {group: grouping.labels[group] for group in grouping.shown}
        )
    return Effect(
        input=name,
        kind=kind,
        size=size,
        nested=nested,
        by=grouping.by,
        groups=len(grouping.labels),
        measure=measure,
        step=step,
        goes_both_ways=_goes_both_ways(after.prediction.value - before.prediction.value),
        slopes=slopes,
        curves=curves,
    )


def _goes_both_ways(moves: Floats) -> bool:
    up, down = moves[moves > 0].sum(), -moves[moves < 0].sum()
    return bool(min(up, down) > BOTH_WAYS_RATIO * max(up, down))


def _round_step(values: Floats) -> float:
    """The power of ten below the input's standard deviation; at least 1 for whole numbers."""
    known = values[~np.isnan(values)]
    # A stray value can make the standard deviation as large as it likes.
    spread = min(known.std(), np.ptp(np.quantile(known, [0.05, 0.95])) or np.inf)
    step = 10.0 ** math.floor(math.log10(spread or 1.0))
    return max(step, 1.0) if (known % 1 == 0).all() else step


def _grouping(sample: DriverSample, name: str, by_importance: Sequence[str]) -> _Grouping:
    """By segment; else by a category that shares a term with the input, or by such a number's halves."""
    predictor = sample.predictor
    shared = frozenset[str]().union(*(inputs for inputs in predictor.input_sets if name in inputs))
    partners = [other for other in by_importance if other in shared - sample.moving_with(name)]
    factors = {f.column: f for f in predictor.encoder.design.levels if f.column in partners}
    if predictor.segments.by:
        by, labels, group = (
            " / ".join(predictor.segments.by),
            predictor.segments.levels.labels,
            sample.segment,
        )
    elif factor := next((factors[other] for other in partners if other in factors), None):
        levels = predictor.encoder.design.levels[factor]
        by, labels = factor.label, levels.labels
        group = np.maximum(levels.encode(factor.categories(sample.batch).to_frame()), 0)
    elif by := next((other for other in partners if other in predictor.roles.numbers), ""):
        values = sample.batch.number(by)
        lower = values[values < np.nanmax(values)]
        middle = min(np.nanquantile(values, 0.5, method="lower"), lower.max(initial=np.nanmin(values)))
        labels = [f"up to {wording.amount(middle)}", f"above {wording.amount(middle)}"]
        group = (values > middle).astype(np.int64)
    else:
        return _Grouping(by=None, labels=[""], group=np.zeros(sample.batch.height, np.int64), shown=[])
    sizes = np.bincount(group, sample.weight)
    # Of groups with as many rows, those with higher predictions count as larger.
    largest = np.lexsort((-np.bincount(group, sample.response), -sizes.round()))[
        : min(MAX_SLOPES, np.count_nonzero(sizes))
    ]
    return _Grouping(by=by, labels=labels, group=group, shown=largest.tolist())


def _slopes(
    sample: DriverSample, contrast: Contrast, measure: str, labels: dict[int, str | None]
) -> list[Slope]:
    if measure == "units":
        band, rows = contrast.difference(sample.predictor), contrast.before.rows
        ends = np.array([band.value, band.low, band.high]) / rows
    else:
        band = contrast.log_ratio(sample.predictor)
        ends = np.array([band.value, band.low, band.high])
        ends = ends / math.log(TEN_PERCENT_MORE) if measure == "elasticity" else 100 * np.expm1(ends)
    return [
        Slope(group=label, value=float(ends[0, group]), low=float(ends[1, group]), high=float(ends[2, group]))
        for group, label in labels.items()
        if np.isfinite(ends[0, group])
    ]


def _curves(sample: DriverSample, name: str, kind: str, grouping: _Grouping) -> list[EffectCurve]:
    """One for each of the largest groups, after one of all rows if there are no groups.

    The sentence for a category or a date needs that curve in any case, but segments have none in common.
    """
    has_overall = not grouping.by or (kind != "number" and not sample.predictor.segments.by)
    members: dict[str | None, Ints] = {None: np.arange(sample.batch.height)} if has_overall else {}
    for group in sorted(grouping.shown[:MAX_CURVES]):
        members[grouping.labels[group]] = np.flatnonzero(grouping.group == group)
    points = {label: _points(sample, name, kind, rows) for label, rows in members.items()}
    own, donors, sizes = [], [], []
    for label, rows in members.items():
        typical = rows[np.argsort(sample.response[rows], kind="stable")][evenly(len(rows), CURVE_ROWS)]
        own.append(np.tile(typical, len(points[label])))
        donors += [np.resize(_alike(sample, name, rows, point), len(typical)) for point in points[label]]
        sizes += [len(typical)] * len(points[label])
    changed = mixed(
        sample.batch,
        np.concatenate(own),
        dict.fromkeys(sample.moving_with(name), np.concatenate(donors or own)),
    )
    linearised, point = sample.predictor.linearise(changed), np.repeat(np.arange(len(sizes)), sizes)
    weight = np.isfinite(linearised.prediction.value).astype(float)
    band = Totals.of(linearised, point, len(sizes), weight).mean(sample.predictor)

    curves, first = [], 0
    for label, rows in points.items():
        places = first + np.flatnonzero(np.isfinite(band.value[first : first + len(rows)]))
        own_band = Band(value=band.value[places], low=band.low[places], high=band.high[places])
        curves.append(
            EffectCurve(group=label, x=_shown(sample, name, kind, rows[places - first]), y=own_band)
        )
        first += len(rows)
    return [curve for curve in curves if curve.x]


def _alike(sample: DriverSample, name: str, rows: Ints, point: int) -> Ints:
    """Rows with this one's value of the input, spread evenly over a number that is tied to the input."""
    alike = rows[sample.ranks[name][rows] == sample.ranks[name][point]]
    if number := next((number for number, factor in sample.tied_to.items() if factor == name), None):
        alike = alike[np.argsort(sample.ranks[number][alike], kind="stable")]
    # The sample's own order is random, and so pairs them fairly with the rows that they are given to.
    return np.sort(alike[evenly(len(alike), CURVE_ROWS)])


def _points(sample: DriverSample, name: str, kind: str, rows: Ints) -> Ints:
    """Rows whose values of the input the curve goes through: each level, or quantiles, in rising order."""
    if kind == "number":
        rows = rows[~np.isnan(sample.batch.number(name)[rows])]
    rank = sample.ranks[name][rows]
    _, first = np.unique(rank, return_index=True)
    if len(first) <= (CURVE_LEVELS if kind == "category" else CURVE_POINTS):
        return rows[first]
    quantiles = np.quantile(rank, np.linspace(0.01, 0.99, CURVE_POINTS), method="nearest")
    return rows[first[np.isin(rank[first], quantiles)]]


def _shown(sample: DriverSample, name: str, kind: str, rows: Ints) -> list[float] | list[str]:
    """The input's values in these rows: numbers, ISO dates or the labels of levels."""
    if kind == "number":
        return [float(value) for value in sample.batch.number(name)[rows]]
    if kind == "date":
        moments = sample.batch.date(name).gather(rows).dt.to_string("%Y-%m-%d %H:%M")
        return moments.str.strip_suffix(" 00:00").to_list()
    levels = next(known for f, known in sample.predictor.encoder.design.levels.items() if f.column == name)
    return [levels.labels[code] for code in levels.encode(sample.batch.frame([name])[rows])]
