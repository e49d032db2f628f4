"""Holidays, by date and in a formula."""

import numpy as np
import pandas as pd
import pytest

from pipeline.formula.calendars import holiday_days
from tests.export.scoring import check

# The United States' federal holidays, and the days on which they were observed.
FEDERAL = pd.to_datetime(
    [f"2023-{day}" for day in ("01-01", "01-02", "01-16", "02-20", "05-29", "06-19", "07-04", "09-04")]
    + [f"2023-{day}" for day in ("10-09", "11-10", "11-11", "11-23", "12-25")]
    + [f"2024-{day}" for day in ("01-01", "01-15", "02-19")]
)


def day(text):
    return int(np.datetime64(text, "D").astype(int))


def test_a_moving_holiday_has_its_date_in_each_year():
    found = holiday_days("vn", day("2023-01-22"), day("2025-06-30"))
    assert found["Lunar New Year"].tolist() == [day("2023-01-22"), day("2024-02-10"), day("2025-01-29")]
    assert found["New Year's Day"].tolist() == [day("2024-01-01"), day("2025-01-01")]


def test_a_region_adds_its_own():
    march_31 = day("2023-03-31")
    assert holiday_days("US-CA", march_31, march_31)
    assert not holiday_days("US", march_31, march_31)


@pytest.mark.parametrize(("every", "periods"), [("day", 60), ("week", 8), ("month", 2)])
def test_a_forecast_dips_by_the_holidays_in_each_period(db, cli, every, periods):
    days = pd.date_range("2023-01-01" if every == "month" else "2023-01-02", "2023-12-31")
    # Each period has the same total, but for its holidays.
    usual = 1000 / days.days_in_month if every == "month" else 100
    sales = pd.DataFrame({"d": days.strftime("%Y-%m-%d"), "y": usual - 10.0 * days.isin(FEDERAL)})
    db.put("t", sales)
    options = "--time", "d", "--every", every, "--horizon", str(periods), "--holidays", "US"
    check(cli, db, "m", "--table", "t", "--formula", "y ~ holiday(d)", *options)

    future = pd.date_range("2024-01-01", "2024-02-29")
    counts = pd.Series(future.isin(FEDERAL), future).groupby(future.to_period(every[0].upper())).sum()
    expected = {"day": 100, "week": 700, "month": 1000}[every] - 10 * counts.to_numpy()[:periods]
    found = db.rows("SELECT predicted FROM m_predictions WHERE kind = 'forecast' ORDER BY d")
    np.testing.assert_allclose([value for (value,) in found], expected, rtol=1e-9)


def test_a_date_beyond_the_stored_years_has_no_prediction(db, cli):
    days = [*pd.date_range("2023-01-01", periods=40).strftime("%Y-%m-%d"), "2090-01-01"]
    db.put("t", pd.DataFrame({"id": range(41), "d": days, "y": [*range(40), None]}), "id")
    check(cli, db, "m", "--table", "t", "--formula", "y ~ holiday(d)", "--holidays", "US")
    [(predicted, note)] = db.rows("SELECT predicted, note FROM m_predictions WHERE id = 40")
    assert predicted is None
    assert note == "holiday(d) is undefined"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "holiday() needs a calendar"),
        (["--holidays", "Narnia"], 'knows no country "NARNIA"'),
        (["--holidays", "utils"], 'knows no country "UTILS"'),
        (["--holidays", "US-ZZZ"], 'knows no region "ZZZ" of US'),
    ],
)
def test_what_is_refused(sqlite, cli, options, message):
    sqlite.put("t", pd.DataFrame({"d": FEDERAL.strftime("%Y-%m-%d"), "y": np.arange(len(FEDERAL)) * 1.5}))
    ran = cli("run", "--db", sqlite.url, "--table", "t", "--formula", "y ~ holiday(d)", *options)
    assert ran.status == 2
    assert message in ran.err
