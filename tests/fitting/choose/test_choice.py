"""Whole runs that choose their model."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import pipeline
from pipeline.evaluate import plain as plain_model
from pipeline.fitting.choose import drawing
from tests.fitting.choose.tables import additive, bent, inputs, noise, predicted, rmse, terms
from tests.fitting.oracle import held_out, metrics

PLAIN = "y ~ a + b + c + k + g"


def test_it_finds_what_made_the_data(fit):
    result = fit(bent(2000))
    (curve,) = terms(result) - {"C(k)", "a * g"}
    assert curve.startswith("spline(b, ")
    assert len(terms(result)) == 3
    assert result.summary["left_out"]["c"] == "does not help"
    assert metrics(result, "test")["rmse"] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("keyed", [True, False])
def test_the_choice_becomes_the_definition(fit, sqlite, keyed):
    frame = bent(600) if keyed else bent(600).drop(columns="id")
    result = fit(frame)
    assert pipeline.run(result.model, db=sqlite.url).status == "unchanged"
    refitted = pipeline.run(result.model, db=sqlite.url, force=True)
    spelled = fit(frame, result.summary["formula"], holdout=0.2, unseen="nearest")
    for other in (refitted, spelled):
        assert other.summary["formula"] == result.summary["formula"] != PLAIN
        assert metrics(other, "test")["rmse"] == pytest.approx(metrics(result, "test")["rmse"], rel=1e-12)


def test_a_model_keeps_its_formula_until_it_is_searched_again(fit, sqlite):
    frame = inputs(600)
    first = fit(frame.assign(y=additive(frame) + noise(600)))
    sqlite.execute(f"UPDATE {first.model} SET y = y + 3 * a * b")
    assert pipeline.run(first.model, db=sqlite.url).summary["formula"] == first.summary["formula"] == PLAIN
    assert "a * b" in terms(pipeline.run(first.model, db=sqlite.url, search=True))


def test_the_plain_model_is_tested_on_the_same_rows(fit):
    frame = bent(1000).assign(w=lambda rows: 1 + rows["id"] % 3)
    result = fit(frame, weights="w")
    tested = held_out(frame["id"], 0.2)
    train, test = frame[~tested], frame[tested]
    errors = smf.wls(PLAIN, train, weights=train["w"]).fit().predict(test) - test["y"]
    expected = np.average(errors**2, weights=test["w"]) ** 0.5
    assert result.summary["plain"] == {"formula": PLAIN, "test_rmse": pytest.approx(expected)}
    assert metrics(result, "test")["n"] == tested.sum()


@pytest.mark.parametrize(
    "options", [{}, {"search": True}, {"holdout": 0.4}, {"time": "t", "test_from": "800"}]
)
def test_the_tested_rows_have_no_say_in_the_terms(fit, options):
    frame = inputs(1000).assign(t=np.arange(1000))
    tested = frame["t"] >= 800 if "time" in options else held_out(frame["id"], options.get("holdout", 0.2))
    frame["y"] = additive(frame) + noise(1000) + 2 * tested * frame["a"] * frame["b"]
    assert fit(frame if "time" in options else frame.drop(columns="t"), **options).summary["formula"] == PLAIN


def test_a_large_tables_plain_model_is_fitted_on_a_sample(fit, monkeypatch):
    monkeypatch.setattr(plain_model, "ENOUGH_ROWS", 250)
    frame = bent(1000)
    test, sampled = frame[held_out(frame["id"], 0.2)], frame[~held_out(frame["id"], 0.75)]
    expected = rmse(smf.ols(PLAIN, sampled).fit().predict(test) - test["y"])
    assert fit(frame).summary["plain"]["test_rmse"] == pytest.approx(expected)


def test_a_small_table_gets_the_plain_model_unless_it_is_searched(fit):
    frame = inputs(99).assign(y=lambda rows: rows["a"] * rows["b"] + noise(99))
    assert fit(frame).summary["formula"] == PLAIN
    assert "a * b" in terms(fit(frame, search=True))


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("y ~ c + a + b", "y ~ c + a + b + a * b"),
        ("y ~ spline(c, 2) + a + b", "y ~ spline(c, 2) + a + b + a * b"),
        ("y ~ a + b - 1", "y ~ a + b - 1 + a * b"),
    ],
)
def test_a_search_keeps_what_is_given(fit, given, expected):
    frame = inputs(500).assign(y=lambda rows: rows["a"] * rows["b"] + noise(500))
    assert fit(frame, given, search=True).summary["formula"] == expected


def test_a_search_says_when_it_adds_nothing(fit):
    result = fit(inputs(300).assign(y=noise(300)), "y ~ a + g", search=True)
    assert (result.summary["formula"], result.summary["plain"]) == ("y ~ a + g", None)
    assert "The search added nothing." in result.summary["remarks"]


@pytest.mark.parametrize(("zeros", "target"), [(False, "log(y)"), (True, "log1p(y)")])
def test_effects_that_multiply_get_a_logarithm(fit, zeros, target):
    frame = inputs(1500)
    exponent = additive(frame.assign(c=0)) / 4 + noise(1500) / 10
    frame["y"] = np.expm1(exponent - exponent.min()) if zeros else np.exp(exponent)
    assert fit(frame).summary["formula"].startswith(f"{target} ~ ")


def priced(rows):
    frame = inputs(rows)[["id", "b", "g"]].assign(b=lambda rows: 10 + 9 * rows["b"])
    return frame.assign(y=frame["b"] ** -1.5 * np.exp(8 + (frame["g"] == "p") + noise(rows) / 20))


def test_a_constant_elasticity_gets_logarithms_on_both_sides(fit):
    assert fit(priced(1500)).summary["formula"] == "log(y) ~ log(b) + g"


def test_one_wild_input_does_not_cost_the_rest_of_the_choice(fit):
    frame = priced(1500).assign(a=noise(1500, 1))
    frame["y"] = np.exp(frame["a"] / 2) / frame["y"]
    clean = predicted(fit(frame))
    frame.loc[7, "b"] = 999_999
    result = fit(frame)
    assert result.summary["formula"].startswith("log(y) ~ spline(b, ")
    assert rmse((predicted(result) / clean - 1).drop(7)) < 0.03


def test_copies_of_a_row_count_once(fit):
    frame = inputs(150).assign(y=lambda rows: additive(rows) + 2 * noise(150))
    assert fit(pd.concat([frame] * 10).assign(id=np.arange(1500))).summary["formula"] == PLAIN


@pytest.mark.parametrize(("name", "has_curve"), [("store", False), ("floors", True)])
def test_a_number_named_like_a_code_gets_no_curve(fit, name, has_curve):
    frame = inputs(2000).assign(**{name: lambda rows: rows["id"] % 20})
    frame["y"] = 5 * np.sin(frame[name] / 5) * (2 + frame["a"]) + noise(2000)
    formula = fit(frame).summary["formula"]
    assert (f"spline({name}" in formula) == has_curve
    assert has_curve or "a * C(store)" in formula


def test_an_exact_plain_model_loses_its_idle_inputs(fit):
    assert fit(inputs(300).assign(y=lambda rows: 21 * rows["b"])).summary["formula"] == "y ~ b"


def test_an_exact_function_is_named(fit):
    frame = inputs(500)
    result = fit(frame.assign(y=frame["k"] * frame["g"].map({"p": 5.25, "q": 300, "r": 11, "s": 1050})))
    assert result.summary["formula"] == "y ~ k * g"
    assert "y is an exact function of k, g" in str(result.summary["findings"])


def test_a_date_gives_its_weekday(mysql):
    days = pd.Series(pd.date_range("2024-01-01", periods=600))
    frame = inputs(600).assign(
        day=days.dt.date, y=lambda rows: rows["a"] + 5 * (days.dt.weekday > 4) + noise(600)
    )
    mysql.put("days", frame, "id")
    assert pipeline.run("days", db=mysql.url).summary["formula"] == "y ~ a + weekday(day)"

    mysql.put("keyless", frame[["day", "a", "y"]])
    first = pipeline.run("keyless", db=mysql.url)
    again = pipeline.run("keyless", db=mysql.url, force=True)
    assert first.summary["formula"] == "y ~ a + weekday(day)"
    assert again.metrics["rmse"].tolist() == pytest.approx(first.metrics["rmse"].tolist(), rel=1e-12)


def test_each_segment_gets_the_curve_that_the_pooled_rows_hide(fit):
    frame = inputs(1200)
    frame["y"] = np.where(frame["g"] < "r", 1, -1) * (frame["b"] - 5) ** 2 + noise(1200)
    assert "poly(b, 2)" in terms(fit(frame, by="g"))


def test_a_segment_of_a_few_rows_rules_out_the_logarithm(fit):
    frame = inputs(900).assign(h=["small"] * 9 + ["large"] * 891)
    frame["y"] = np.exp(additive(frame.assign(c=0)) / 4 + noise(900) / 10)
    assert fit(frame[9:], by="h").summary["formula"].startswith("log(y) ~ ")
    assert fit(frame, by="h").summary["formula"].startswith("y ~ ")


def test_a_level_of_a_few_rows_does_not_hide_an_interaction(fit):
    frame = bent(900)
    frame.loc[[1, 2, 3, 4], "g"] = "rare"
    assert "a * g" in terms(fit(frame))


def test_terms_are_found_beside_a_large_category(fit):
    frame = inputs(3000).assign(sku=np.arange(3000) % 300)
    frame["y"] = 50 * noise(300, 1)[frame["sku"]] + frame["a"] * frame["b"] / 3 + noise(3000)
    assert terms(fit(frame, "y ~ a + b + C(sku)", search=True)) == {"a", "b", "C(sku)", "a * b"}


@pytest.mark.parametrize("sample_rows", [8000, 400], ids=["sampled", "not sampled"])
def test_one_wild_input_leaves_the_model_unharmed(fit, monkeypatch, sample_rows):
    monkeypatch.setattr(drawing, "SAMPLE_ROWS", sample_rows)
    monkeypatch.setattr(drawing, "MIN_SAMPLE_ROWS", sample_rows)
    frame = inputs(2000)[["id", "b"]].assign(y=lambda rows: 1.9 * rows["b"] + noise(2000))
    truth = 1.9 * frame["b"]
    frame.loc[7, "b"] = 999_999
    result = fit(frame)
    assert rmse((predicted(result) - truth).drop(7)) < 0.1
    assert "b has extreme values" in " ".join(result.summary["remarks"])


@pytest.mark.parametrize("options", [{}, {"missing": "mean"}, {"by": "h"}, {"time": "t"}])
def test_it_predicts_every_later_row_that_the_plain_model_would(fit, sqlite, options):
    frame = bent(1500).assign(h=np.where(np.arange(1500) % 2, "u", "v"), t=np.arange(1500))
    frame["y"] += 3 * np.log(frame["c"]) + 6 * (frame["g"] == "p") * (frame["k"] == 2)
    frame = frame[(frame["g"] != "s") | (frame["k"] != 3)]
    frame.loc[:20, "b"] = np.nan
    odd = [{"k": 9}, {"k": 3, "g": "s"}, {"c": 0.0}, {"c": -4.0}, {"b": 1e3}, {"k": None}, {"g": "new"}]
    later = pd.DataFrame([{**frame.iloc[50], **changes, "id": 2000 + i} for i, changes in enumerate(odd)])
    known = []
    for result in (fit(frame, "y ~ .", **options), fit(frame, **options)):
        sqlite.put(f"later_{result.model}", later.assign(y=np.nan, t=later["id"]))
        sqlite.execute(f"INSERT INTO {result.model} SELECT * FROM later_{result.model}")
        pipeline.predict(result.model, db=sqlite.url)
        found = f"SELECT id FROM {result.model}_predictions WHERE id >= 2000 AND predicted IS NOT NULL"
        known.append(set(sqlite.rows(found)))
    assert {"C(k)", "log(c)"} <= set(result.summary["formula"].replace(":", " ").split())
    assert known[1] >= known[0] >= {(2000,), (2001,), (2002,), (2003,), (2004,)}


@pytest.mark.parametrize("keyed", [True, False])
def test_the_order_and_partitioning_of_rows_change_nothing(fit, partition_rows, monkeypatch, keyed):
    monkeypatch.setattr(drawing, "SAMPLE_ROWS", 500)
    monkeypatch.setattr(drawing, "MIN_SAMPLE_ROWS", 500)
    frame = bent(1200).rename(columns={"id": "row_id"})
    frame.loc[:5, "a"] = 40.0
    frame = frame if keyed else pd.concat([frame, frame[:300]]).drop(columns="row_id")
    whole = fit(frame.sample(frac=1, random_state=1))
    partition_rows(170)
    cut = fit(frame)
    assert (cut.summary["formula"], cut.summary["remarks"]) == (
        whole.summary["formula"],
        whole.summary["remarks"],
    )
    assert cut.summary["formula"] != PLAIN


@pytest.mark.parametrize(
    "changes",
    [
        {"y": 3.0},
        {"y": 0.0},
        {"a": 1.0, "k": 2},
        {"a": lambda rows: rows["b"] * 1e90},
        {"c": lambda rows: rows["y"]},
    ],
    ids=["constant target", "zero target", "constant inputs", "huge twin", "copy of the target"],
)
def test_degenerate_tables_are_no_worse_than_under_the_plain_model(fit, changes):
    frame = bent(400).assign(**changes)
    chosen, plain = (rmse(predicted(fit(frame, formula)) - frame["y"]) for formula in (None, "y ~ ."))
    assert chosen <= plain * 1.02 + 1e-9
