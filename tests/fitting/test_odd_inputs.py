"""Each gives a right result, with a word of explanation, or a message that says what is wrong."""

import numpy as np
import pandas as pd
import pytest

import pipeline
from tests.fitting.oracle import Oracle, close, coefficients, diagnostics, metrics, seeded

ROWS = seeded(60)


@pytest.mark.parametrize(
    ("frame", "formula", "options", "message"),
    [
        (ROWS[:1], "y ~ x", {}, r"fewer usable rows \(1\) than the model has terms \(2\)"),
        (ROWS[:5], "y ~ poly(x, z, 2)", {}, r"rows \(5\) than the model has terms \(6\)"),
        (seeded(300), "y ~ x + C(id)", {}, r"rows \(300\) than the model has terms \(301\)"),
        (ROWS.assign(x=np.nan), "y ~ x + z", {"missing": "mean"}, "x is missing in 60"),
        (ROWS.assign(y=np.nan), "y ~ x", {"search": True}, "y is missing in 60"),
        (ROWS.assign(y=-1.0), "log(y) ~ x", {}, r"log\(y\) is undefined in 60"),
        (ROWS.assign(w=-ROWS["w"]), "y ~ x", {"weights": "w"}, "cannot be negative"),
        (ROWS.assign(w=1e300), "y ~ x", {"weights": "w"}, "largest weight is about 1e300"),
        (ROWS.assign(x=ROWS["x"] * 1e200), "y ~ x", {}, "largest value of x is about 1e201"),
        (ROWS.assign(x=ROWS["x"] * 1e100, y=ROWS["y"] * 1e-100), "y ~ x", {}, "y over x is about 1e-199"),
        (seeded(1100), "y ~ x * C(id)", {}, "2,200 columns"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(fit, frame, formula, options, message):
    with pytest.raises(pipeline.InputError, match=message):
        fit(frame, formula, **options)


@pytest.mark.parametrize(
    ("frame", "formula", "options", "warning"),
    [
        (ROWS.assign(y=0.1), "y ~ g - 1", {"weights": "w"}, "y is the same in every fitted row"),
        (ROWS[:2], "y ~ x", {}, "as many terms as rows"),
        (ROWS.assign(g="a"), "y ~ x * g", {}, "only one level in the fitted rows, g can"),
        (ROWS, "y ~ x", {"std_errors": "cluster:g"}, "too few clusters (3)"),
        (ROWS, "y ~ h", {}, "no better than the mean"),
        (ROWS.assign(net=ROWS["y"] * 0.9), "y ~ x + net + g", {}, "y is an exact function of net: "),
        (
            ROWS.assign(y=ROWS["x"] * (ROWS["sku"] - 5)),
            "y ~ x + z",
            {"by": "sku"},
            "y is an exact function of x, sku: ",
        ),
        (ROWS.assign(y=ROWS["x"].clip(3) - 3), "y ~ x", {}, "are negative, though y never is"),
        (ROWS, "y ~ x + sku", {}, "write C(sku)"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_warnings(fit, frame, formula, options, warning):
    [found] = fit(frame, formula, **options).summary["warnings"]
    assert warning in found


def test_a_sound_model_has_no_warning(fit):
    assert fit(ROWS, "y ~ x * shop + z + C(sku)").summary["warnings"] == []


def test_an_exact_fit_has_no_tests(fit):
    result = fit(ROWS, "twin ~ x + z")
    assert result.coefficients["std_error"].tolist() == [0, 0, 0]
    assert result.coefficients["p_value"].isna().all()
    assert diagnostics(result)["statistic"][["f_test", "durbin_watson", "jarque_bera"]].isna().all()
    assert metrics(result, "test")["coverage"] == 1


@pytest.mark.parametrize(
    ("extra", "note"),
    [
        ({"more": ROWS["z"] + 2}, "a linear combination of Intercept, z"),
        ({"more": 1.0 * (ROWS["h"] == "p")}, "a linear combination of Intercept, flag"),
        ({"more": 0.3}, "a linear combination of Intercept"),
        ({"more": 0.0}, "zero in every fitted row"),
    ],
)
def test_a_collinear_term_has_a_note_and_changes_nothing(fit, extra, note):
    frame = ROWS.assign(flag=1.0 * (ROWS["h"] == "q"), **extra)
    result = fit(frame, "y ~ x + z + flag + more")
    Oracle(frame, "y ~ x + z + flag").check(result)
    assert coefficients(result)["note"]["more"] == note


def test_rows_that_the_fit_says_nothing_about_get_a_note_and_no_value(fit):
    changes = [{"g": "new"}, {"x": np.nan}, {"w": -1.0}, {"twin": 99.0}, {"g": " B "}]
    asked = pd.concat(ROWS[:1].assign(id=100 + i, y=np.nan, **c) for i, c in enumerate(changes))
    found = fit(pd.concat([ROWS, asked]), "y ~ x + z + twin + g + log(w)").predictions()[60:]
    assert found["note"].tolist()[:4] == [
        "g has a level that was not fitted",
        "x is missing",
        "log(w) is undefined",
        "the fitted rows do not determine this combination of values",
    ]
    x, z, w = ROWS.loc[0, ["x", "z", "w"]]
    expected = Oracle(ROWS, "y ~ x + z + g + log(w)").predict([[1, x, z, 1, 0, np.log(w)]], [1])[0, 0]
    close(found["predicted"], [np.nan] * 4 + [expected])


def test_a_segment_too_small_to_fit_gets_the_pooled_model(fit):
    frame = ROWS.copy()
    frame.loc[0, "shop"] = "kiosk"
    frame.loc[1:3, ["shop", "y"]] = "planned", np.nan
    result, pooled = fit(frame, "y ~ x + z", by="shop"), Oracle(frame.dropna(), "y ~ x + z")
    found = result.predictions()[:4]
    expected = pooled.predict(frame[:4].assign(one=1)[["one", "x", "z"]], np.ones(4))
    close(found[["predicted", "predicted_low", "predicted_high"]].T, expected)
    assert set(found["note"]) == {"pooled model: the segment has too few rows"}
    assert set(result.coefficients["segment"]) == {"", "east", "north", "west"}
    Oracle(frame.query("shop == 'east'"), "y ~ x + z").check(result, "east")


def test_a_prediction_or_interval_beyond_float64_is_null(db):
    frame = ROWS.copy()
    frame.loc[:2, ["x", "y"]] = [[1e300, np.nan], [1e4, np.nan], [2e4, np.nan]]
    db.put("t", frame, "id")
    for formula, predicted in (("y ~ x", [True] * 3), ("log(y) ~ x", [False, True, False])):
        found = pipeline.run("t", db=db.url, name="t", formula=formula).predictions()[:3]
        assert found["predicted"].notna().tolist() == predicted
        assert not np.isinf(found[["predicted", "predicted_low", "predicted_high"]].astype(float)).any(
            axis=None
        )
