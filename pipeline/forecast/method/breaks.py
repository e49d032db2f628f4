"""What no moving average should be left to find out slowly: steps, closed days, and series that stopped."""

import numpy as np

from pipeline.forecast.method.panel import YEAR_DAYS, Calendar
from pipeline.forecast.method.smoothing import ratio
from pipeline.linalg.arrays import Floats, Mask
from pipeline.prepare.series.silence import is_too_long

# A step is looked for in so many recent periods, and must have lasted so many.
_STEP_WINDOW = {"day": 182, "week": 52, "month": 24, "quarter": 16}
_STEP_LASTED = {"day": 21, "week": 8, "month": 4, "quarter": 4}
# It must be so many times the noise around it, and leave under this share of a straight line's error.
_STEP_NOISES = 3
_STEP_OVER_LINE = 0.5
_CLOSED_WEEKS = 8
# A series has closing days only if it sells on this share of its other days.
_OPEN_SHARE = 0.8
# A run of zeros is an end if it lasts this long, and so many times any earlier one, and is beyond chance.
_STOPPED_DAYS = 28
_STOPPED_GAPS = 1.5


def step_factors(sales: Floats, exposure: Floats, calendar: Calendar) -> Floats:
    """(series, history): before a clear and lasting step, the old level over the new one. Elsewhere 1."""
    lasted = _STEP_LASTED[calendar.grain]
    start = max(calendar.history - _STEP_WINDOW[calendar.grain], 0)
    weight = exposure[:, start:]
    values = ratio(sales[:, start:], weight)

    def total(terms: Floats) -> Floats:
        return np.asarray((weight * terms).sum(1, keepdims=True))

    count = np.cumsum(weight > 0, axis=1)
    weight_before = np.cumsum(weight, axis=1)
    sum_before = np.cumsum(weight * values, axis=1)
    whole = weight_before[:, -1:]
    before = ratio(sum_before, weight_before)
    after = ratio(sum_before[:, -1:] - sum_before, whole - weight_before)
    explained = (after - before) ** 2 * ratio(weight_before * (whole - weight_before), whole)
    split = explained.argmax(1)[:, None]
    before = np.take_along_axis(before, split, 1)
    after = np.take_along_axis(after, split, 1)
    explained = np.take_along_axis(explained, split, 1)
    count_before = np.take_along_axis(count, split, 1)

    centred = values - ratio(total(values), whole)
    time = np.arange(weight.shape[1], dtype=float)
    time = time - ratio(total(time), whole)
    step_error = total(centred**2) - explained
    line_error = total(centred**2) - ratio(total(centred * time) ** 2, total(time**2))
    is_step = (
        (np.minimum(count_before, count[:, -1:] - count_before) >= lasted)
        & (np.minimum(before, after) > 0)
        & ((after - before) ** 2 > _STEP_NOISES**2 * ratio(step_error, whole))
        & (step_error < _STEP_OVER_LINE * line_error)
    )
    return np.where(is_step & (np.arange(calendar.history) <= start + split), ratio(before, after, 1.0), 1.0)


def closed_days(sales: Floats, known: Mask, calendar: Calendar) -> Mask:
    """(series, history + horizon): the days without sales on a weekday when the series has lately never sold.

    It must sell on most of its other days, so that a slow seller's gaps are not taken for closing days.
    """
    closed = np.zeros((len(sales), len(calendar.days)), bool)
    week = calendar.periods_per_week
    if week < 2:
        return closed
    recent = slice(max(calendar.history - _CLOSED_WEEKS * week, 0), calendar.history)
    weekday = calendar.days % 7
    is_weekday = np.eye(7)[weekday[recent]]
    seen = known[:, recent] @ is_weekday
    sold = (sales[:, recent] != 0) @ is_weekday
    others_sell = ratio(sold.sum(1), (seen * (sold > 0)).sum(1)) >= _OPEN_SHARE
    closed = ((sold == 0) & (seen >= 2) & others_sell[:, None])[:, weekday]
    closed[:, : calendar.history] &= sales == 0
    return np.asarray(closed)


def stopped_series(sales: Floats, known: Mask, calendar: Calendar) -> Mask:
    """The series that have sold nothing for a year, or for far longer than their past gaps explain."""
    sold = sales != 0
    idle = np.cumsum(known & ~sold, axis=1)
    run = idle - np.maximum.accumulate(np.where(sold, idle, 0), axis=1)
    last_run = run[:, -1]
    longest_gap = np.where(sold[:, 1:], run[:, :-1], 0).max(1, initial=0)
    unlikely = (
        (last_run >= max(calendar.periods_in(_STOPPED_DAYS), 3))
        & (last_run > _STOPPED_GAPS * longest_gap)
        & is_too_long(last_run, active=sold.sum(1), missed=idle[:, -1] - last_run)
    )
    return np.asarray(unlikely | (last_run >= max(calendar.periods_in(YEAR_DAYS), 2)))
