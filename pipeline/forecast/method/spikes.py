"""One-offs, such as a bulk order or a large refund, which must not pass for a level or a season."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pipeline.forecast.method.panel import Calendar
from pipeline.forecast.method.smoothing import centred_sum, ratio
from pipeline.forecast.method.yearly import other_years
from pipeline.linalg.arrays import Floats, Ints, Mask

# A spike is this many times the highest of the periods that are so near to it.
_TIMES = 5
_NEAR = {"day": 28, "week": 13, "month": 12, "quarter": 8}
# So many of those must have sales, and this share: a slow seller's every sale would be a spike.
_LEAST_SELLING = 8
_SELLING_SHARE = 0.75
# A yearly peak may move about within so many periods.
_PEAK_WIDTH = {"day": 9, "week": 3, "month": 3, "quarter": 1}


@dataclass(frozen=True, kw_only=True)
class WithoutSpikes:
    """Sales, (series, history), in which a spike is cut down to the highest period near it.

    A spike may be a yearly peak that has been seen once. So the seasons keep it, until another year lacks it.
    """

    for_levels: Floats
    for_seasons: Floats

    @classmethod
    def of(cls, sales: Floats, exposure: Floats, calendar: Calendar) -> Self:
        """`exposure` is 0 in an unknown period, and otherwise the factor of the inputs and holidays."""
        near = _NEAR[calendar.grain]
        values = ratio(sales, exposure)
        known = (exposure > 0).astype(np.float64)
        # The mean is quick to find, and rules out nearly every period.
        others_selling = centred_sum((values > 0).astype(np.float64), 2 * near + 1) - 1
        others_sum = centred_sum(values, 2 * near + 1) - values
        series, period = np.nonzero(
            (values * others_selling > _TIMES * others_sum)
            & (others_selling >= _LEAST_SELLING)
            & (others_selling >= _SELLING_SHARE * (centred_sum(known, 2 * near + 1) - 1))
        )
        if not len(series):
            return cls(for_levels=sales, for_seasons=sales)

        highest = _around(values, series, period, near).max(1)
        width = _PEAK_WIDTH[calendar.grain]
        sums, years = other_years(np.stack([centred_sum(values, width), known]), calendar)[:, series, period]
        recurs = ratio(sums, years) > (width + 1) * highest
        is_spike = (values[series, period] > _TIMES * highest) & ~recurs

        cut = highest * exposure[series, period]
        for_levels, for_seasons = sales.copy(), sales.copy()
        for_levels[series, period] = np.where(is_spike, cut, sales[series, period])
        for_seasons[series, period] = np.where(is_spike & (years > 0), cut, sales[series, period])
        return cls(for_levels=for_levels, for_seasons=for_seasons)


def lone_refunds(sales: Floats, calendar: Calendar) -> Mask:
    """The periods in which a steady seller took back more than it sold in any period near them.

    None of those may be negative too: a series that often is, as profits can be, is left as it is.
    """
    is_refund = sales < 0
    if is_refund.any():
        near = _NEAR[calendar.grain]
        is_refund &= centred_sum(is_refund.astype(np.float64), 2 * near + 1) == 1
        series, period = np.nonzero(is_refund)
        others = _around(np.nan_to_num(sales), series, period, near)
        is_steady = (others > 0).sum(1) >= _LEAST_SELLING
        is_refund[series, period] = is_steady & (-sales[series, period] > others.max(1))
    return is_refund


def _around(values: Floats, series: Ints, period: Ints, near: int) -> Floats:
    """(places, 2 * near): the values so near to each of these places. Beyond the history they are 0."""
    offsets = np.delete(np.arange(2 * near + 1), near)
    return np.asarray(np.pad(values, ((0, 0), (near, near)))[series[:, None], period[:, None] + offsets])
