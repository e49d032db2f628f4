"""Knots, columns and predictions of `spline()`."""

from functools import reduce
from operator import add

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.formula.quantiles import MAX_BINS, Quantiles
from pipeline.formula.spline import Stretch, knots
from tests.export.scoring import check


def hats(x, edges):
    """Another basis for the same curves: a column for each knot, which is 1 there and 0 at the others."""
    return np.column_stack([np.interp(x, edges, unit) for unit in np.eye(len(edges))])


def knots_by_sorting(x, bends):
    ascending, beyond = np.sort(x), max(1, len(x) // 200)
    return ascending[[beyond, *(np.arange(1, bends + 1) * len(x) // (bends + 1)), -1 - beyond]]


def table(rows=400):
    """The last 20 rows have no target, and reach far beyond the others' x."""
    random = np.random.default_rng(3)
    x = np.append(random.uniform(0, 10, rows), np.linspace(-50, 60, 20))
    g = random.choice(["a", "b", "c"], len(x))
    z = random.normal(5, 1, len(x))
    y = np.sin(x) * (g == "b") + np.abs(x - 4) + z + random.normal(0, 0.1, len(x))
    y[rows:] = np.nan
    return pd.DataFrame({"id": np.arange(len(x)), "x": x, "g": g, "z": z, "y": y})


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.integers(-5, 5).map(float) | st.floats(-1e9, 1e9), min_size=1, max_size=60))
def test_quantiles_of_few_values_are_exact(values):
    half = len(values) // 2
    quantiles = Quantiles.of(np.array(values[:half])) + Quantiles.of(np.array(values[half:]))
    assert [quantiles.at(rank) for rank in range(len(values))] == sorted(values)


@pytest.mark.parametrize("shift", [0, 1e9])
def test_knots_of_many_values_ignore_the_order_and_the_partitions(shift):
    random = np.random.default_rng(0)
    values = np.append(random.standard_t(2, 5 * MAX_BINS) + shift, 1e30)
    found = knots(Quantiles.of(values), 7)
    for pieces in (2, 37):
        for order in (np.sort(values), random.permutation(values)):
            assert knots(reduce(add, map(Quantiles.of, np.array_split(order, pieces))), 7) == found
    shares = np.searchsorted(np.sort(values), found) / len(values)
    np.testing.assert_allclose(shares, [0.005, *np.arange(1, 8) / 8, 0.995], atol=0.002)


def test_a_rare_value_still_makes_a_stretch():
    assert knots(Quantiles.of(np.array([0.0] * 999 + [7.0])), 4) == [0, 7]


@pytest.mark.parametrize(
    ("low", "high", "label"),
    [
        (0, 3.14159265, "0 to 3.142"),
        (-2.5, 123456.7, "-2.5 to 123500"),
        (202401, 202412, "202401 to 202412"),
        (1000.00123, 1000.00456, "1000.0012 to 1000.0046"),
    ],
)
def test_a_label_is_short_and_tells_the_ends_apart(low, high, label):
    assert Stretch(low, high, ()).label("x") == f"spline(x)[{label}]"


@pytest.mark.parametrize(
    ("terms", "columns"),
    [
        ("spline(x)", lambda s, g, z: [s(4)]),
        ("spline(x, 0) + z", lambda s, g, z: [s(0), z]),
        ("spline(x, 2) * g", lambda s, g, z: [s(2) * level[:, None] for level in g.T]),
        ("spline(x, 2) * z", lambda s, g, z: [s(2), s(2) * z]),
        ("g + spline(x, 2):g", lambda s, g, z: [s(2) * level[:, None] for level in g.T]),
        ("spline(x, 3) + g + spline(x, 1):g", lambda s, g, z: [s(3), s(1) * g[:, 1:2], s(1) * g[:, 2:]]),
    ],
)
def test_predictions_are_those_of_another_basis_in_the_fit_and_in_sql(db, cli, terms, columns):
    frame = table()
    db.put("t", frame, "id")
    check(cli, db, "m", "--table", "t", "--formula", f"y ~ {terms}")
    known = frame["y"].notna()

    def spline(bends):
        return hats(frame["x"], knots_by_sorting(frame["x"][known], bends))

    x = np.hstack(columns(spline, pd.get_dummies(frame["g"]).to_numpy(float), frame[["z"]].to_numpy()))
    expected = sm.OLS(frame["y"][known], x[known]).fit().predict(x)
    found = [value for (value,) in db.rows("SELECT predicted FROM m_predictions ORDER BY id")]
    np.testing.assert_allclose(found, expected, rtol=1e-9)
    # So no column repeats others.
    assert db.value("SELECT COUNT(*) FROM m_coefficients") == x.shape[1]


def test_each_coefficient_is_the_slope_of_its_stretch(sqlite, cli):
    x = np.repeat(np.arange(11.0), 10)
    sqlite.put("t", pd.DataFrame({"x": x, "y": 1 + 2 * x - 5 * np.maximum(x - 5, 0)}))
    ran = cli("run", "--db", sqlite.url, "--table", "t", "--name", "m", "--formula", "y ~ spline(x, 1)")
    assert ran.status == 0, ran.err
    expected = {"Intercept": 1, "spline(x)[0 to 5]": 2, "spline(x)[5 to 10]": -3}
    assert dict(sqlite.rows("SELECT term, estimate FROM m_coefficients")) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("spline(x, 51)", "a number of bends, from 0 to 50"),
        ("spline(x, 1.5)", "a number of bends"),
        ("spline(g)", "spline() takes a number"),
        ("poly(spline(x), 2)", "poly() cannot take spline()"),
        ("spline(x, 50) * spline(z, 50)", "more than 1,000 terms"),
        ("spline(x) + log(below)", "log(below) is undefined in 420"),
    ],
)
def test_what_is_refused(sqlite, cli, terms, message):
    sqlite.put("t", table().assign(below=-1.0), "id")
    ran = cli("run", "--db", sqlite.url, "--table", "t", "--formula", f"y ~ {terms}")
    assert ran.status == 2
    assert message in ran.err
