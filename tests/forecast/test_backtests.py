"""Backtests know nothing of what came after their origin, and their figures are those of real runs."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.forecast.backtest import Windows
from pipeline.forecast.fitting import forecasts_in
from tests.fitting.oracle import metrics
from tests.forecast.series import forecasts, noisy, panel, rows_of, table, weeks

OPTIONS = {"time": "day", "by": "store"}
MODELS = pytest.mark.parametrize("formula", [None, "sales ~ trend(day)"])


def wandering(series, periods, seed=0):
    random = np.random.default_rng(seed)
    level = 100 * np.exp(random.normal(0, 0.03, (series, periods)).cumsum(1))
    return {f"s{i}": sales for i, sales in enumerate(noisy(level, level.shape, 0.02, seed + 1))}


@settings(max_examples=12)
@given(st.sampled_from([("D", 500), ("7D", 130), ("MS", 40)]), st.integers(0, 3), st.integers(0, 999))
def test_no_backtest_forecast_changes_with_the_values_after_its_origin(calendar, which, seed):
    (frequency, periods), random = calendar, np.random.default_rng(seed)
    sales = random.poisson(random.gamma(1, 20, (3, 1)), (3, periods)).astype(float)
    inputs = random.random((1, 3, periods + 5))
    holidays = {"feast": np.arange(17600, 19500, 354)}
    before = panel(sales, frequency, 5, inputs, holidays)
    windows = Windows.rolling(before.calendar)
    origin = windows.origins[which]
    sales[:, origin:] = random.choice([0, -40, 5000, np.nan], sales[:, origin:].shape)
    with np.errstate(all="ignore"):
        first = forecasts_in(windows, before)
        second = forecasts_in(windows, panel(sales, frequency, 5, inputs, holidays))
    for name in ("value", "above", "below"):
        assert np.isfinite(getattr(first, name)).all()
        assert (getattr(first, name)[:, : which + 1] == getattr(second, name)[:, : which + 1]).all()
    assert which == 3 or not np.array_equal(first.value, second.value)


@MODELS
def test_the_test_metrics_are_those_of_runs_that_never_saw_the_later_rows(fit, formula):
    frame = table(weeks(120), **wandering(3, 120))
    result = fit(frame, formula, horizon=3, **OPTIONS)
    origins = result.summary["forecast"]["origins"]
    assert list(origins) == [str(day.date()) for day in weeks(120)[[107, 110, 113, 116]]]
    frame["day"] = pd.to_datetime(frame["day"])
    runs = (fit(frame[frame["day"] <= origin], formula, horizon=3, **OPTIONS) for origin in origins)
    both = pd.concat(map(forecasts, runs)).merge(frame, on=["store", "day"]).sort_values(["store", "day"])
    error = both["predicted"] - both["sales"]
    test = metrics(result, "test")
    assert (test["method"], test["n"]) == ("backtest", 36)
    assert (test["bias"], test["rmse"]) == pytest.approx((error.mean(), (error**2).mean() ** 0.5))
    assert metrics(result, "test", "s1")["mae"] == pytest.approx(error[both["store"] == "s1"].abs().mean())
    by_step = [step["rmse"] for step in result.summary["forecast"]["steps"]]
    assert by_step == pytest.approx((error.to_numpy().reshape(-1, 3) ** 2).mean(0) ** 0.5)


@MODELS
@pytest.mark.parametrize(
    ("peak", "name"), [(0, "the mean of the last 8 weeks"), (900, "the same period a year earlier")]
)
def test_the_baseline_is_the_better_of_last_year_and_the_recent_mean(fit, formula, peak, name):
    sales = pd.Series(np.arange(120.0) + 50 + peak * (np.arange(120) % 52 == 12))
    result = fit(table(weeks(120), a=sales), formula, time="day", horizon=2)
    guess = sales.shift(52)[-8:] if peak else np.repeat(sales.rolling(8).mean()[-9:-1:2].to_numpy(), 2)
    assert result.summary["baseline"] == name
    assert metrics(result, "test")["baseline_wape"] == pytest.approx(
        (guess - sales[-8:]).abs().sum() / sales[-8:].sum()
    )


@MODELS
def test_test_from_gives_one_split(fit, formula):
    frame = table(weeks(60), **wandering(2, 60))
    result = fit(frame, formula, horizon=2, test_from=str(weeks(60)[50].date()), **OPTIONS)
    earlier = fit(frame[frame["day"] < weeks(60)[50].date()], formula, horizon=10, **OPTIONS)
    later = frame[frame["day"] >= weeks(60)[50].date()]
    test = metrics(result, "test")
    assert (test["method"], test["n"]) == ("time", 20)
    assert test["bias"] == pytest.approx(forecasts(earlier)["predicted"].mean() - later["sales"].mean())


@MODELS
def test_intervals_widen_with_the_horizon_and_hold_what_comes(fit, formula):
    frame = table(weeks(108), **wandering(80, 108))
    frame["day"] = pd.to_datetime(frame["day"])
    found = forecasts(fit(frame[frame["day"] < weeks(108)[100]], formula, horizon=8, **OPTIONS))
    both = found.merge(frame, on=["store", "day"])
    width = (both["predicted_high"] - both["predicted_low"]).groupby(both["day"]).mean()
    assert width.is_monotonic_increasing
    assert width.iloc[-1] > 1.2 * width.iloc[0]
    assert 0.9 < both["sales"].between(both["predicted_low"], both["predicted_high"]).mean() < 0.99


@pytest.mark.parametrize(("together", "least", "most"), [(False, 0.15, 0.5), (True, 0.8, 1.001)])
def test_the_band_of_the_total_follows_how_far_errors_go_together(fit, together, least, most):
    stores = {f"s{i}": noisy(100, 50, 0.1, seed=0 if together else i) for i in range(25)}
    result = fit(table(weeks(50), **stores), horizon=4, **OPTIONS)
    total = pd.DataFrame(result.summary["forecast"]["total"])
    sums = forecasts(result).groupby("day")[["predicted", "predicted_low", "predicted_high"]].sum()
    assert total["predicted"].tolist() == pytest.approx(sums["predicted"].tolist())
    share = (total["high"] - total["low"]).sum() / (sums["predicted_high"] - sums["predicted_low"]).sum()
    assert least < share < most


def test_a_past_period_has_the_forecast_from_the_period_before(fit):
    result = fit(table(weeks(30), a=[100] * 29 + [900]), time="day", horizon=1)
    past = rows_of(result, "fitted")
    assert past["note"][0] == "a series' first period has no prediction"
    assert past["predicted"][1:].tolist() == pytest.approx([100] * 29, rel=0.02)


def test_a_formula_too_large_for_any_backtest_still_forecasts(fit):
    inputs = dict(zip("abcd", noisy(1, (4, 9), 0.5), strict=True))
    frame = table(weeks(9), a=[*noisy(9, 6, seed=1), *[np.nan] * 3]).assign(**inputs)
    result = fit(frame, "sales ~ a + b + c + d", time="day", horizon=3)
    assert metrics(result, "test")["n"] == 0
    assert forecasts(result)["predicted"].notna().all()
