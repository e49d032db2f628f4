"""statsforecast and LightGBM, as an analyst would set them up from their documentation.

    python -m benchmarks.peers.forecasters URL TABLE HORIZON

forecasts a MySQL table of monthly series with AutoETS on all cores, and writes the forecasts back.
Frames have statsforecast's columns: unique_id, ds and y.
"""

import sys
import warnings

import pandas as pd
from statsforecast import StatsForecast
from statsforecast.models import MSTL, AutoETS, AutoTheta, Naive, SeasonalNaive

SEASONS = {"day": 7, "week": 52, "month": 12}
_LAGS = {"day": [1, 2, 3, 7, 14, 21, 28], "week": [1, 2, 3, 4, 8], "month": [1, 2, 3, 6, 12]}
_WINDOWS = {"day": [7, 28, 91], "week": [4, 13], "month": [3, 12]}
_DATE_PARTS = {"day": ["dayofweek", "day", "month"], "week": ["week"], "month": ["month"]}


def forecasts(history: pd.DataFrame, unit: str, horizon: int, jobs: int = -1) -> pd.DataFrame:
    """A column for each peer, none of them negative, indexed by unique_id and ds."""
    frequency = {"day": "D", "week": "7D", "month": "MS"}[unit]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = _statistical(history, unit, frequency, horizon, jobs)
        found["LightGBM"] = _boosted(history, unit, frequency, horizon, jobs)
    return found.clip(lower=0)


def _statistical(history: pd.DataFrame, unit: str, frequency: str, horizon: int, jobs: int) -> pd.DataFrame:
    periods = history["ds"].nunique()
    has_season = periods >= 2 * SEASONS[unit]
    season = SEASONS[unit] if has_season else 1
    models = [AutoETS(season_length=season), AutoTheta(season_length=season)]
    if has_season:
        has_years = unit == "day" and periods >= 2 * 364
        models.append(MSTL(season_length=[season, 364] if has_years else season))
    naive = SeasonalNaive(season_length=SEASONS[unit] if periods >= SEASONS[unit] else 1, alias="naive")
    engine = StatsForecast([*models, naive], freq=frequency, n_jobs=jobs, fallback_model=Naive())
    found = engine.forecast(df=history, h=horizon).set_index(["unique_id", "ds"])
    # A series that is younger than a season has no value to repeat.
    latest = history.groupby("unique_id")["y"].last().reindex(found.index, level="unique_id")
    found["naive"] = found["naive"].fillna(latest)
    return found.assign(mean=found.drop(columns="naive").clip(lower=0).mean(axis=1))


def _boosted(history: pd.DataFrame, unit: str, frequency: str, horizon: int, jobs: int) -> pd.Series:
    """One model for all series, each in units of its own mean, on lags, rolling means and the date."""
    from lightgbm import LGBMRegressor
    from mlforecast import MLForecast
    from mlforecast.lag_transforms import RollingMean

    size = history.groupby("unique_id")["y"].mean().abs() + 1e-9
    last_year = [52] if unit == "week" and history["ds"].nunique() > 60 else []
    engine = MLForecast(
        {"y": LGBMRegressor(n_estimators=200, learning_rate=0.05, n_jobs=jobs, random_state=0, verbose=-1)},
        freq=frequency,
        lags=_LAGS[unit] + last_year,
        lag_transforms={1: [RollingMean(window, min_samples=1) for window in _WINDOWS[unit]]},
        date_features=_DATE_PARTS[unit],
    )
    engine.fit(history.assign(y=history["y"] / history["unique_id"].map(size)), dropna=False)
    return engine.predict(horizon).set_index(["unique_id", "ds"])["y"].mul(size, level="unique_id")


def main(url: str, table: str, horizon: str) -> None:
    from sqlalchemy import create_engine

    database = create_engine(url)
    query = f"SELECT series AS unique_id, date AS ds, sales AS y FROM {table}"
    history = pd.read_sql(query, database, parse_dates=["ds"])
    engine = StatsForecast([AutoETS(season_length=12)], freq="MS", n_jobs=-1)
    found = engine.forecast(df=history, h=int(horizon), level=[95])
    found.to_sql("ets_forecasts", database, if_exists="replace", index=False, method="multi", chunksize=1000)


if __name__ == "__main__":
    main(*sys.argv[1:])
