"""`--floor`, against statsmodels' predictions with the floor put on by hand."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.model.prediction import Prediction
from tests.evaluate.test_validation import judged, refitted
from tests.fitting.oracle import Oracle, assert_metrics, close, figures, held_out, matrices, metrics, seeded

FLOOR = 48.0
ENDS = ["predicted", "predicted_low", "predicted_high"]


@pytest.mark.parametrize("formula", ["y ~ x + g", "log(y) ~ x + g"])
def test_predictions_and_train_metrics_are_floored(fit, formula):
    frame = seeded()
    result = fit(frame, formula, floor=FLOOR)
    oracle = Oracle(frame, formula)
    expected = np.maximum(oracle.predict(oracle.design, oracle.weight), FLOOR)
    assert (expected[0] == FLOOR).sum() > 20
    found = result.predictions()[ENDS].T
    close(found, expected)
    assert found.min(axis=None) >= FLOOR
    assert_metrics(metrics(result, "train"), figures(frame["y"], *expected, frame["y"].mean()))
    oracle.check_coefficients(result.coefficients.set_index("term"))


def test_leave_one_out_metrics_are_floored(fit):
    frame = seeded(80)
    rows = refitted(frame, "y ~ x + g", None)
    rows[["value", "low", "high"]] = rows[["value", "low", "high"]].clip(lower=FLOOR)
    assert_metrics(metrics(fit(frame, "y ~ x + g", floor=FLOOR), "test"), judged(rows))


def test_holdout_metrics_are_floored(fit):
    frame = seeded()
    tested = held_out(frame["id"], 0.25)
    oracle = Oracle(frame[~tested], "y ~ x + g")
    expected = oracle.predict(matrices(frame, "y ~ x + g")[1][tested], np.ones(tested.sum()))
    assert_metrics(
        metrics(fit(frame, "y ~ x + g", floor=FLOOR, holdout=0.25), "test"),
        figures(frame["y"][tested], *np.maximum(expected, FLOOR), oracle.actual.mean()),
    )


@given(st.floats(-1e9, 1e9), st.floats(0, 1e9), st.floats(0, 1e9), st.floats(-1e6, 1e6))
def test_rounding_never_narrows_an_interval_or_takes_it_under_the_floor(value, above, below, floor):
    exact = Prediction(value=np.array([value]), above=np.array([above]), below=np.array([below]))
    rounded = exact.rounded_outwards(4)
    for before, after in ((above, rounded.above[0]), (below, rounded.below[0])):
        assert before * (1 - 1e-15) <= after <= before * 1.001 + 1e-21
        assert before < 1e-18 or after == float(f"{after:.4g}")
    floored = rounded.at_least(floor)
    assert floored.value[0] - floored.below[0] >= floor
