"""Rows by segment and period: transactions summed by `--every`, and the empty rows of a `--horizon`."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from pipeline.dataset.columns import Column, Columns
from pipeline.dataset.dates import ISO
from pipeline.dataset.rows import DTYPES, Batch, Dataset, frame_of
from pipeline.errors import InputError
from pipeline.linalg.arrays import Floats, Ints
from pipeline.model.encoder import Segments
from pipeline.prepare.timeline import MONDAY, Cadence, first_day, month_of, shown

MAX_ROWS = 20_000_000


def aggregate(
    rows: Dataset, segments: Segments, time: str, every: str, numbers: list[str]
) -> tuple[Dataset, list[str]]:
    """One row for each segment and whole period, and remarks on what was left out.

    The first of `numbers` is the target, which is summed. The others are averaged.
    """
    if not rows.columns[time].date_format:
        raise InputError(f"--every needs dates, and {time} holds numbers.")
    sums, hours = rows.map_reduce(partial(_sums, segments, time, every, numbers), _merge)
    first, last, remarks = _whole_periods(hours.sort("day"), time, every)
    if undated := rows.height - int(sums["rows"].sum()):
        remarks.append(f"{undated:,} rows without a date in {time} are in no period.")
    segment, period = _grid(segments, np.arange(first, last + 1), f"--every {every}")
    grid = pl.DataFrame({"segment": segment, "period": period})
    grid = grid.join(sums, on=grid.columns, how="left", maintain_order="left")
    # A period without rows sold nothing. One whose rows all lack the target is unknown.
    total = pl.when(pl.col("rows").is_null()).then(0.0).when(pl.col("count0") > 0).then("sum0")
    means = ((pl.col(f"sum{i}") / pl.col(f"count{i}")).fill_nan(None) for i in range(1, len(numbers)))
    values = [
        *_segment_values(rows, segments, segment),
        _text(_start(period, every), ISO),
        *grid.select(total, *means),
    ]
    columns = [
        *(rows.columns[name] for name in segments.by),
        Column(time, "date", "text", "DATE", date_format=ISO),
        *(Column(name, "number", "float", "DOUBLE") for name in numbers),
    ]
    return Dataset.of(Columns(rows.columns.owner, columns), [frame_of(values)], rows.spool), remarks


def future_rows(rows: Dataset, segments: Segments, time: str, days: Ints) -> Dataset:
    """Each segment on each day, with NULL in every other column."""
    segment, day = _grid(segments, days, "--horizon")
    known = dict(zip(segments.by, _segment_values(rows, segments, segment), strict=True))
    known[time] = _text(day, rows.columns[time].date_format or ISO)
    blank = pl.repeat(None, len(day), eager=True)
    frame = frame_of(known.get(column.name, blank).cast(DTYPES[column.storage]) for column in rows.columns)
    return replace(rows, parts=Dataset.of(rows.columns, [frame], rows.spool).parts)


def _number(days: Ints, every: str) -> Ints:
    return month_of(days) if every == "month" else (days - MONDAY) // 7 if every == "week" else days


def _start(periods: Ints, every: str) -> Ints:
    return first_day(periods) if every == "month" else periods * 7 + MONDAY if every == "week" else periods


_Sums = tuple[pl.DataFrame, pl.DataFrame]


def _sums(segments: Segments, time: str, every: str, numbers: list[str], batch: Batch) -> _Sums:
    """By segment and period; and each day's earliest and latest time."""
    moments = batch.days(time)
    dated = ~np.isnan(moments)
    day = np.floor(np.where(dated, moments, 0)).astype(np.int64)
    columns: dict[str, Floats | Ints] = {
        "segment": np.maximum(segments.of(batch), 0),
        "period": _number(day, every),
    }
    columns["rows"] = np.ones_like(day)
    for i, values in enumerate(map(batch.number, numbers)):
        columns[f"sum{i}"], columns[f"count{i}"] = (
            np.nan_to_num(values),
            1 - np.isnan(values).astype(np.int64),
        )
    hours = pl.DataFrame({"day": day, "opens": moments - day, "closes": moments - day})
    return _merge((pl.DataFrame(columns).filter(dated), hours.filter(dated)))


def _merge(*parts: _Sums) -> _Sums:
    sums, hours = (pl.concat(frames) for frames in zip(*parts, strict=True))
    by_day = hours.group_by("day").agg(pl.col("opens").min(), pl.col("closes").max())
    return sums.group_by("segment", "period").sum(), by_day


def _whole_periods(hours: pl.DataFrame, time: str, every: str) -> tuple[int, int, list[str]]:
    days, opens, closes = (column.to_numpy() for column in hours)
    if not len(days):
        raise InputError(f"{time} holds no date in any row.")
    _check_gaps(days, time)
    cadence = Cadence.of(days)
    if len(days) > 2 and cadence.days > {"day": 1, "week": 7, "month": 31}[every]:
        raise InputError(
            f"the dates in {time} are {cadence.days:.0f} days apart, so most periods of --every {every} "
            "would be empty. Choose a longer one, or leave --every out."
        )
    # A period is whole if the data's next step would fall outside it. A day that closed earlier than any
    # other, or opened later, was cut short.
    before, after = cadence.after(days[[0, -1]], np.array([-1, 1]))
    if len(days) > 7:
        before = days[0] if opens[0] > opens[1:].max() + 1e-6 else before
        after = days[-1] if closes[-1] < closes[:-1].min() - 1e-6 else after
    first, last, outer_first, outer_last = _number(
        np.array([days[0], days[-1], before, after]), every
    ).tolist()
    partial_ends = sorted({end for end, outer in ((first, outer_first), (last, outer_last)) if end == outer})
    first, last = first + (first == outer_first), last - (last == outer_last)
    if last <= first:
        raise InputError(
            f"{time} runs from {shown(days[0])} to {shown(days[-1])}: fewer than two whole {every}s."
        )
    starts = " and ".join(map(shown, _start(np.array(partial_ends, np.int64), every)))
    remark = f"Left out as incomplete: the {every}{'s' * (len(partial_ends) > 1)} of {starts}."
    return first, last, [remark] if partial_ends else []


def _check_gaps(days: Ints, time: str) -> None:
    """One mistyped or stand-in date would fill decades with zeros."""
    gaps = np.diff(days)
    if len(gaps) and gaps.max() > max(366, (days[-1] - days[0]) / 2):
        at = int(gaps.argmax())
        raise InputError(
            f"{time} has no date between {shown(days[at])} and {shown(days[at + 1])}, "
            "which is most of its range. Leave the stray dates out with --where."
        )


def _grid(segments: Segments, periods: Ints, option: str) -> tuple[Ints, Ints]:
    count = max(len(segments), 1)
    if count * len(periods) > MAX_ROWS:
        raise InputError(
            f"{option} makes {len(periods):,} periods for each of {count:,} segments, "
            f"and the limit is {MAX_ROWS:,} rows."
        )
    return np.repeat(np.arange(count), len(periods)), np.tile(periods, count)


def _segment_values(rows: Dataset, segments: Segments, segment: Ints) -> list[pl.Series]:
    return [
        pl.Series(
            [spellings[0][i] for spellings in segments.levels.spellings],
            dtype=DTYPES[rows.columns[name].storage],
        ).gather(segment)
        for i, name in enumerate(segments.by)
    ]


def _text(days: Ints, pattern: str) -> pl.Series:
    return pl.Series(days).cast(pl.Date).cast(pl.Datetime).dt.to_string(pattern)
