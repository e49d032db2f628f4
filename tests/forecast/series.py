"""Made-up series, and the parts of a result that the tests read."""

import numpy as np
import pandas as pd

from pipeline.forecast.method.panel import Calendar, Panel


def table(dates, **series):
    """A row for each store and date. Each keyword is a store, with its sales on the last of the dates."""
    dates = pd.DatetimeIndex(dates)
    return pd.concat(
        pd.DataFrame(
            {"store": store, "day": dates[len(dates) - len(sales) :].date, "sales": np.array(sales, float)}
        )
        for store, sales in series.items()
    ).reset_index(drop=True)


def weeks(count, start="2022-01-03"):
    return pd.date_range(start, periods=count, freq="7D")


def noisy(level, shape, share=0.03, seed=0):
    return level * (1 + np.random.default_rng(seed).normal(0, share, shape))


def rows_of(result, kind, store=None):
    rows = result.predictions().query("kind == @kind").assign(day=lambda frame: pd.to_datetime(frame["day"]))
    return (rows[rows["store"] == store] if store else rows).sort_values("day").reset_index(drop=True)


def forecasts(result, store=None):
    return rows_of(result, "forecast", store)


def remarks(result):
    return " ".join(result.summary["remarks"])


def panel(sales, frequency, horizon, inputs=None, holidays=None):
    sales = np.atleast_2d(sales).astype(float)
    dates = pd.date_range("2018-01-01", periods=sales.shape[1] + horizon, freq=frequency)
    days = dates.to_numpy().astype("datetime64[D]").astype(np.int64)
    inputs = np.zeros((0, len(sales), len(days))) if inputs is None else inputs
    return Panel(Calendar(days, sales.shape[1], holidays or {}), sales, inputs)
