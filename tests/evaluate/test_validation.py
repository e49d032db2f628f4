"""Test metrics against models that were really fitted without the tested rows."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from pipeline.fitting import learn_design
from tests.fitting.oracle import Oracle, assert_metrics, close, figures, held_out, matrices, metrics, seeded


def refitted(frame, formula, weights):
    """Each row's prediction, interval and baseline from all the other rows."""
    response, design = (part.to_numpy() for part in matrices(frame, formula))
    weight, actual = frame[weights].to_numpy() if weights else np.ones(len(frame)), frame["y"].to_numpy()
    rows = []
    for alone in np.eye(len(frame), dtype=bool):
        model = sm.WLS(response[~alone], design[~alone], weight[~alone]).fit()
        found = model.get_prediction(design[alone], weights=weight[alone])
        baseline = np.average(actual[~alone], weights=weight[~alone])
        rows.append([*found.predicted_mean, *found.conf_int(obs=True)[0], baseline])
    return frame.assign(**dict(zip(["value", "low", "high", "baseline"], np.transpose(rows), strict=True)))


def judged(rows, weights=None):
    return figures(
        *(rows[name] for name in ("y", "value", "low", "high", "baseline")), weights and rows[weights]
    )


@pytest.mark.parametrize(
    ("formula", "weights", "by"),
    [
        ("y ~ x * g + z + twin", None, None),
        ("y ~ x + z - 1", "w", None),
        ("y ~ x + C(sku)", "w", None),
        ("y ~ x + C(sku)", None, "shop"),
        ("y ~ x + z", "w", "shop"),
    ],
)
def test_leave_one_out_equals_refitting(fit, monkeypatch, formula, weights, by):
    monkeypatch.setattr(learn_design, "DENSE_LEVELS", 3)
    frame = seeded(120, skus=4)
    result = fit(frame, formula, weights=weights, by=by)
    groups = frame.groupby(by) if by else [("", frame)]
    segments = {name: refitted(rows, formula, weights) for name, rows in groups}
    for name, rows in (segments | {"": pd.concat(segments.values())}).items():
        expected = judged(rows, weights)
        if by and not name:
            within = [
                sm.WLS(part["y"], np.ones(len(part)), part[weights] if weights else 1.0).fit().ssr
                for part in segments.values()
            ]
            expected["r2"] = 1 - expected["mse"] * (rows[weights].sum() if weights else len(rows)) / sum(
                within
            )
        assert_metrics(metrics(result, "test", name), expected)


def test_leave_one_out_of_a_log_target_smears_with_the_other_rows_residuals(fit):
    frame = seeded(80)
    rows = refitted(frame, "log(y) ~ x + z", None)
    ratios = np.exp(Oracle(frame, "log(y) ~ x + z").classic.resid)
    rows[["value", "low", "high"]] = np.exp(rows[["value", "low", "high"]])
    rows["value"] *= (ratios.sum() - ratios) / 79
    assert_metrics(metrics(fit(frame, "log(y) ~ x + z"), "test"), judged(rows))


def test_a_row_with_a_term_to_itself_is_predicted_but_not_tested(fit):
    frame = seeded(40)
    frame.loc[0, "g"] = "rare"
    result = fit(frame, "y ~ x + g")
    rows = refitted(frame[1:], "y ~ x + g", None).assign(baseline=(frame["y"].sum() - frame["y"]) / 39)
    assert_metrics(metrics(result, "test"), judged(rows))
    close(result.predictions()["predicted"][0], frame["y"][0])
    assert "(leverage 1): 1." in result.summary["remarks"][0]


def split_figures(frame, tested, formula, weights=None):
    oracle, rows = Oracle(frame[~tested], formula, weights), frame[tested]
    found = oracle.predict(
        matrices(frame, formula)[1][tested], rows[weights] if weights else np.ones(len(rows))
    )
    baseline = np.average(oracle.actual, weights=oracle.weight)
    return figures(rows["y"], *found, baseline, weights and rows[weights])


@pytest.mark.parametrize(("formula", "weights"), [("y ~ x + g", None), ("log(y) ~ x * z", "w")])
def test_a_holdout_is_chosen_by_the_key_and_the_model_refitted(fit, formula, weights):
    frame = seeded()
    result = fit(frame, formula, holdout=0.25, weights=weights)
    tested = held_out(frame["id"], 0.25)
    assert_metrics(metrics(result, "test"), split_figures(frame, tested, formula, weights))
    Oracle(frame, formula, weights).check(result)


@pytest.mark.parametrize(("test_from", "start"), [(None, 12), (7, 7)])
def test_time_tests_on_the_latest_periods(fit, test_from, start):
    frame = seeded()
    result = fit(frame, "y ~ x + g", time="town", test_from=test_from)
    assert_metrics(metrics(result, "test"), split_figures(frame, frame["town"] >= start, "y ~ x + g"))


@pytest.mark.parametrize(
    ("options", "remark"),
    [
        ({"holdout": 1e-9}, "no row with a target falls in"),
        ({"holdout": 0.9999, "search": True}, "too few rows remain beside a holdout of 99.99%"),
    ],
)
def test_an_empty_side_of_the_split_is_explained(fit, options, remark):
    result = fit(seeded(30), "y ~ x", **options)
    assert metrics(result, "test")["n"] == 0
    assert remark in result.summary["remarks"][-1]


def test_a_partition_without_test_rows_changes_nothing(fit, partition_rows):
    frame = seeded().assign(day=pd.date_range("2024-01-01", periods=240).date)
    whole = fit(frame, "y ~ x + weekday(day)", time="day")
    partition_rows(50)
    assert_metrics(
        metrics(fit(frame, "y ~ x + weekday(day)", time="day"), "test"),
        metrics(whole, "test")[["n", "rmse", "bias", "coverage"]].to_dict(),
    )
