import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import pipeline
from pipeline.explanation.drivers import effects
from tests.explanation.tables import ELASTICITIES, brands, weekly_plan

LOG_LOG = "log(units) ~ log(price) * brand"


def covered(seed, **options):
    """For each brand: whether the intervals of the change and of the percentage hold the truth."""
    frame = brands(seed=seed)
    groups = pipeline.fit(frame, formula=LOG_LOG, **options).whatif({"price": "+10%"}, by="brand").groups
    share = 1.1 ** groups["group"].map(ELASTICITIES) - 1
    change = frame.groupby("brand")["expected"].sum().to_numpy() * share
    return [
        *change.between(groups["change_low"], groups["change_high"]),
        *(100 * share).between(groups["percent_low"], groups["percent_high"]),
    ]


def test_both_elasticities_are_recovered():
    groups = pipeline.fit(brands(4000), formula=LOG_LOG).whatif({"price": "+10%"}, by="brand").groups
    assert dict(zip(groups["group"], groups["elasticity"], strict=True)) == pytest.approx(
        ELASTICITIES, abs=0.06
    )


def test_the_interval_covers_the_truth(monkeypatch):
    monkeypatch.setattr(effects, "MAIN_DRIVERS", 0)
    assert 0.92 <= np.mean([covered(seed) for seed in range(100)]) <= 0.98


@pytest.mark.parametrize("formula", ["units ~ price * brand", "units ~ price + C(shelf)"])
@pytest.mark.parametrize("std_errors", ["classic", "robust", "cluster:store"])
def test_the_interval_follows_the_standard_errors(formula, std_errors, partition_rows):
    partition_rows(500)
    frame = brands(1200).assign(shelf=np.arange(1200) % 300)
    result = pipeline.fit(frame, formula=formula, std_errors=std_errors)
    found = result.whatif("price=+5%").total
    kinds = {
        "classic": {},
        "robust": {"cov_type": "HC1"},
        "cluster:store": {"cov_type": "cluster", "cov_kwds": {"groups": frame["store"]}},
    }
    oracle = smf.ols(formula, frame).fit(use_t=True, **kinds[std_errors])
    raised = smf.ols(formula, frame.eval("price = 1.05 * price")).exog
    test = oracle.t_test((raised - oracle.model.exog).sum(axis=0))
    assert [found["change_low"], found["change_high"]] == pytest.approx(test.conf_int()[0], rel=1e-7)


@pytest.mark.parametrize(("std_errors", "kind"), [("classic", "nonrobust"), ("robust", "HC1")])
def test_a_move_to_another_fixed_effect(std_errors, kind):
    frame = brands(1200).assign(shelf=np.arange(1200) % 300)
    result = pipeline.fit(frame, formula="units ~ price + C(shelf)", std_errors=std_errors)
    found = result.whatif({"shelf": 7}, where="shelf = 9").total
    oracle = smf.ols("units ~ price + C(shelf)", frame).fit(use_t=True, cov_type=kind)
    expected = 4 * oracle.t_test("C(shelf)[T.7] - C(shelf)[T.9]").conf_int()[0]
    assert [found["change_low"], found["change_high"]] == pytest.approx(expected, rel=1e-7)


def test_segments_add_their_variances():
    frame = brands()
    found = pipeline.fit(frame, formula="units ~ price", by="brand").whatif("price=+1").total
    fits = [smf.ols("units ~ price", rows).fit() for _, rows in frame.groupby("brand")]
    variances = np.array([(200 * fit.bse["price"]) ** 2 for fit in fits])
    df = variances.sum() ** 2 / (variances**2 / 198).sum()
    assert found["change"] == pytest.approx(sum(200 * fit.params["price"] for fit in fits))
    assert found["change_high"] - found["change"] == pytest.approx(
        stats.t.ppf(0.975, df) * variances.sum() ** 0.5
    )


@pytest.mark.parametrize(
    ("settings", "changed"),
    [
        ({"price": "-0.5"}, lambda rows: rows.eval("price = price - 0.5")),
        ({"price": -1}, lambda rows: rows.assign(price=-1)),
        (["price==-1"], lambda rows: rows.assign(price=-1)),
        (["PRICE=3", "brand=POSH"], lambda rows: rows.assign(price=3, brand="posh")),
        ({"store": "+50%"}, lambda rows: rows.eval("store = 1.5 * store")),
        ({"day": "2024-03-01"}, lambda rows: rows.assign(day=pd.Timestamp("2024-03-01"))),
    ],
)
def test_totals_are_those_of_the_changed_rows(settings, changed):
    frame = brands(100).assign(day=pd.date_range("2024-01-01", periods=100))
    result = pipeline.fit(frame, formula="units ~ price * brand + store + month(day)", floor=0)
    found = result.whatif(settings).total
    assert found["before"] == pytest.approx(result.predict(frame)["predicted"].sum())
    assert found["after"] == pytest.approx(result.predict(changed(frame))["predicted"].sum())


def test_rows_that_leave_the_range_or_lose_their_prediction_are_counted():
    frame = brands()
    result = pipeline.fit(frame, formula=LOG_LOG)
    raised = result.whatif("price=+50%")
    assert raised.out_of_range == (1.5 * frame["price"] > frame["price"].max()).sum()
    assert str(raised).count("need not be causes") == 1
    cut = result.whatif("price=-2")
    assert (cut.left_out, cut.total["rows"]) == ((frame["price"] <= 2).sum(), (frame["price"] > 2).sum())
    assert "log(price) is undefined" in str(cut)


def test_a_price_that_changed_for_few_products_can_be_changed():
    product = np.arange(20_000) // 4
    price = 1 + product % 50 + (product == 7) * (np.arange(20_000) % 4)
    units = 200 + product % 9 - 2 * price + np.random.default_rng(0).normal(0, 0.001, 20_000)
    frame = pd.DataFrame({"product": product, "price": price, "units": units})
    result = pipeline.fit(frame, formula="units ~ price + C(product)")
    assert result.whatif("price=+1").total["change"] == pytest.approx(-2 * 20_000, rel=0.01)


def test_a_ridge_fit_has_no_interval():
    found = pipeline.fit(brands(), formula=LOG_LOG, ridge=1).whatif("price=+5%")
    assert found.total["change_low"] is None
    assert "no interval" in str(found)


@pytest.mark.parametrize(
    "model",
    [{"target": "sales", "features": "price"}, {"formula": "log(sales) ~ log(price)", "every": "week"}],
)
def test_for_a_forecast_it_changes_the_plan(model, fit):
    result = fit(weekly_plan(), time="day", by="store", horizon=4, **model)
    found = result.whatif("price=+10%", by="store").groups
    published = result.predictions().query("kind == 'forecast'").groupby("store")["predicted"].sum()
    np.testing.assert_allclose(found["before"], published)
    np.testing.assert_allclose(found["elasticity"], -2, atol=0.2)
    assert (found["change_low"] < found["change"]).all()
    assert result.whatif("price=+10%", where="store = 'a' AND day > '2024-07-23'").total["rows"] == 2
    cheap = result.whatif("price=+10%", where="price < 2.7").total["rows"]
    assert cheap == len(weekly_plan().query("price < 2.7 and sales.isna()"))


def test_the_command(db, cli):
    db.put("sales", brands(), "id")
    cli("run", "--db", db.url, "--table", "sales", "--formula", LOG_LOG, "--std-errors", "cluster:store")
    tables, runs = db.tables(), db.value("SELECT COUNT(*) FROM pipeline_runs")
    asked = ("whatif", "sales", "--db", db.url, "--set", "price=+10%", "--by", "brand", "--where", "id < 300")
    groups = cli(*asked, "--json").json["groups"]
    frame = pipeline.fit(brands(), formula=LOG_LOG, std_errors="cluster:store")
    expected = frame.whatif("price=+10%", by="brand", where="id < 300").groups
    pd.testing.assert_frame_equal(pd.DataFrame(groups), expected)
    assert "elasticity" in cli(*asked).out
    assert (db.tables(), db.value("SELECT COUNT(*) FROM pipeline_runs")) == (tables, runs)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"set": "prise=+5%"}, 'Did you mean "price"'),
        ({"set": "units=+5%"}, 'no input "units"'),
        ({"set": "price"}, "--set takes"),
        ({"set": "price=5%"}, r"takes \+5%"),
        ({"set": "price=nan"}, r"takes \+5%"),
        ({"set": {"price": None}}, "can be set to"),
        ({"set": ["price=1", "price=2"]}, "twice"),
        ({"set": "brand=new"}, "not fitted"),
        ({"set": "price=1", "by": "bran"}, 'Did you mean "brand"'),
        ({"set": "price=1", "where": "id < 0"}, "no rows that match"),
        ({}, "say what to change"),
    ],
)
def test_wrong_changes_are_refused(arguments, words):
    with pytest.raises(pipeline.InputError, match=words):
        pipeline.fit(brands(40), formula=LOG_LOG).whatif(**arguments)
