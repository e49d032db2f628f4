"""`pipeline compare`: two models' definitions, each fitted again without the rows that both are tested on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np
import polars as pl

from pipeline.commands.decisions.subject import Subject, predictor_of
from pipeline.dataset import hashing
from pipeline.dataset.rows import Batch, Dataset
from pipeline.errors import InputError
from pipeline.explanation.comparison import Contender, Contest, compare
from pipeline.explanation.predictor import Predictor
from pipeline.fitting.train import train
from pipeline.forecast.fitting import fit_forecaster
from pipeline.formatting import count
from pipeline.linalg.arrays import Floats, Ints, Mask
from pipeline.model.leave_one_out import leave_one_out
from pipeline.model.model import Model
from pipeline.options.job import Job
from pipeline.prepare.plan import Plan
from pipeline.prepare.planning import prepare
from pipeline.prepare.source_plan import SourcePlan, plan_source
from pipeline.prepare.split import Split
from pipeline.prepare.timeline import period_of, shown

# Of more rows than this, a random part is compared.
MAX_ROWS = 3_000_000
# Forecasts are made from up to this many origins, which leave at least half of the history to fit on.
MAX_ORIGINS = 6
# A test over time is cut into this many stretches, within which one segment's errors may go together.
# Forecasts are cut into `MAX_ORIGINS`, so that as a rule each origin's are one stretch.
STRETCHES = 8
_OVER_TIME = ("period", "stretch")
_SCHEMA = {
    "row": pl.UInt64,
    "actual": pl.Float64,
    "predicted": pl.Float64,
    "weight": pl.Float64,
    "period": pl.Float64,
    "segment": pl.UInt64,
}


@dataclass(frozen=True)
class _Side:
    """One model's definition, and the plan that it makes of its source's rows today."""

    subject: Subject
    asked: SourcePlan
    rows: Dataset
    plan: Plan


@dataclass(frozen=True, kw_only=True)
class _Matching:
    """How the two models' rows are told to be the same: by `identity`, and if `by_period`, their period."""

    target: str
    identity: Sequence[str]
    time: str | None
    by: Sequence[str]
    by_period: bool
    share: float  # of the rows, that is compared

    def row(self, batch: Batch) -> hashing.Hashes:
        values = [
            hashing.comparable(batch.raw(name), batch.columns[name].case_sensitive) for name in self.identity
        ]
        if self.by_period and self.time:
            values.append(pl.Series(period_of(batch, self.time)))
        return hashing.quick(values)


def compare_models(first: Subject, second: Subject) -> Contest:
    _check_comparable(first, second)
    sides = _read(first, second)
    plans = [side.plan for side in sides]
    timed = next((plan for plan in plans if plan.time), None)
    by_period = bool(first.job.every or first.job.horizon or second.job.horizon)
    matching = _Matching(
        target=plans[0].target,
        identity=plans[0].segments.by if by_period else _identity(*sides),
        time=timed.time if timed else None,
        by=timed.segments.by if timed else (),
        by_period=by_period,
        share=min(MAX_ROWS / max(plan.rows.height for plan in plans), 1.0),
    )
    if first.job.horizon or second.job.horizon:
        test, rows = _by_backtest(sides, matching)
    elif splits := [plan.split for plan in plans if plan.split]:
        test, rows = _by_split(plans, splits, matching)
    else:
        test, rows = "leave-one-out", [_by_leaving_one_out(plan, matching) for plan in plans]
    names = [first.name, second.name] if first.name != second.name else ["first", "second"]
    contenders = [Contender(name=name, rows=own) for name, own in zip(names, rows, strict=True)]
    if matching.share < 1:
        test += f", on a random {matching.share:.0%} of the rows"
    return compare(contenders[0], contenders[1], matching.target, test, _OVER_TIME if timed else ())


def _check_comparable(first: Subject, second: Subject) -> None:
    a, b = first.job, second.job
    reason = None
    if first.predictor.target != second.predictor.target:
        reason = f"one predicts {first.predictor.target}, and the other {second.predictor.target}"
    elif _grain(a) != _grain(b):
        reason = f"one predicts {_grain(a)}, and the other {_grain(b)}"
    elif a.time and b.time and a.time != b.time:
        reason = f"one is tested over {a.time}, and the other over {b.time}"
    elif (a.horizon or b.horizon) and (a.time != b.time or set(a.by) != set(b.by)):
        reason = "a forecast can only be set against a model with the same --time and --by"
    elif first.origin != second.origin and not a.every and (not a.key or a.key != b.key):
        reason = "they have different sources, and no common key to match their rows by"
    if reason:
        raise InputError(f"{first.name} and {second.name} cannot be compared: {reason}.")


def _grain(job: Job) -> str:
    if not job.every:
        return "the source's rows"
    start = f" from {job.week_start}" if job.every == "week" else ""
    return f"the {job.aggregate} for each {' and '.join([job.every + start, *sorted(job.by)])}"


def _read(first: Subject, second: Subject) -> list[_Side]:
    """Each also reads what it has of the other's columns, by which rows are matched and split."""
    subjects = (first, second)
    sources = [subject.source() for subject in subjects]
    asked = [
        plan_source(s.job, source.columns, source.unique) for s, source in zip(subjects, sources, strict=True)
    ]
    wanted = [name for each in asked for name in each.wanted]
    sides = []
    for subject, source, own in zip(subjects, sources, asked, strict=True):
        rows = source.read(
            source.columns.names(name for name in wanted if source.columns.get(name)), subject.spool
        )
        sides.append(
            _Side(subject=subject, asked=own, rows=rows, plan=prepare(own, rows, subject.date_formats))
        )
    return sides


def _identity(first: _Side, second: _Side) -> Sequence[str]:
    """A key of both, or else every column that both have read."""
    ours, theirs = first.rows.columns, second.rows.columns
    has_key = first.plan.key and first.plan.key == second.plan.key
    names = first.plan.key if has_key else [column.name for column in ours if theirs.get(column.name)]
    # Frames of one size may be one table with a column reworked, whose rows would go unmatched.
    may_be_reworked = not has_key and first.subject.run_id is None and first.rows.height == second.rows.height
    if may_be_reworked and _hash_sum(first.rows, names) != _hash_sum(second.rows, names):
        raise InputError(
            f"{first.subject.name} and {second.subject.name} cannot be compared: their frames differ, "
            "and have no common key to match their rows by. Give both fits a key."
        )
    for name in names:
        if ours[name].storage != theirs[name].storage:
            raise InputError(
                f"{first.subject.name} and {second.subject.name} cannot be compared: "
                f"their rows are matched by {name}, which has another type in each source."
            )
    return names


def _hash_sum(rows: Dataset, names: Sequence[str]) -> int:
    return sum(rows.map(lambda batch: int(hashing.quick(map(batch.raw, names)).sum()))) % 2**64


def _by_leaving_one_out(plan: Plan, matching: _Matching) -> pl.DataFrame:
    model = train(plan.rows, plan.spec, plan.segments).model
    return _collected(plan, plan.rows, matching, partial(_left_out, model))


def _left_out(model: Model, batch: Batch) -> Floats:
    encoded = model.encoder.encode(batch)
    scores = model.score(encoded)
    loo = leave_one_out(model, encoded, scores.estimate)
    value = np.where(loo.tested, model.on_target_scale(loo.estimate.centred, loo.estimate.smearing), np.nan)
    # A row that was not fitted, such as a 0 under a log target, is out of sample as it is.
    return np.where(encoded.inputs.usable, value, scores.prediction.value)


def _by_split(
    plans: Sequence[Plan], splits: Sequence[Split], matching: _Matching
) -> tuple[str, list[pl.DataFrame]]:
    """The test is of the rows that both models hold out, since the others may have chosen a model's terms."""
    timed = [plan for plan in plans if plan.time]
    over_time = [split for split in splits if split.method == "time"]
    tested = partial(_in_every_test, splits)
    untested = partial(_outside_some_test, over_time or splits)
    frames = []
    for plan in plans:
        rows = plan.rows.describing(other.rows.columns[other.time or ""] for other in timed if not plan.time)
        predictor = predictor_of(train(rows, plan.spec, plan.segments, untested).model)
        frames.append(_collected(plan, rows.where(tested), matching, partial(_predicted, predictor)))
    frames = [_with_stretches(frame, STRETCHES) for frame in frames] if timed else frames
    return " and ".join(dict.fromkeys(split.description for split in splits)), frames


def _in_every_test(splits: Sequence[Split], batch: Batch) -> Mask:
    return np.asarray(np.all([split.test(batch) for split in splits], axis=0))


def _outside_some_test(splits: Sequence[Split], batch: Batch) -> Mask:
    return np.asarray(np.any([split.train(batch) for split in splits], axis=0))


def _predicted(predictor: Predictor, batch: Batch) -> Floats:
    return predictor.linearise(batch).prediction.value


def _by_backtest(sides: Sequence[_Side], matching: _Matching) -> tuple[str, list[pl.DataFrame]]:
    """Both forecast the shorter horizon, from the same origins, knowing only what was known then."""
    horizon = min(side.plan.horizon for side in sides if side.plan.horizon)
    periods = reduce(np.intersect1d, [side.plan.timeline.periods for side in sides if side.plan.timeline])
    horizon = min(horizon, len(periods) // 2)
    if not horizon:
        names = " and ".join(side.subject.name for side in sides)
        raise InputError(f"{names} cannot be compared: their histories have too few periods in common.")
    origins = min(MAX_ORIGINS, len(periods) // 2 // horizon)
    starts = periods[len(periods) - horizon * np.arange(origins, 0, -1)]
    frames = [pl.concat(_forecast(side, int(start), horizon, matching) for start in starts) for side in sides]
    frames = [_with_stretches(frame, MAX_ORIGINS) for frame in frames]
    return f"forecasts of {count(horizon, 'period')} from {count(origins, 'origin')}", frames


def _forecast(side: _Side, start: int, horizon: int, matching: _Matching) -> pl.DataFrame:
    job = replace(side.asked.job, until=shown(start - 1), horizon=horizon, test_from=None)
    then = prepare(replace(side.asked, job=job), side.rows, side.subject.date_formats)
    assert then.timeline
    fitted = train(then.rows, then.spec, then.segments) if then.spec.formula else fit_forecaster(then)
    predictor = predictor_of(fitted.model)
    rows = side.plan.rows.where(partial(_on_days, then.timeline.column, then.timeline.future(horizon)))
    return _collected(side.plan, rows, matching, partial(_predicted, predictor))


def _on_days(time: str, days: Ints, batch: Batch) -> Mask:
    return np.isin(period_of(batch, time), days)


def _collected(
    plan: Plan, rows: Dataset, matching: _Matching, predict: Callable[[Batch], Floats]
) -> pl.DataFrame:
    """The rows of a `Contender`, and over time also `period` and `segment`."""
    weights = plan.spec.weights

    def of_batch(batch: Batch) -> pl.DataFrame:
        row, actual = matching.row(batch), batch.number(matching.target)
        weight = batch.number(weights) if weights else np.ones(batch.height)
        period = period_of(batch, matching.time) if matching.time else np.zeros(batch.height)
        segment = hashing.quick(map(batch.raw, matching.by)) * np.ones(batch.height, np.uint64)
        values = [row, actual, predict(batch), weight, period, segment]
        frame = pl.DataFrame(dict(zip(_SCHEMA, values, strict=True)), nan_to_null=True)
        return frame.filter(~np.isnan(actual) & (weight > 0) & (row / 2.0**64 <= matching.share))

    return pl.concat([pl.DataFrame(schema=_SCHEMA), *rows.map(of_batch)])


def _with_stretches(rows: pl.DataFrame, stretches: int) -> pl.DataFrame:
    place = pl.col("period").rank("dense").cast(pl.Int64) - 1
    return rows.with_columns(stretch=pl.struct("segment", place * stretches // (place.max() + 1)).hash())
