"""What real sales do to a forecast, through the whole run of the built-in forecaster."""

import numpy as np
import pandas as pd
import pytest

import pipeline
from tests.fitting.oracle import metrics
from tests.forecast.series import forecasts, noisy, remarks, rows_of, table, weeks

WEEKLY = {"time": "day", "every": "week", "by": "store"}


def test_a_product_that_has_sold_100_a_week_since_its_launch(fit):
    result = fit(table(weeks(110), old=noisy(500, 110), new=[100] * 12), horizon=4, **WEEKLY)
    assert forecasts(result, "new")["predicted"].tolist() == pytest.approx([100] * 4, rel=0.03)
    assert len(rows_of(result, "fitted", "new")) == 12


@pytest.mark.parametrize("formula", [None, "sales ~ trend(day)"])
@pytest.mark.parametrize(("every", "expected"), [("week", 0.0), (None, np.nan)])
def test_no_sales_for_a_year(fit, formula, every, expected):
    frame = table(weeks(110), open=noisy(500, 110), closed=noisy(140, 110))
    frame = frame[(frame["store"] == "open") | (frame["day"] < weeks(110)[57].date())]
    closed = forecasts(fit(frame, formula, horizon=3, **WEEKLY | {"every": every}), "closed")
    assert closed["predicted"].astype(float).tolist() == pytest.approx([expected] * 3, nan_ok=True)
    assert closed["note"].str.contains("the series has ended").all()


def test_a_year_of_rows_that_say_zero(fit):
    frame = table(weeks(110), closed=[*noisy(140, 57), *[0] * 53])
    found = forecasts(fit(frame, time="day", horizon=3))
    assert found[["predicted", "note"]].to_numpy().tolist() == [[0, "the series has ended"]] * 3


@pytest.mark.parametrize("noise", [0, 0.05])
def test_a_step_from_100_to_200(fit, noise):
    frame = table(weeks(118), a=noisy(np.repeat([100, 200], [104, 14]), 118, noise))
    assert forecasts(fit(frame, horizon=8, **WEEKLY))["predicted"].tolist() == pytest.approx(
        [200] * 8, rel=0.05
    )


def test_a_store_that_always_sells_has_no_rows_in_the_last_week(fit):
    frame = table(pd.date_range("2024-01-01", periods=140), a=[10] * 140, b=[20] * 140)[:-7]
    result = fit(frame, horizon=2, **WEEKLY)
    assert forecasts(result, "b")["predicted"].tolist() == pytest.approx([140, 140])
    assert rows_of(result, "scored", "b")["actual"].isna().tolist() == [True]
    assert "store b" in remarks(result)


def test_closed_on_sundays(fit):
    frame = table(pd.date_range("2024-01-01", periods=132), a=noisy(50, 132, 0.1))
    frame = frame[pd.to_datetime(frame["day"]).dt.weekday < 6]
    found = forecasts(fit(frame, time="day", every="day", horizon=14))
    sunday = found["day"].dt.weekday == 6
    assert found.loc[sunday, "predicted"].tolist() == [0, 0]
    assert found.loc[~sunday, "predicted"].tolist() == pytest.approx([50] * 12, rel=0.1)


@pytest.mark.parametrize("typo", ["2025-03-05", "2024-08-05"])
def test_one_date_mistyped_into_the_future(fit, typo):
    frame = table(pd.date_range("2024-01-01", periods=140), a=[10] * 140, b=[10] * 140)
    frame.loc[64, "day"] = pd.Timestamp(typo).date()
    result = fit(frame, time="day", every="week", horizon=2)
    assert forecasts(result)["day"].tolist() == list(weeks(2, "2024-05-20"))
    assert forecasts(result)["predicted"].tolist() == pytest.approx([140, 140], rel=0.02)
    assert typo in remarks(result)


def test_a_day_that_ends_at_three_is_not_forecast_from(fit):
    hours = pd.Series(pd.date_range("2024-01-01", "2024-03-01 03:00", freq="h"))
    hours = hours[~hours.between("2024-01-20 02:30", "2024-01-20 23:59")]
    found = forecasts(fit(pd.DataFrame({"day": hours, "sales": 1.0}), time="day", every="day", horizon=1))
    assert found["day"].tolist() == [pd.Timestamp("2024-03-01")]
    assert found["predicted"].tolist() == pytest.approx([24], rel=0.05)


@pytest.mark.reference
def test_walmart_has_a_christmas_after_seeing_one(fit, shared):
    frame = pd.read_csv(shared / "series" / "walmart.csv.gz", parse_dates=["date"]).rename(
        columns={"date": "day"}
    )
    result = fit(frame.query("day < '2011-11-01'"), target="sales", by="series", time="day", horizon=9)
    both = forecasts(result).merge(frame, on=["series", "day"])
    last_year = frame.assign(day=frame["day"] + pd.Timedelta(weeks=52)).merge(both, on=["series", "day"])
    assert len(both) == 45 * 9
    assert (both["predicted"] - both["sales"]).abs().sum() < (
        last_year["sales_x"] - last_year["sales_y"]
    ).abs().sum()


def test_the_peaks_stay_in_a_horizon_that_reaches_week_53(fit):
    dates = pd.date_range("2017-01-02", "2021-01-18", freq="7D")
    sales = noisy(np.where((dates.month == 11) & (dates.day >= 21) & (dates.day <= 27), 300, 100), len(dates))
    found = forecasts(fit(table(dates, a=sales)[:-10], horizon=10, **WEEKLY))
    assert 53 in found["day"].dt.isocalendar().week.tolist()
    assert found["predicted"].idxmax() == sales[-10:].argmax()
    assert found["predicted"].max() > 220


def test_months_as_integers(fit):
    months = pd.period_range("2023-01", "2024-11", freq="M").strftime("%Y%m").astype(int)
    found = fit(pd.DataFrame({"month": months, "sales": 5.0}), time="month", horizon=2).predictions()
    found = found.query("kind == 'forecast'")
    assert dict(zip(found["month"], found["predicted"], strict=True)) == pytest.approx({202412: 5, 202501: 5})


def test_a_test_window_of_zeros_has_no_r2(fit):
    result = fit(table(weeks(40), a=[*noisy(100.1, 30), *[0] * 10]), time="day", horizon=2)
    assert pd.isna(metrics(result, "test")["r2"])


def test_every_is_refused_on_a_forecast_that_has_its_default_name(sqlite):
    sqlite.put("t", table(pd.date_range("2024-01-01", periods=70), a=noisy(9, 70)))
    pipeline.run("t", db=sqlite.url, time="day", horizon=2)
    with pytest.raises(pipeline.InputError, match="has another grain"):
        pipeline.run("t", db=sqlite.url, every="week")


def test_day_first_dates_stay_so_when_the_table_holds_only_early_january(sqlite):
    def run(start, days):
        sqlite.execute("DROP TABLE IF EXISTS t")
        dates = pd.date_range(start, periods=days).strftime("%d/%m/%Y")
        sqlite.put("t", pd.DataFrame({"day": dates, "sales": 7.0}))
        return pipeline.run("t", db=sqlite.url, time="day", horizon=1)

    run("2023-12-01", 31)
    found = run("2024-01-01", 10).predictions().query("kind == 'forecast'")
    assert found["day"].tolist() == ["11/01/2024"]


def test_sparse_sales_have_an_unbiased_total(fit):
    random = np.random.default_rng(0)
    rates = random.gamma(1.5, 0.2, 300)
    frame = table(weeks(60), **{f"p{i}": random.poisson(rate, 60) for i, rate in enumerate(rates)})
    found = forecasts(fit(frame.query("sales > 0"), horizon=4, **WEEKLY))
    assert found["predicted"].sum() == pytest.approx(4 * rates.sum(), rel=0.06)
    assert found["predicted_low"].min() == 0


def test_profits_may_be_forecast_below_zero(fit):
    found = forecasts(fit(table(weeks(40), a=noisy(-50, 40)), horizon=2, **WEEKLY))
    assert found["predicted"].tolist() == pytest.approx([-50, -50], rel=0.05)


def test_series_in_several_blocks_and_partitions_keep_their_own_rows(fit, partition_rows, monkeypatch):
    partition_rows(70)
    monkeypatch.setattr("pipeline.forecast.blocks.BLOCK_SERIES", 3)
    frame = table(weeks(30), **{f"s{level}": [level] * (30 - level) for level in range(1, 11)})
    result = fit(frame.sample(frac=1, random_state=0), target="sales", time="day", by="store", horizon=2)
    rows = result.predictions().dropna(subset="predicted")
    assert len(rows) == len(frame) - 10 + 20
    assert rows["predicted"].tolist() == pytest.approx(rows["store"].str[1:].astype(int).tolist(), rel=1e-4)
    assert metrics(result, "test", "s7")["n"] == 8


def test_a_slow_seller_in_an_ordinary_gap_has_not_ended(fit):
    frame = table(weeks(40), steady=[9] * 40, slow=[1, 1, *[0] * 12])
    result = fit(frame.query("sales > 0"), horizon=1, **WEEKLY)
    assert forecasts(result, "slow")["note"].isna().all()
    assert "ended" not in remarks(result)


def test_stores_that_sold_once_do_not_decide_how_the_others_are_forecast(fit):
    steady = {f"s{i}": noisy(1000, 50, 0.25, seed=i) for i in range(30)}
    once = {f"once{i}": [40, *[0] * (12 + i % 35)] for i in range(100)}
    test = metrics(fit(table(weeks(50), **steady, **once).query("sales > 0"), horizon=4, **WEEKLY), "test")
    assert test["wape"] < test["baseline_wape"]


@pytest.mark.parametrize("ago", [1, 4, 50])
def test_one_bulk_order_is_neither_a_level_nor_a_season(fit, ago):
    sales = noisy(100, 110)
    sales[-ago] = 5000
    found = forecasts(fit(table(weeks(110), a=sales), horizon=4, **WEEKLY))
    assert found["predicted"].tolist() == pytest.approx([100] * 4, rel=0.1)


def test_a_spike_that_comes_every_year_is_a_season(fit):
    sales = noisy(np.where(np.arange(114) % 52 == 7, 1000, 100), 114)
    found = forecasts(fit(table(weeks(110), a=sales[:110]), horizon=4, **WEEKLY))
    assert found["predicted"].tolist() == pytest.approx(sales[110:], rel=0.15)


@pytest.mark.parametrize("others", [1, 10])
def test_a_steady_seller_does_not_get_the_season_of_the_others(fit, others):
    dates = weeks(175)
    in_summer = 1.0 * dates.month.isin([6, 7, 8])
    lines = {f"summer {i}": noisy(100 * in_summer, 175, 0.05, seed=i + 1) for i in range(others)}
    result = fit(table(dates, steady=noisy(100, 175, 0.05), **lines), horizon=8, **WEEKLY)
    assert forecasts(result, "steady")["predicted"].tolist() == pytest.approx([100] * 8, rel=0.08)
    assert forecasts(result, "summer 0")["predicted"].iloc[-1] == pytest.approx(100, rel=0.1)


@pytest.mark.parametrize(("week", "amount"), [(30, -5000), (119, -500), (119, 10_000)])
def test_one_freak_week_moves_neither_the_forecast_nor_its_interval_far(fit, week, amount):
    sales = noisy(100, 120, 0.05)
    sales[week] = amount
    found = forecasts(fit(table(weeks(120), a=sales), time="day", horizon=4))
    assert found["predicted"].tolist() == pytest.approx([100] * 4, rel=0.05)
    assert 50 < found["predicted_low"].min() < found["predicted_high"].max() < 150


def test_a_profit_that_is_often_negative_keeps_its_losses(fit):
    profit = np.random.default_rng(0).choice([10.0, -30.0], 200, p=[0.75, 0.25])
    found = forecasts(fit(table(weeks(200), a=profit), time="day", horizon=4))
    assert found["predicted"].mean() == pytest.approx(0, abs=5)


def test_series_that_a_formula_misses_do_not_widen_the_interval_of_one_that_it_fits(fit):
    fallen = {f"fallen {i}": noisy(np.repeat([100, 10], [104, 6]), 110, seed=i + 1) for i in range(3)}
    result = fit(table(weeks(110), steady=noisy(100, 110), **fallen), "sales ~ 1", horizon=4, **WEEKLY)
    steady = forecasts(result, "steady")
    assert 75 < steady["predicted_low"].min() < steady["predicted_high"].max() < 125


def test_rows_after_until_are_not_said_to_be_null(fit):
    result = fit(table(weeks(40), a=noisy(100, 40)), time="day", horizon=2, until=str(weeks(40)[29].date()))
    assert not result.summary["not_fitted"]
    assert remarks(result) == "Taken as unknown, after --until 2022-07-25: sales in 10 rows."


@pytest.mark.parametrize("by", [None, "store"])
def test_predict_takes_no_open_forecast_for_a_row_that_is_gone(db, by):
    db.put("t", table(weeks(30), a=noisy(100, 30)))
    pipeline.run("t", db=db.url, target="sales", horizon=3, **WEEKLY | {"by": by})
    assert pipeline.predict("t", db=db.url).outdated == 0
