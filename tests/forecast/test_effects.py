"""Inputs known ahead and holidays, against the effects that the data were made with."""

import numpy as np
import pandas as pd
import pytest

import pipeline
from tests.forecast.series import forecasts, noisy, table, weeks

OPTIONS = {"target": "sales", "time": "day", "by": "store"}
LUNAR_NEW_YEARS = pd.to_datetime(["2021-02-12", "2022-02-01", "2023-01-22", "2024-02-10", "2025-01-29"])


def promoted(periods=84):
    """Promotions add 50%. The new store has never had one, and the last 4 weeks are the plan."""
    frame = table(weeks(periods), a=[100] * periods, b=[300] * periods, new=[40] * 10)
    frame["promo"] = (np.random.default_rng(3).random(len(frame)) < 0.15) * (frame["store"] != "new") * 1
    planned = frame["day"] >= weeks(periods)[-4].date()
    frame.loc[planned, "promo"] = [0, 1, 0, 0] * 3
    frame["sales"] = noisy(frame["sales"] * 1.5 ** frame["promo"], len(frame)).mask(planned)
    return frame


@pytest.mark.parametrize("every", [None, "week"])
def test_a_planned_promotion_is_forecast_in_its_week_also_where_none_was_seen(db, cli, every):
    db.put("t", promoted())
    flags = ["--by", "store", "--time", "day", "--horizon", 4, *(["--every", every] if every else [])]
    outcome = cli("run", "--db", db.url, "--table", "t", "--target", "sales", "--features", "promo", *flags)
    assert outcome.status == 0, outcome.err
    assert every or f"Rows: {len(promoted())} read" in outcome.out
    result = pipeline.show("t", db=db.url)
    for store, level in {"a": 100, "b": 300, "new": 40}.items():
        assert (forecasts(result, store)["predicted"] / level).tolist() == pytest.approx(
            [1, 1.5, 1, 1], rel=0.05
        )
    assert "where promo > 0" in result.summary["forecast"]["leans_on"]


def test_the_lunar_new_year_dips_on_its_own_dates(db, cli):
    dates = pd.date_range("2021-01-01", "2025-02-18")
    since = np.subtract.outer(dates.to_numpy(), LUNAR_NEW_YEARS.to_numpy()) / np.timedelta64(1, "D")
    usual = np.where(((since >= 0) & (since < 3)).any(1), 30, 100) * np.where(dates.weekday >= 5, 1.3, 1)
    db.put("t", table(dates, a=noisy(usual, len(dates), 0.05))[:-35])
    outcome = cli("run", "--db", db.url, "--table", "t", "--time", "day", "--horizon", 35, "--holidays", "VN")
    assert outcome.status == 0, outcome.err
    found = forecasts(pipeline.show("t", db=db.url))
    assert found["predicted"].tolist() == pytest.approx(usual[-35:], abs=12)


def test_each_store_gets_its_own_price_elasticity(fit):
    frame = table(weeks(104), a=[100] * 104, b=[100] * 104).assign(price=noisy(4, 208, 0.15))
    frame["sales"] = noisy(
        100 * (frame["price"] / 4) ** frame["store"].map({"a": -1, "b": -2.5}), 208, seed=1
    )
    result = fit(frame, features="price", until=str(weeks(104)[99].date()), horizon=4, **OPTIONS)
    found = result.coefficients.query("term == 'log(price)'").set_index("segment")["estimate"]
    assert found[["a", "b"]].tolist() == pytest.approx([-1, -2.5], abs=0.1)
    assert forecasts(result, "b")["predicted"].tolist() == pytest.approx(
        frame["sales"][-4:].tolist(), rel=0.1
    )


def test_a_category_is_an_input_too(fit):
    frame = promoted().assign(promo=lambda rows: rows["promo"].map({0: "none", 1: "shelf"}))
    found = forecasts(fit(frame, features="promo", horizon=4, **OPTIONS), "b")
    assert found["predicted"].tolist() == pytest.approx([300, 450, 300, 300], rel=0.05)


def test_a_period_that_the_plan_lacks_has_a_note(fit):
    found = forecasts(fit(promoted(), features="promo", horizon=5, **OPTIONS), "a")
    assert found["note"].notna().tolist() == [False] * 4 + [True]
    assert found["predicted"].notna().all()


def test_an_input_that_never_varied_is_named(fit):
    frame = promoted().assign(promo=lambda rows: rows["promo"] * rows["sales"].isna())
    result = fit(frame, features="promo", horizon=4, **OPTIONS)
    assert "only one value of promo" in result.summary["forecast"]["leans_on"]


def test_the_weights_of_each_segment_add_up_to_one(fit):
    weights = fit(promoted(), horizon=4, **OPTIONS).coefficients.groupby(["segment", "note"])["estimate"]
    assert weights.sum().tolist() == pytest.approx([1] * 8)
    assert weights.min().min() >= 0


def test_a_drivers_effect_is_how_far_it_moves_sales_on_average(fit, sqlite):
    frame = promoted()
    result = fit(frame, features="promo", horizon=4, **OPTIONS)
    drivers = sqlite.frame(f"SELECT * FROM {result.model}_drivers WHERE segment = 'b'").set_index("input")
    true = 300 * 1.5 ** frame.dropna().query("store == 'b'")["promo"]
    assert drivers["effect"]["promo"] == pytest.approx((true - true.mean()).abs().mean(), rel=0.05)
    assert drivers["importance"].idxmax() == "promo"
    assert drivers["importance"].sum() == pytest.approx(1)


def test_a_planned_price_far_from_all_past_ones_has_a_note(fit):
    price = np.append(np.tile([3.0, 4.0, 5.0], 20), [4, 400, 0])
    frame = table(weeks(63), a=[*(400 / price[:60]), *[np.nan] * 3]).assign(price=price)
    notes = forecasts(fit(frame, features="price", horizon=3, **OPTIONS))["note"].fillna("").tolist()
    assert notes == ["", *["price is outside its fitted range, 3 to 5"] * 2]
