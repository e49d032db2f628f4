"""Designs that cost other tools their digits, against exact rational arithmetic."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

from tests.fitting.oracle import coefficients, seeded


def exact_polynomial(x, y, degree):
    """Least squares for these very doubles, by Gauss-Jordan elimination on fractions."""
    rows = np.array(
        [[*(Fraction(a) ** k for k in range(degree + 1)), Fraction(b)] for a, b in zip(x, y, strict=True)]
    )
    system = (rows.T @ rows)[:-1]
    for k in range(degree + 1):
        pivot = system[k] / system[k, k]
        system -= np.outer(system[:, k], pivot)
        system[k] = pivot
    return system[:, -1].astype(float)


def test_a_large_offset(fit):
    i = np.arange(100)
    found = coefficients(fit(pd.DataFrame({"x": 1e9 + i, "y": 2.0 * i}), "y ~ x"))
    assert found["estimate"].tolist() == [-2e9, 2]
    assert found["std_error"].tolist() == [0, 0]


def test_a_cubic_far_from_zero(fit):
    x = np.arange(200.0, 301)
    result = fit(pd.DataFrame({"x": x, "y": 7 - 3 * x + 0.5 * x**2 + 0.25 * x**3}), "y ~ poly(x, 3)")
    np.testing.assert_allclose(result.coefficients["estimate"], [7, -3, 0.5, 0.25], rtol=1e-13)


@pytest.mark.parametrize(
    ("draw", "digits"),
    [
        pytest.param(lambda random: random.uniform(1.7e9, 1.7e9 + 1e4, 400), 12, id="timestamps"),
        pytest.param(lambda random: random.lognormal(0, 3, 400), 12, id="a long tail"),
        pytest.param(lambda random: np.append(random.normal(5, 2, 399), 99_999), 10, id="an outlier"),
    ],
)
def test_powers_of_awkward_numbers(fit, draw, digits):
    random = np.random.default_rng(3)
    x, y = draw(random), random.normal(10, 1, 400)
    found = fit(pd.DataFrame({"x": x, "y": y}), "y ~ poly(x, 3)").coefficients["estimate"]
    np.testing.assert_allclose(found, exact_polynomial(x, y, 3), rtol=10.0**-digits)


@pytest.mark.parametrize(
    ("x", "y", "w"), [(1e100, 1e100, 1e25), (1e-100, 1e-100, 1e-25), (1e55, 1e-55, 1e25)]
)
def test_units_only_scale_the_results(fit, x, y, w):
    frame, options = seeded(60), {"weights": "w", "std_errors": "robust"}
    plain = fit(frame, "y ~ x", **options).coefficients
    scaled = fit(frame.assign(x=frame["x"] * x, y=frame["y"] * y, w=frame["w"] * w), "y ~ x", **options)
    for name in ("estimate", "std_error"):
        np.testing.assert_allclose(scaled.coefficients[name], plain[name] * [y, y / x], rtol=1e-12)


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "log(y) ~ poly(x, 2) + z * g + twin", "weights": "w", "std_errors": "cluster:town"},
        {"formula": "y ~ x + C(sku)", "by": "shop", "holdout": 0.3, "std_errors": "robust"},
        {"formula": "y ~ x + z", "time": "town", "by": "shop", "missing": "mean"},
        {"formula": "y ~ x + z + shop", "search": True},
    ],
    ids=["clusters", "holdout", "time", "search"],
)
def test_the_order_and_partitioning_of_rows_change_nothing(fit, partition_rows, options):
    """With 100 to a partition, the first is all NULL and the last has one row."""
    frame = seeded(1001, skus=300).rename(columns={"id": "row_id"})
    frame.loc[:99, ["x", "z", "g", "y"]] = None
    whole = fit(frame.sample(frac=1, random_state=1), **options)
    partition_rows(100)
    cut = fit(frame, **options)
    for a, b in [
        *((getattr(whole, name), getattr(cut, name)) for name in ("coefficients", "metrics", "diagnostics")),
        (whole.predictions(), cut.predictions()),
    ]:
        pd.testing.assert_frame_equal(
            a.drop(columns="run_id"), b.drop(columns="run_id"), rtol=1e-10, atol=1e-11
        )
    assert whole.summary == cut.summary | {"plain": pytest.approx(cut.summary["plain"])}
