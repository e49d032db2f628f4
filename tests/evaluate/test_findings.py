"""What a run says about its own result: each finding speaks when it should, and only then."""

import numpy as np
import pandas as pd
import pytest

import pipeline
from tests.fitting.oracle import diagnostics


def table(rows=2000, seed=0):
    """y is linear in x and z, with the normal noise e."""
    random = np.random.default_rng(seed)
    x, z, e = random.uniform(0, 10, rows), random.normal(5, 2, rows), random.normal(0, 2, rows)
    shop = random.choice(["east", "north", "west"], rows)
    return pd.DataFrame(
        {"id": np.arange(rows), "x": x, "z": z, "e": e, "shop": shop, "y": 50 + 2 * x - 3 * z + e}
    )


def findings(result):
    return {finding["code"]: finding for finding in result.summary["findings"]}


@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ poly(x, 3) + z * shop", "log(y) ~ x + z"])
@pytest.mark.parametrize("rows", [60, 2000])
def test_a_sound_model_has_no_finding(fit, formula, rows):
    assert findings(fit(table(rows), formula)) == {}


@pytest.mark.parametrize("column", ["x", "y"])
def test_a_wild_value_is_named_by_its_key_and_column(fit, partition_rows, column):
    partition_rows(300)
    frame = table()
    frame.loc[1234, column] = 999999
    text = findings(fit(frame, "y ~ x + z"))["wild_value"]["text"]
    assert text.startswith(f"{column} is 999,999 where id = 1234, far from its usual ")


def test_a_wild_target_is_named_under_a_logarithm(fit):
    frame = table(300).eval("y = exp(x / 2 + e / 10)")
    frame.loc[9, "y"] = 9999999
    assert "y is 9,999,999 where id = 9" in findings(fit(frame, "log(y) ~ x"))["wild_value"]["text"]


def test_a_wild_value_that_ruins_the_test_is_the_thing_to_mend(fit):
    frame = table(300)
    frame.loc[9, "x"] = 999999
    assert findings(fit(frame, "y ~ x"))["worse_than_baseline"]["text"].endswith("Mend the wild value first.")


def test_a_code_that_the_choice_kept_as_a_number_is_no_finding(fit):
    frame = table(300).eval("store = id % 10").eval("y = y + 5 * store").drop(columns=["e", "shop"])
    result = fit(frame, target="y")
    assert result.summary["formula"] == "y ~ x + z + store"
    assert "code_as_quantity" not in findings(result)


def test_wild_values_are_counted_and_need_no_key(fit):
    frame = table().drop(columns="id")
    frame.loc[[3, 500, 900], "z"] = -9999
    text = findings(fit(frame, "y ~ x + z"))["wild_value"]["text"]
    assert text.startswith("z is -9,999 in one row")
    assert "3 such rows" in text


def test_a_wild_value_that_harms_no_fit_is_not_named(fit):
    frame = table()
    frame.loc[7, "x"] = 999999
    assert "wild_value" not in findings(fit(frame, "y ~ log(x) + z"))
    frame.loc[7, "y"] = np.nan
    assert "wild_value" not in findings(fit(frame, "y ~ x + z"))


def rides():
    """The total also holds a surcharge that has no column."""
    random = np.random.default_rng(1)
    miles = random.lognormal(1, 0.7, 1000)
    fare = 3 + 2.5 * miles + random.normal(0, 1.5, 1000)
    tip = fare * random.choice([0, 0.2], 1000)
    tolls = random.choice([0, 6], 1000, p=[0.95, 0.05])
    total = fare + tip + tolls + random.uniform(0, 2, 1000)
    return pd.DataFrame({"miles": miles, "fare": fare, "tip": tip, "tolls": tolls, "total": total})


@pytest.mark.parametrize(
    ("formula", "start"),
    [
        ("total ~ miles + fare + tip + tolls", "total moves almost exactly as fare + tip + tolls,"),
        (
            "log(total) ~ miles + poly(fare, 2) + tip + tolls",
            "total moves almost exactly as fare + tip + tolls,",
        ),
        ("fare ~ miles + total + tip + tolls", "fare moves almost exactly as total - tip - tolls,"),
    ],
)
def test_a_total_beside_its_parts_names_them(fit, formula, start):
    assert findings(fit(rides(), formula))["sum_of_parts"]["text"].startswith(start)


def test_a_close_fit_that_is_no_sum_is_left_alone(fit):
    frame = table().eval("y = 2 * x - 3 * z + e / 4")
    assert findings(fit(frame, "y ~ x + z")) == {}


def test_an_exact_function_names_just_its_inputs(fit):
    frame = table()
    frame["y"] = frame["x"] * frame["shop"].map({"east": 1.1, "north": 30.0, "west": 7.0})
    found = findings(fit(frame, "y ~ x * shop + z"))
    assert list(found) == ["exact_function"]
    assert found["exact_function"]["text"].startswith("y is an exact function of x, shop:")


def test_an_exact_function_names_a_large_factor(fit):
    frame = table().eval("item = id % 400").eval("y = 2 * x + item ** 0.5")
    text = findings(fit(frame, "y ~ x + z + C(item)"))["exact_function"]["text"]
    assert text.startswith("y is an exact function of x, item:")


def test_a_rounded_copy_of_the_target_is_near_perfect(fit):
    frame = table()
    frame["net"] = (frame["y"] * 0.9).round(1)
    assert "y may be computed from net." in findings(fit(frame, "y ~ x + net"))["near_perfect"]["text"]


def test_the_worst_finding_comes_first(fit):
    frame = table(30).eval("sku = id % 7").eval("y = 50 + e")
    found = fit(frame, "y ~ poly(x, z, 3) + sku").summary["findings"]
    assert [(finding["severity"], finding["code"]) for finding in found] == [
        ("severe", "worse_than_baseline"),
        ("warning", "code_as_quantity"),
    ]


def test_one_good_segment_does_not_hide_many_poor_ones(fit):
    frame = table(600).eval("town = id % 20").eval("y = 500 + e + (town == 0) * 20 * x")
    found = findings(fit(frame, "y ~ x + z", by="town"))
    assert (
        "of 20 segments, the model is no better than each segment's mean"
        in found["segments_no_better"]["text"]
    )


@pytest.mark.parametrize(("shift", "severity"), [(5.0, "severe"), (0.1, "warning")])
def test_negative_predictions_weigh_by_their_share(fit, shift, severity):
    frame = table()
    frame["y"] = (frame["x"] - shift + frame["e"] / 10).clip(lower=0)
    assert findings(fit(frame, "y ~ x + z"))["negative_predictions"]["severity"] == severity


def test_an_interval_that_fails_in_one_level_is_named(fit):
    frame = table(3000).eval("rare = id % 20 == 0").eval("y = 500 + y + rare * 20 * e")
    frame["kind"] = np.where(frame["rare"], "wild", "tame")
    found = findings(fit(frame, "y ~ x + z + kind", interval="classic"))["poor_coverage"]
    assert found["severity"] == "severe"
    assert "where kind is wild. --interval calibrated" in found["text"]
    assert "poor_coverage" not in findings(fit(frame, "y ~ x + z + kind"))


def uneven(frame):
    return frame.eval("y = 500 + 2 * x - 0.2 * z + e * (x / 5) ** 3")


def wandering(frame):
    return frame.assign(y=frame["y"] + 100 + frame["e"].cumsum() / 2)


@pytest.mark.parametrize(
    ("code", "frame", "formula", "remedy"),
    [
        ("collinear", table(200).assign(v=lambda f: f["x"] + np.sin(f["id"]) / 50), "y ~ x + v + z", None),
        ("autocorrelated", wandering(table(200)), "y ~ x + z", {"std_errors": "cluster:x"}),
        ("heteroscedastic", uneven(table(2000)), "y ~ x + z", {"std_errors": "robust"}),
        ("uneven_intervals", uneven(table(400)), "y ~ x + z", {"interval": "calibrated"}),
        ("not_normal", table(300).eval("y = y + exp(e / 2)  - e"), "y ~ x + z", None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_large_failure_speaks_and_its_remedy_silences_it(fit, code, frame, formula, remedy):
    assert findings(fit(frame, formula))[code]["severity"] == "check"
    if remedy:
        assert code not in findings(fit(frame, formula, **remedy))


def test_a_failure_that_is_sure_but_small_is_silent(fit):
    frame = table(5000).eval("y = y + e * x / 30 + e ** 2 / 15")
    result = fit(frame, "y ~ x + z", interval="classic")
    assert (diagnostics(result)["p_value"][["breusch_pagan", "jarque_bera"]] < 1e-4).all()
    assert findings(result) == {}


def test_a_forecast_gets_a_forecasters_advice(fit):
    frame = wandering(uneven(table(200)).eval("y = 500 + e / 10"))
    frame = frame.assign(day=pd.date_range("2024-01-01", periods=200).strftime("%Y-%m-%d"))[["day", "y"]]
    found = findings(fit(frame, "y ~ trend(day)", time="day", horizon=7))
    assert "built-in forecaster" in found["autocorrelated"]["text"]
    assert not [finding for finding in found.values() if "--std-errors" in finding["text"]]


def test_rounding_is_no_loss_to_the_baseline():
    frame = pd.DataFrame({"week": pd.date_range("2024-01-01", periods=40, freq="7D"), "y": 7.0})
    assert pipeline.fit(frame, time="week", horizon=4).summary["findings"] == []
