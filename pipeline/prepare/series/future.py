"""The rows of a `--horizon`: those that the source has planned, and blank ones for the rest."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from pipeline.dataset.columns import listed
from pipeline.dataset.dates import ISO
from pipeline.dataset.rows import DTYPES, Batch, Dataset, frame_of
from pipeline.errors import InputError
from pipeline.linalg.arrays import Ints, Mask
from pipeline.model.encoder import Segments
from pipeline.prepare.series.grid import check_size, date_text, segment_values
from pipeline.prepare.timeline import Timeline, period_of, shown


def split_future(
    rows: Dataset, segments: Segments, timeline: Timeline, horizon: int, inputs: Sequence[str]
) -> tuple[Dataset, Dataset]:
    """The rows outside the horizon, and one row for each segment and period in it.

    `inputs` are the columns that a forecast needs beside its segment and date.
    """
    time, days, count = timeline.column, timeline.future(horizon), max(len(segments), 1)
    check_size(count, horizon, "--horizon")
    planned = replace(rows, parts=[])
    if timeline.end >= days[0]:
        planned = rows.where(partial(_in_horizon, time, days))
        rows = rows.where(lambda batch: ~_in_horizon(time, days, batch))
    if inputs and not planned.height:
        raise InputError(
            f"the forecast needs {listed(inputs)} for the periods from {shown(days[0])} on, and "
            f"{rows.columns.owner} has no rows there. Add rows with the planned values and no target."
        )
    taken = np.zeros(count * horizon, np.int64)
    for cells in planned.map(partial(_cells, segments, time, days)):
        np.add.at(taken, cells, 1)
    if taken.max() > 1:
        raise InputError(
            f"--horizon needs one row for each period, and {rows.columns.owner} has several for "
            f"{shown(days[taken.argmax() % horizon])}. Add --every, or name what tells them apart with --by."
        )
    segment, step = np.divmod(np.flatnonzero(taken == 0), horizon)
    spelled = zip(segments.by, segment_values(rows.columns, segments), strict=True)
    known = {name: values.gather(segment) for name, values in spelled}
    known[time] = date_text(days, rows.columns[time].date_format or ISO).gather(step)
    nothing = pl.repeat(None, len(step), eager=True)
    blank = frame_of(known.get(column.name, nothing).cast(DTYPES[column.storage]) for column in rows.columns)
    return rows, replace(rows, parts=[*planned.parts, *Dataset.of(rows.columns, [blank], rows.spool).parts])


def _in_horizon(time: str, days: Ints, batch: Batch) -> Mask:
    return np.isin(period_of(batch, time), days)


def _cells(segments: Segments, time: str, days: Ints, batch: Batch) -> Ints:
    step = np.searchsorted(days, period_of(batch, time))
    return np.asarray(np.maximum(segments.of(batch), 0) * len(days) + step)
