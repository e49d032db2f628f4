"""The calendar of a series. A formula of the intercept alone shows which rows it came to."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pipeline
from pipeline.errors import InputError
from pipeline.prepare.series.periods import Periods

WEEKLY = {"time": "day", "every": "week"}


def daily(start="2024-01-01", days=140, stores="ab", each=1):
    grid = pd.MultiIndex.from_product(
        [list(stores), pd.date_range(start, periods=days), range(each)], names=["store", "day", "line"]
    )
    return grid.to_frame(index=False).drop(columns="line").assign(sales=10.0)


def rows_of(result, kind=None):
    rows = result.predictions().assign(day=lambda frame: pd.to_datetime(frame["day"]))
    return (rows[rows["kind"] == kind] if kind else rows).sort_values("day")


def remarks(result):
    return " ".join(result.summary["remarks"])


def test_there_are_no_periods_before_a_launch(fit):
    frame = daily().query("store == 'a' or day >= '2024-03-04'")
    result = fit(frame, "sales ~ 1", by="store", horizon=2, **WEEKLY)
    launched = rows_of(result).query("store == 'b'")
    assert launched["day"].min() == pd.Timestamp("2024-03-04")
    assert launched["predicted"].tolist() == pytest.approx([70] * 13)


@pytest.mark.parametrize("last", ["2024-05-12", "2024-05-15"])
def test_a_late_feed_is_unknown_and_its_store_is_named(fit, last):
    result = fit(daily().query("store == 'a' or day <= @last"), "sales ~ 1", by="store", horizon=1, **WEEKLY)
    late = rows_of(result).query("store == 'b'")
    assert late["actual"].isna().tolist() == [False] * 19 + [True, True]
    assert late["predicted"].iloc[-1] == pytest.approx(70)
    assert "missing: store b" in remarks(result)


def test_a_feed_that_is_late_only_in_an_incomplete_week_is_not_named(fit):
    result = fit(
        daily(days=142).query("store == 'a' or day <= '2024-05-20'"), "sales ~ 1", by="store", **WEEKLY
    )
    assert "store b" not in remarks(result)


def test_a_sparse_product_without_recent_sales_sold_nothing(fit):
    frame = daily()
    frame = frame[(frame["store"] == "a") | (frame["day"].dt.day == 3)]
    result = fit(frame, "sales ~ 1", by="store", **WEEKLY)
    assert rows_of(result).query("store == 'b'")["actual"].iloc[-2:].tolist() == [0, 0]
    assert "store b" not in remarks(result)


@pytest.mark.parametrize("every", ["day", None])
def test_a_store_that_has_long_had_no_rows_has_ended(fit, every):
    frame = daily().query("store == 'a' or day < '2024-02-10'")
    result = fit(frame, "sales ~ 1", by="store", time="day", every=every, horizon=2)
    assert "ended, after a long time without rows: store b (from 2024-02-10)" in remarks(result)


@pytest.mark.parametrize("typo", ["2025-03-05", "2024-06-10", "2042-03-05", "1900-01-01"])
@pytest.mark.parametrize("each", [1, 5])
def test_one_mistyped_date_is_left_out_and_named(fit, typo, each):
    frame = daily(each=each)
    frame.loc[300 % len(frame), "day"] = pd.Timestamp(typo)
    result = fit(frame, "sales ~ 1", horizon=2, **WEEKLY)
    assert rows_of(result, "forecast")["day"].min() == pd.Timestamp("2024-05-20")
    assert len(rows_of(result, "fitted")) == 20
    assert f"1 row with day {typo}" in remarks(result)


def test_a_mistyped_date_in_rows_that_are_periods_already(fit):
    frame = pd.DataFrame({"day": pd.date_range("2023-01-06", periods=60, freq="7D"), "sales": 5.0})
    last = frame["day"].max()
    frame.loc[55, "day"] += pd.DateOffset(months=1, days=9)
    result = fit(frame, "sales ~ 1", time="day", horizon=1)
    assert rows_of(result, "forecast")["day"].tolist() == [last + pd.Timedelta(days=7)]


def test_a_shop_that_reopens_keeps_its_new_days(fit):
    frame = daily(each=5).query("day < '2024-04-01' or day >= '2024-05-18'")
    result = fit(frame, "sales ~ 1", time="day", every="day", horizon=1)
    assert rows_of(result, "forecast")["day"].tolist() == [pd.Timestamp("2024-05-20")]


def test_today_is_incomplete_although_an_earlier_day_ended_sooner(fit):
    hours = pd.Series(pd.date_range("2024-01-01", "2024-03-01 03:00", freq="h"))
    hours = hours[~hours.between("2024-01-20 02:30", "2024-01-20 23:59")]
    result = fit(pd.DataFrame({"day": hours, "sales": 1.0}), "sales ~ 1", time="day", every="day")
    assert rows_of(result)["day"].max() == pd.Timestamp("2024-02-29")
    assert "incomplete: the day of 2024-03-01" in remarks(result)


def test_a_sunday_that_closes_early_as_always_is_whole(fit):
    hours = pd.Series(pd.date_range("2024-01-01", "2024-03-03 23:00", freq="h"))
    hours = hours[hours.dt.hour.between(9, 20) & ((hours.dt.weekday < 6) | (hours.dt.hour <= 15))]
    result = fit(pd.DataFrame({"day": hours, "sales": 1.0}), "sales ~ 1", **WEEKLY)
    assert len(rows_of(result)) == 9


@pytest.mark.parametrize("aggregate", ["sum", "mean"])
def test_weeks_that_start_on_sunday_equal_pandas(fit, aggregate):
    frame = daily("2024-01-07", 70).assign(sales=lambda f: np.random.default_rng(1).poisson(9, len(f)) * 1.0)
    result = fit(frame, "sales ~ 1", week_start="sunday", aggregate=aggregate, **WEEKLY)
    expected = frame.resample("W-SUN", on="day", label="left", closed="left")["sales"].agg(aggregate)
    assert dict(rows_of(result)[["day", "actual"]].to_numpy()) == pytest.approx(expected.to_dict())


@pytest.mark.parametrize(("every", "first"), [("week", "2024-03-04"), (None, "2024-03-07")])
def test_until_ends_the_history(fit, every, first):
    frame = daily(stores="a").assign(sales=lambda f: np.where(f["day"] > "2024-03-06", 99.0, 10.0))
    result = fit(frame, "sales ~ 1", time="day", every=every, until="2024-03-06", horizon=2)
    forecasts = rows_of(result, "forecast")
    assert forecasts["day"].min() == pd.Timestamp(first)
    assert forecasts["predicted"].tolist() == pytest.approx([70 if every else 10] * 2)


@pytest.mark.parametrize("every", ["day", None])
def test_later_rows_without_a_target_are_the_plan(fit, every):
    frame = daily(days=44).assign(price=lambda f: 1.0 + f["day"].dt.day % 3)
    frame["sales"] = (100 - 7 * frame["price"]).where(frame["day"] <= "2024-02-09")
    result = fit(frame, "sales ~ price", by="store", time="day", every=every, horizon=3)
    forecasts = rows_of(result, "forecast").query("store == 'a'")
    assert forecasts["day"].dt.day.tolist() == [10, 11, 12]
    assert forecasts["predicted"].tolist() == pytest.approx([86, 79, 93])
    assert len(rows_of(result, "scored")) == 2


def test_an_input_without_a_plan_is_refused(fit):
    with pytest.raises(InputError, match="needs price for the periods from 2024-05-20 on"):
        fit(daily().assign(price=2.0), "sales ~ price", by="store", time="day", horizon=3)


def test_months_written_as_integers(fit):
    months = pd.period_range("2023-01", "2024-11", freq="M").strftime("%Y%m").astype(int)
    result = fit(pd.DataFrame({"day": months, "sales": 5.0}), "sales ~ 1", time="day", horizon=2)
    assert result.predictions().query("kind == 'forecast'")["day"].tolist() == [202412, 202501]


def test_a_settled_date_format_is_kept_when_the_dates_turn_ambiguous(sqlite):
    def run(start, days):
        sqlite.execute("DROP TABLE IF EXISTS t")
        sqlite.put("t", daily(start, days, "a").assign(day=lambda f: f["day"].dt.strftime("%d/%m/%Y")))
        return pipeline.run("t", db=sqlite.url, formula="sales ~ 1", time="day", every="day", horizon=1)

    run("2023-12-01", 31)
    assert rows_of(run("2024-01-01", 10), "forecast")["day"].tolist() == [pd.Timestamp("2024-01-11")]


def test_every_is_refused_on_a_model_that_has_its_default_name(sqlite):
    sqlite.put("t", daily().assign(x=lambda f: np.arange(len(f)) % 7))
    pipeline.run("t", db=sqlite.url, formula="sales ~ x")
    with pytest.raises(InputError, match="has another grain"):
        pipeline.run("t", db=sqlite.url, **WEEKLY)


@given(st.sampled_from(["day", "week", "month"]), st.integers(0, 6), st.integers(-40_000, 40_000))
def test_a_day_lies_in_its_period(unit, week_start, day):
    periods = Periods(unit, week_start)
    start, following = periods.start(periods.containing(day) + np.arange(2))
    assert start <= day < following <= start + periods.most_days
    assert unit != "week" or pd.Timestamp(start, unit="D").weekday() == week_start


@pytest.mark.parametrize(("pattern", "said"), [("%Y-%m-%d", ""), ("%d/%m/%Y", "day is read as %d/%m/%Y.")])
def test_the_format_of_dates_in_text_is_named_unless_it_is_iso(fit, pattern, said):
    frame = daily(stores="a").assign(day=lambda frame: frame["day"].dt.strftime(pattern))
    assert remarks(fit(frame, "sales ~ 1", time="day", horizon=2)) == said
