"""Coefficients, intervals, metrics and diagnostics against statsmodels, on seeded designs."""

import itertools

import numpy as np
import pandas as pd
import pytest

import pipeline
from pipeline.fitting import learn_design
from tests.fitting.oracle import Oracle, check_run, close, coefficients, seeded

# Our formula, and formulaic's where it differs.
FORMULAS = {
    "plain": ("y ~ x + z + g", None),
    "crossed": ("y ~ x * g + g * h + log(z)", None),
    "powers": ("y ~ poly(x, z, 2)", "y ~ x + z + I(x**2) + x:z + I(z**2)"),
    "log target": ("log(y) ~ x + sqrt(z) + g", None),
    "no intercept": ("y ~ x + z - 1", None),
    "levels for an intercept": ("y ~ g + x + h - 1", None),
    "collinear": ("y ~ x + z + twin + g + twin:w", None),
}
ABSORBED = {
    "plain": "y ~ x + C(sku) + g",
    "log target": "log(y) ~ C(sku) + x * z",
    "alone": "y ~ C(sku)",
    "no intercept": "y ~ C(sku) + x + g - 1",
    "nothing else": "y ~ C(sku) - 1",
    "collinear": "y ~ C(sku) + x + size + z + twin",
}
OPTIONS = [
    {"std_errors": std_errors, **weights, **by}
    for std_errors in ("classic", "robust", "cluster:town")
    for weights in ({}, {"weights": "w"})
    for by in ({}, {"by": "shop"})
]


def combinations(formulas):
    """A third of them, in which each formula meets every value of each option."""
    return [
        pytest.param(name, options, i * 100 + j, id="-".join([name, *options.values()]))
        for (i, name), (j, options) in itertools.product(enumerate(formulas), enumerate(OPTIONS))
        if (i + j + j // 4) % 3 == 0
    ]


@pytest.fixture
def absorbing(monkeypatch):
    """Twelve levels then count as a large factor."""
    monkeypatch.setattr(learn_design, "DENSE_LEVELS", 5)


@pytest.mark.parametrize(("name", "options", "seed"), combinations(FORMULAS))
def test_every_figure(fit, partition_rows, name, options, seed):
    partition_rows(100)
    check_run(fit, seeded(seed=seed), *FORMULAS[name], **options)


@pytest.mark.parametrize(("name", "options", "seed"), combinations(ABSORBED))
def test_every_figure_with_a_large_factor(fit, partition_rows, absorbing, name, options, seed):
    partition_rows(200)
    check_run(fit, seeded(450, seed), ABSORBED[name], absorbed=True, **options)


def test_a_factor_that_is_large_by_default(fit):
    check_run(fit, seeded(1500, skus=260), "y ~ x + C(sku) + g", absorbed=True)


@pytest.mark.parametrize("absorbed", [False, True])
@pytest.mark.parametrize("std_errors", ["classic", "robust"])
@pytest.mark.parametrize("formula", ["y ~ x + g + C(sku)", "y ~ x * g + C(sku)", "y ~ g + x + C(sku) - 1"])
def test_a_segment_without_the_first_level_has_its_own_reference(fit, request, formula, std_errors, absorbed):
    if absorbed:
        request.getfixturevalue("absorbing")
    frame = seeded(600).query("not (shop == 'east' and (g == 'a' or sku < 2) or shop == 'west' and g == 'b')")
    result = check_run(fit, frame, formula, absorbed=absorbed, by="shop", std_errors=std_errors)
    assert coefficients(result, "west")["note"]["g[b]"] == "zero in every fitted row"
    if "- 1" not in formula:
        assert coefficients(result, "east")["note"]["g[b]"] == "the reference level in this segment"


def test_a_term_nested_in_a_large_factor_is_the_one_dropped(fit, absorbing):
    size = coefficients(fit(seeded(), "y ~ size + x + C(sku)")).loc["size"]
    assert np.isnan(size["estimate"])
    assert size["note"] == "a linear combination of Intercept, sku"


def test_rows_without_a_weight_are_predicted_and_not_fitted(fit):
    frame = seeded()
    frame.loc[:9, "w"] = [0, np.nan] * 5
    result, oracle = fit(frame, "y ~ x + z", weights="w"), Oracle(frame[10:], "y ~ x + z", "w")
    oracle.check(result)
    found = result.predictions()[:10]
    expected = oracle.predict(frame[:10].assign(one=1)[["one", "x", "z"]], [frame["w"][10:].mean()] * 10)
    close(found[["predicted", "predicted_low", "predicted_high"]].T, expected)
    assert set(found["kind"]) == {"scored"}


def test_missing_numbers_are_filled_with_the_mean_of_the_fitted_rows(fit):
    frame = seeded()
    frame.loc[::7, "z"] = frame.loc[::11, "y"] = np.nan
    filled = frame.dropna(subset="y")
    filled = filled.fillna({"z": filled["z"].mean()})
    Oracle(filled, "y ~ x + log(z)").check(fit(frame, "y ~ x + log(z)", missing="mean"))


def test_durbin_watson_follows_time_before_the_key(fit, partition_rows):
    partition_rows(50)
    frame = seeded()
    result = fit(frame, "y ~ x + z", time="town")
    Oracle(frame.sort_values(["town", "id"]), "y ~ x + z").check(result)


def test_a_slope_that_one_cluster_alone_informs_has_no_standard_error():
    random = np.random.default_rng(0)
    product = np.arange(600) % 12
    frame = pd.DataFrame({"product": product, "kind": np.where(product == 0, "lone", "many")})
    frame = frame.assign(x=random.normal(size=600), y=random.normal(size=600))
    fit = pipeline.fit(frame, formula="y ~ x:kind + C(product)", std_errors="cluster:product")
    found = fit.coefficients.set_index("term")
    assert found.loc["x:kind[lone]", ["std_error", "p_value"]].isna().all()
    assert "one cluster" in found.loc["x:kind[lone]", "note"]
    assert found.loc["x:kind[many]", "std_error"] == pytest.approx(1 / np.sqrt(550), rel=0.5)
