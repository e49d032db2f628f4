"""Rows that are easy to leave out of the metrics, and windows that make a figure meaningless."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from tests.fitting.oracle import close, metrics


def sales_with_zeros(chance_of_zero):
    random = np.random.default_rng(0)
    x = random.uniform(0, 2, 3000)
    sold = random.random(3000) >= chance_of_zero(x)
    y = np.exp(1 + x + random.normal(0, 0.3, 3000)) * sold
    return pd.DataFrame({"id": np.arange(3000), "x": x, "shop": random.choice(["a", "b"], 3000), "y": y})


@pytest.mark.parametrize("options", [{}, {"by": "shop"}, {"holdout": 0.3}], ids=str)
@pytest.mark.parametrize(
    "chance_of_zero", [lambda x: 0.37, lambda x: 0.74 - 0.37 * x], ids=["even", "uneven"]
)
def test_zeros_under_a_log_target_count_so_that_totals_agree(fit, chance_of_zero, options):
    frame = sales_with_zeros(chance_of_zero)
    result = fit(frame, "log(y) ~ x", **options)
    rows = result.predictions()
    assert rows["predicted"].sum() == pytest.approx(frame["y"].sum(), rel=0.01)
    assert rows["predicted_low"].min() == 0
    train, test = metrics(result, "train"), metrics(result, "test")
    assert train["n"] == 3000
    close(train["mse"], (rows["residual"] ** 2).mean())
    close(train["baseline_rmse"], frame["y"].std(ddof=0), tolerance=1e-3)
    assert test["n"] > (800 if "holdout" in options else 2999)
    assert test["coverage"] > 0.93


def test_a_zero_with_a_wild_input_leaves_the_smearing_alone(fit):
    frame = sales_with_zeros(lambda x: 0.37)
    frame.loc[0, ["x", "y"]] = 60, 0
    predicted = fit(frame, "log(y) ~ x").predictions()["predicted"]
    assert predicted[1:].sum() == pytest.approx(frame["y"].sum(), rel=0.01)


@pytest.mark.parametrize("options", [{}, {"by": "shop"}, {"weights": "w"}], ids=str)
@pytest.mark.parametrize("rows", [300, 3000])
def test_a_wild_target_does_not_multiply_every_prediction(fit, rows, options):
    frame = sales_with_zeros(lambda x: 0)[:rows].assign(w=lambda frame: 1 + frame["id"] % 3)
    frame.loc[0, "y"] = 9_999_999
    predicted = fit(frame, "log(y) ~ x", **options).predictions()["predicted"]
    # The row still pulls the fit of the logarithms, by its residual of 14 over the number of rows.
    assert predicted[1:].sum() == pytest.approx(frame["y"][1:].sum(), rel=0.02 + 30 / rows)


def test_a_heavy_tail_counts_in_the_smearing_in_full(fit):
    frame = sales_with_zeros(lambda x: 0)
    frame["y"] *= np.random.default_rng(1).lognormal(0, 2.5, 3000)
    expected = sm.OLS(np.log(frame["y"]), sm.add_constant(frame["x"])).fit()
    predicted = fit(frame, "log(y) ~ x").predictions()["predicted"]
    close(predicted, np.exp(expected.fittedvalues) * np.exp(expected.resid).mean())


def test_log1p_fits_the_zeros_and_takes_the_one_off_again(fit):
    frame = sales_with_zeros(lambda x: 0.37)
    expected = sm.OLS(np.log1p(frame["y"]), sm.add_constant(frame["x"])).fit()
    predicted = fit(frame, "log1p(y) ~ x").predictions()["predicted"]
    close(predicted, np.exp(expected.fittedvalues) * np.exp(expected.resid).mean() - 1)


@pytest.mark.parametrize("wild", [1e3, 999_999, 1e15])
def test_a_wild_input_counts_in_the_test(fit, wild):
    random = np.random.default_rng(0)
    x = random.uniform(0, 1, 2000)
    frame = pd.DataFrame({"id": np.arange(2000), "x": x, "y": 1.9 * x + random.normal(0, 0.1, 2000)})
    slope, intercept = np.polyfit(x[1:], frame["y"][1:], 1)
    frame.loc[0, "x"] = wild
    test = metrics(fit(frame, "y ~ x"), "test")
    assert test["n"] == 2000
    close(test["rmse"], abs(intercept + slope * wild - frame["y"][0]) / 2000**0.5, tolerance=1e-3)


def test_differences_between_segments_earn_no_credit(fit):
    random = np.random.default_rng(0)
    shop = np.arange(300) % 10
    frame = pd.DataFrame({"shop": shop, "x": random.random(300), "y": 100 * shop + random.normal(0, 1, 300)})
    result = fit(frame, "y ~ x", by="shop")
    within = ((frame["y"] - frame.groupby("shop")["y"].transform("mean")) ** 2).mean()
    test = metrics(result, "test")
    close(test["r2"], 1 - test["mse"] / within)
    assert test["r2"] < 0
    assert test["baseline_rmse"] < 1.2


@pytest.mark.parametrize("constant", [0.0, 0.7])
def test_a_test_window_of_one_value_has_no_r2(fit, constant):
    week = np.arange(200)
    y = np.where(week < 163, np.random.default_rng(0).uniform(100, 190, 200), constant)
    test = metrics(fit(pd.DataFrame({"week": week, "y": y}), "y ~ week", time="week", test_from=163), "test")
    assert test["n"] == 37
    assert pd.isna(test["r2"])


def test_a_gate_fails_on_a_wild_input(sqlite, cli):
    x = np.linspace(0, 1, 2000)
    frame = pd.DataFrame({"x": x, "y": 1.9 * x + np.random.default_rng(0).normal(0, 0.1, 2000)})
    frame.loc[0, "x"] = 999_999
    sqlite.put("t", frame)
    outcome = cli(
        "run", "--db", sqlite.url, "--table", "t", "--formula", "y ~ x", "--require", "rmse<1", "--json"
    )
    assert outcome.json["status"] == "rejected"
