"""Calendars, periods and forecasts, against pandas."""

import numpy as np
import pandas as pd
import pytest

import pipeline
from tests.fitting.oracle import Oracle, close, matrices


def series(dates, seed=0):
    dates = pd.DatetimeIndex(dates)
    noise = np.random.default_rng(seed).normal(0, 2, len(dates))
    return pd.DataFrame(
        {"d": dates.date, "y": 100 + np.arange(len(dates)) / 9 + 9 * np.sin(dates.month) + noise}
    )


def forecasts(result):
    return result.predictions().query("kind == 'forecast'")


CALENDARS = {
    **{
        step: pd.date_range("2019-01-01", periods=43, freq=step)
        for step in ("D", "B", "2W", "ME", "QS", "YS")
    },
    "the 30th": pd.DatetimeIndex([pd.Timestamp("2019-01-30") + pd.DateOffset(months=i) for i in range(39)]),
    "gaps": pd.date_range("1960-01-01", periods=43, freq="MS").delete([3, 9, 10, 37]),
}


@pytest.mark.parametrize("name", CALENDARS)
def test_forecasts_keep_to_the_calendar(fit, name):
    dates = CALENDARS[name]
    found = forecasts(fit(series(dates[:-4]), time="d", horizon=4))
    assert pd.to_datetime(found["d"]).tolist() == dates[-4:].tolist()
    assert found["predicted_low"].notna().all()


def test_a_formula_forecasts_as_statsmodels_does_with_intervals_at_least_as_wide(fit):
    dates = pd.date_range("2020-01-01", periods=46, freq="MS")
    shops = {"a": series(dates, 1), "b": series(dates, 2)}
    table = pd.concat(rows[:40].assign(shop=name) for name, rows in shops.items())
    result = fit(table, "log(y) ~ trend(d) + month(d)", by="shop", time="d", horizon=6)
    for name, rows in shops.items():
        rows = rows.assign(t=(dates - pd.Timestamp(0)).days, m=dates.month)
        ahead = matrices(rows, "log(y) ~ t + C(m)")[1][40:]
        found = forecasts(result).query(f"shop == {name!r}")[["predicted", "predicted_low", "predicted_high"]]
        value, low, high = Oracle(rows[:40], "log(y) ~ t + C(m)").predict(ahead, np.ones(6))
        close(found["predicted"], value)
        assert (found["predicted_low"] <= low + 1e-9).all()
        assert (found["predicted_high"] >= high - 1e-9).all()


@pytest.mark.parametrize(("every", "period"), [("day", "D"), ("week", "W"), ("month", "M")])
def test_periods_sum_the_target_and_leave_out_incomplete_ends(fit, partition_rows, every, period):
    partition_rows(500)
    random = np.random.default_rng(0)
    moments = pd.date_range("2024-01-10 13:00", "2024-06-12 09:00", freq="h")
    frame = pd.DataFrame({"d": moments, "y": random.uniform(1, 9, len(moments)), "shop": "a"})
    frame.loc[random.choice(len(frame), 40), "shop"] = "rare"
    periods = frame["d"].dt.to_period(period).dt.start_time
    expected = frame.pivot_table("y", periods, "shop", "sum", fill_value=0)[1:-1]
    found = (
        fit(frame, time="d", every=every, by="shop").predictions().pivot(index="d", columns="shop")["actual"]
    )
    assert pd.to_datetime(found.index).tolist() == expected.index.tolist()
    close(found, expected)


def test_periods_average_other_numbers_and_a_working_week_is_whole_on_friday(fit):
    frame = series(pd.date_range("2024-01-01", periods=60, freq="B")).assign(p=np.sin(np.arange(60)))
    weeks = frame.groupby(np.arange(60) // 5).agg({"y": "sum", "p": "mean"})
    found = fit(frame, "y ~ p", time="d", every="week").coefficients["estimate"]
    close(found, Oracle(weeks, "y ~ p").classic.params)


MONTHS = series(pd.date_range("2020-01-01", periods=30, freq="MS")).assign(p=np.arange(30) % 7)


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (MONTHS, {"formula": "y ~ p", "horizon": 2}, "needs p for the periods from 2022-07-01 on"),
        (MONTHS[:1], {"horizon": 2}, "at least two periods"),
        (pd.concat([MONTHS, MONTHS]), {"horizon": 2}, "dates in d repeat"),
        (series(pd.date_range("2020-01-01", periods=30, freq="SMS")), {"horizon": 2}, "uneven steps"),
        (
            series(pd.date_range("2000-01-01", periods=9, freq="3YS")),
            {"horizon": 3000},
            "beyond the year 9999",
        ),
        (MONTHS.assign(d=range(30)), {"horizon": 2}, "needs dates"),
        (MONTHS, {"every": "week"}, "30 days apart"),
        (MONTHS, {"test_from": "2031-01-01"}, "leaves no rows to test"),
        (
            pd.concat([series(pd.date_range("1970-01-01", periods=9, freq="MS")), MONTHS]),
            {"every": "month"},
            "stray dates",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(fit, frame, options, message):
    with pytest.raises(pipeline.InputError, match=message):
        fit(frame, time="d", **options)
