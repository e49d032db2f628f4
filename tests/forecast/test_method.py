"""The forecaster's arithmetic, on arrays."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import nnls

from pipeline.forecast.method.blend import on_simplex
from pipeline.forecast.method.fit import fit_panel
from pipeline.forecast.method.smoothing import centred_sum, decayed_sums
from tests.forecast.series import panel

SEEDS = st.integers(0, 2**32 - 1)
FREQUENCIES = st.sampled_from(["D", "B", "3D", "7D", "14D", "MS", "ME", "QS", "YS"])


@pytest.fixture(autouse=True)
def _as_in_a_run():
    with np.errstate(all="ignore"):
        yield


@given(SEEDS, st.integers(1, 70), st.booleans())
def test_decayed_sums_are_their_definition(seed, periods, by_age):
    values, half_lives = np.random.default_rng(seed).normal(size=periods), np.array([0.5, 9])
    origins = np.arange(seed % periods, periods, 1 + seed % 3)
    expected = [
        [sum(values[s] * 0.5 ** ((t - s) / h) * (t - s) ** by_age for s in range(t + 1)) for h in half_lives]
        for t in origins
    ]
    assert decayed_sums(values, half_lives, origins, by_age=by_age) == pytest.approx(np.array(expected))


@given(SEEDS, st.integers(1, 13))
def test_a_centred_sum_is_a_convolution(seed, width):
    values = np.random.default_rng(seed).normal(size=20)
    kernel = np.ones(width) if width % 2 else np.convolve(np.ones(width), [0.5, 0.5])
    assert centred_sum(values, width) == pytest.approx(np.convolve(values, kernel, "same"))


@given(SEEDS)
def test_the_weights_are_those_of_non_negative_least_squares(seed):
    random = np.random.default_rng(seed)
    x, y = random.normal(size=(40, 8)), random.normal(size=40)
    # A very heavy row makes the weights sum to one.
    expected, _ = nnls(np.vstack([x, np.full(8, 1e5)]), np.append(y, 1e5))
    assert on_simplex((x.T @ x)[None], (x.T @ y)[None])[0] == pytest.approx(expected, abs=1e-6)


@given(SEEDS, FREQUENCIES, st.sampled_from([1, 2, 3, 8, 14, 30, 60, 110]), st.integers(1, 30))
def test_any_history_has_finite_forecasts_inside_their_intervals(seed, frequency, periods, horizon):
    random = np.random.default_rng(seed)
    sales = random.choice([0, 0, 1, 3, -2, 1e9, np.nan], (5, periods), p=random.dirichlet(np.full(7, 0.4)))
    inputs = random.choice([0, 1, np.nan], (seed % 3, 5, periods + horizon))
    holidays = {"feast": np.arange(17540, 30000, 354)} if seed % 2 else None
    ahead = fit_panel(panel(sales, frequency, horizon, inputs, holidays), with_past=True).ahead
    has_history = ~np.isnan(sales).all(1)
    assert (np.isfinite(ahead.value).all(1) == has_history).all()
    for margin in (ahead.above[has_history], ahead.below[has_history]):
        assert ((margin >= 0) & np.isfinite(margin)).all()


@given(SEEDS, FREQUENCIES, st.sampled_from([1e-9, 1e9]))
def test_forecasts_do_not_depend_on_the_unit(seed, frequency, unit):
    sales = np.random.default_rng(seed).gamma(2, 5, (3, 70))
    plain, scaled = (fit_panel(panel(sales * factor, frequency, 4)).ahead for factor in (1, unit))
    assert scaled.value / unit == pytest.approx(plain.value, rel=1e-4)
    assert scaled.above / unit == pytest.approx(plain.above, rel=1e-4)
