import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import pipeline
from tests.explanation.tables import brands, weekly_plan


def fits(frame, first, second, **options):
    return [pipeline.fit(frame, formula=f, name=name, **options) for name, f in (("a", first), ("b", second))]


def test_the_errors_are_those_of_leaving_one_out():
    frame = brands()
    found = pipeline.compare(*fits(frame, "units ~ price", "units ~ price * brand"))
    for name, formula in (("a", "units ~ price"), ("b", "units ~ price * brand")):
        errors = smf.ols(formula, frame).fit().get_influence().resid_press
        assert found.metrics["rmse"][name] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert (found.rows, found.better) == (400, "b")


@pytest.mark.parametrize("rows", [8, 16])
def test_the_p_value_is_that_of_flipping_signs(rows):
    frame = brands(rows, noise=0.1)
    formulas = "units ~ price", "units ~ price + brand"
    first, second = (smf.ols(formula, frame).fit().get_influence().resid_press for formula in formulas)
    expected = stats.permutation_test(
        [first**2 - second**2], np.sum, permutation_type="samples", n_resamples=np.inf
    )
    assert pipeline.compare(*fits(frame, *formulas)).p_value == pytest.approx(expected.pvalue, abs=0.003)


def test_more_terms_do_not_win():
    few, many = fits(brands(150), "units ~ price + brand", "units ~ price + brand + C(store)")
    assert many.metrics["rmse"][0] < few.metrics["rmse"][0]
    found = few.compare(many)
    assert found.metrics["rmse"]["a"] < found.metrics["rmse"]["b"]
    assert found.better != "b"


def test_two_spellings_of_one_model_tie():
    assert (
        pipeline.compare(*fits(brands(), "units ~ price * brand", "units ~ brand + price:brand")).better
        is None
    )


@pytest.mark.parametrize("key", [["id"], []])
def test_skipping_the_hard_rows_does_not_win(key):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"id": range(600), "x": random.normal(size=600), "weight": random.normal(size=600)})
    frame["y"] = frame["x"] + random.normal(size=600) * np.where(frame["id"] < 100, 4, 1)
    frame.loc[:99, "weight"] = None
    whole, skipping = fits(frame[[*key, "x", "weight", "y"]], "y ~ x", "y ~ x + weight")
    assert skipping.metrics["rmse"][1] < 0.7 * whole.metrics["rmse"][1]
    found = whole.compare(skipping)
    assert (found.rows, found.better) == (500, None)
    assert "100 rows that only a predicts" in str(found)


@pytest.mark.reference
def test_on_bigmart_a_model_does_not_win_by_lacking_weights(shared):
    frame = pd.read_csv(shared / "real" / "bigmart_train.csv")
    formula = "Item_Outlet_Sales ~ Item_MRP + Outlet_Type"
    found = pipeline.compare(*fits(frame, formula, f"{formula} + Item_Weight"))
    assert found.rows == len(frame) - 1463
    assert found.better != "b"


def test_a_holdout_of_either_is_the_test_of_both():
    frame = brands()
    held_out = pipeline.fit(frame, formula="units ~ price", holdout=0.25, name="a")
    found = held_out.compare(pipeline.fit(frame, formula="units ~ price", name="b"))
    test = held_out.metrics.set_index("split").loc["test"]
    assert found.rows == test["n"]
    assert found.metrics["rmse"].to_list() == pytest.approx([test["rmse"]] * 2)


def test_a_test_over_time_holds_for_both():
    frame = weekly_plan().dropna()
    timed = pipeline.fit(frame, formula="sales ~ store", time="day", name="a")
    found = pipeline.fit(frame, formula="log(sales) ~ store + log(price)", name="b").compare(timed)
    assert (found.rows, found.better) == (32, "b")


def test_forecasts_are_compared_from_the_same_origins():
    options = {"time": "day", "by": "store", "horizon": 4}
    blind = pipeline.fit(weekly_plan(), target="sales", name="blind", **options)
    priced = pipeline.fit(weekly_plan(), formula="log(sales) ~ log(price)", name="priced", **options)
    found = blind.compare(priced)
    assert (found.rows, found.better) == (2 * 4 * 6, "priced")
    assert found.metrics["wape"]["priced"] < 0.04


@pytest.mark.parametrize(
    ("other", "formula", "words"),
    [
        (brands(), "price ~ brand", "one predicts units, and the other price"),
        (brands(seed=1), "units ~ price", "different values of units"),
        (brands().eval("id = id + 1000"), "units ~ price", "no row that both predict"),
    ],
)
def test_it_says_when_models_cannot_be_compared(other, formula, words):
    with pytest.raises(pipeline.InputError, match=words):
        pipeline.fit(brands(), formula="units ~ price").compare(pipeline.fit(other, formula=formula))


def test_totals_cannot_be_compared_with_rows():
    rows = pipeline.fit(weekly_plan(), formula="sales ~ price")
    months = pipeline.fit(weekly_plan(), formula="sales ~ price", time="day", every="month")
    with pytest.raises(pipeline.InputError, match="the sum for each month"):
        rows.compare(months)


def test_the_command(db, cli):
    db.put("sales", brands(), "id")
    pipeline.run("sales", db=db.url, name="line", formula="units ~ price", where="id >= 100")
    pipeline.run("sales", db=db.url, name="curve", formula="log(units) ~ log(price) * brand")
    answer = cli("compare", "line", "curve", "--db", db.url, "--json").json
    assert (answer["rows"], answer["better"]) == (300, "curve")
    assert answer["metrics"]["line"]["rmse"] == pytest.approx(
        db.value("SELECT rmse FROM line_metrics WHERE split = 'test'")
    )
    assert "curve is better" in cli("compare", "line", "curve", "--db", db.url).out
    assert cli("compare", "line", "curv", "--db", db.url).status == 2


def test_frames_that_differ_need_a_key():
    frame = brands()[["price", "units"]]
    clipped = pipeline.fit(frame.assign(price=frame["price"].clip(2, 3)), formula="units ~ price")
    with pytest.raises(pipeline.InputError, match="Give both fits a key"):
        pipeline.fit(frame, formula="units ~ price").compare(clipped)
