import itertools
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pipeline
from pipeline.explanation import parts, shapley
from tests.explanation.tables import brands, weekly_plan


def brute_force(value, inputs):
    """Shapley's formula, from the value of every coalition."""
    count = len(inputs)
    values = {
        frozenset(coalition): value(coalition)
        for size in range(count + 1)
        for coalition in itertools.combinations(inputs, size)
    }
    return {
        name: sum(
            (values[coalition | {name}] - values[coalition]) / (count * math.comb(count - 1, len(coalition)))
            for coalition in values
            if name not in coalition
        )
        for name in inputs
    }


def random_table(seed, rows=90):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.uniform(1, 3, (rows, 3)), columns=["a", "b", "c"])
    frame["g"] = random.choice(["x", "y", "z"], rows)
    signal = np.sin(3 * frame["a"]) + frame["b"] * frame["c"] / 4 + (frame["g"] == "x") * frame["a"] / 2
    return frame.assign(y=np.exp(signal + random.normal(0, 0.1, rows)))


def check_against_brute_force(result, frame, inputs, row):
    def value(coalition):
        return result.predict(frame.assign(**{name: frame[name][row] for name in coalition}))[
            "predicted"
        ].mean()

    found = result.explain(frame.loc[[row]]).loc[row]
    assert found[inputs].to_dict() == pytest.approx(brute_force(value, inputs), abs=1e-9)
    assert found["base"] == pytest.approx(value(()), abs=1e-9)
    assert found["base"] + found[inputs].sum() == pytest.approx(found["predicted"], abs=1e-9)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ spline(a, 3) * g + b * c", {}),
        ("log(y) ~ spline(a) + a:g + b * c * g", {}),
        ("log1p(y) ~ poly(a, 2) * b + log(c) + g", {}),
        ("y ~ spline(a, 2) * b + c * g", {"floor": 4}),
        ("log(y) ~ spline(a, 2) + b * g + c", {"floor": 3, "ridge": 0.1}),
    ],
)
def test_parts_are_the_shapley_values(formula, options):
    frame = random_table(len(formula))
    result = pipeline.fit(frame, formula=formula, **options)
    lowest = result.predict(frame)["predicted"].idxmin()
    for row in (lowest, 7):
        check_against_brute_force(result, frame, ["a", "b", "c", "g"], row)


@pytest.mark.parametrize("target", ["y", "log(y)"])
def test_the_way_for_many_inputs_gives_the_same_values(target, monkeypatch):
    monkeypatch.setattr(parts, "MAX_ENUMERATED", 3)
    frame = random_table(1)
    result = pipeline.fit(frame, formula=f"{target} ~ spline(a, 2) * g + a * b * c")
    check_against_brute_force(result, frame, ["a", "b", "c", "g"], 3)


@given(st.lists(st.frozensets(st.sampled_from("abcdefg"), min_size=1, max_size=3), min_size=1, max_size=9))
def test_any_pattern_of_interactions_under_a_log_target(input_sets):
    random = np.random.default_rng(0)
    dividends = {coalition: random.normal(0, 0.5, 1) for coalition in shapley.coalitions(input_sets)}
    inputs = sorted(frozenset().union(*input_sets))

    def value(coalition):
        return math.exp(sum(dividend[0] for some, dividend in dividends.items() if some <= set(coalition)))

    expected = list(brute_force(value, inputs).values())
    assert shapley.of_product(dividends, inputs)[:, 0] == pytest.approx(expected, abs=1e-10)


def wide_table(inputs=30, rows=700):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(rows, inputs)), columns=[f"x{i}" for i in range(inputs)])
    return frame.assign(y=np.exp(frame.sum(axis=1) / 8 + random.normal(0, 0.1, rows))), list(frame)


def test_thirty_inputs_in_a_chain_of_interactions_add_up():
    frame, names = wide_table()
    chain = " + ".join(f"{a} * {b}" for a, b in itertools.pairwise(names))
    found = pipeline.fit(frame, formula=f"log(y) ~ {chain}").explain(frame.head(3))
    assert list(found) == ["base", *names, "predicted"]
    np.testing.assert_allclose(found.drop(columns="predicted").sum(axis=1), found["predicted"], rtol=1e-11)


def test_with_many_inputs_the_floor_is_a_part_of_its_own():
    frame, _ = wide_table()
    result = pipeline.fit(frame, formula="y ~ .", floor=0.5)
    unfloored = pipeline.fit(frame, formula="y ~ .").predict(frame.head(40))["predicted"]
    found = result.explain(frame.head(40))
    assert (unfloored < 0.5).any()
    np.testing.assert_allclose(found["(floor)"], np.maximum(0.5 - unfloored, 0), atol=1e-10)
    np.testing.assert_allclose(found.drop(columns="predicted").sum(axis=1), found["predicted"], atol=1e-10)


def test_a_log_model_in_which_everything_interacts_is_refused():
    frame, names = wide_table(inputs=16)
    pairs = " + ".join(f"{a} * {b}" for a, b in itertools.combinations(names, 2))
    with pytest.raises(pipeline.InputError, match="too many of this model's inputs interact"):
        pipeline.fit(frame, formula=f"log(y) ~ {pairs}").explain(frame.head(1))


def test_a_segment_is_its_own_background():
    frame = brands(200)
    result = pipeline.fit(frame, formula="units ~ price", by="brand")
    found = result.explain(where="id < 2")
    means = frame.groupby("brand")["units"].mean()
    assert found["base"].to_list() == pytest.approx([means["plain"], means["posh"]])


def test_the_base_of_a_large_table_is_near_its_mean():
    frame = brands(20_000)
    found = pipeline.fit(frame, formula="units ~ price * brand").explain(where="id = 5")
    assert found["base"][5] == pytest.approx(frame["units"].mean(), rel=0.04)


def test_rows_of_another_type_than_the_fitted_ones():
    frame = brands(100).assign(price=lambda rows: (10 * rows["price"]).astype(int))
    result = pipeline.fit(frame, formula="units ~ price")
    found = result.explain(pd.DataFrame({"price": [20.5]}))
    slope = np.polyfit(frame["price"], frame["units"], 1)[0]
    assert found["price"][0] == pytest.approx(slope * (20.5 - frame["price"].mean()))


def test_a_forecast_is_split_by_its_planned_inputs():
    frame = weekly_plan()
    result = pipeline.fit(frame, target="sales", time="day", by="store", horizon=4, features="price")
    found = result.explain(where="store = 'b'")
    published = result.predictions().query("kind == 'forecast' and store == 'b'")
    np.testing.assert_allclose(found["predicted"], published["predicted"])
    np.testing.assert_allclose(found["base"] + found["price"], found["predicted"])
    assert np.corrcoef(found["price"], frame["price"].tail(4))[0, 1] < -0.9


def test_the_command(db, cli):
    frame = brands(1200)
    frame.loc[4, "price"] = None
    db.put("sales", frame, "id")
    cli("run", "--db", db.url, "--table", "sales", "--formula", "log(units) ~ log(price) * brand")
    answer = cli("explain", "sales", "--db", db.url, "--where", "id IN (3, 4)", "--json").json
    row, missing = answer["rows"]
    assert (row["key"], set(row["parts"])) == ({"id": 3}, {"price", "brand"})
    assert row["base"] + sum(row["parts"].values()) == pytest.approx(row["predicted"])
    assert row["predicted"] == pytest.approx(db.value("SELECT predicted FROM sales_predictions WHERE id = 3"))
    assert (missing["predicted"], missing["note"]) == (None, "price is missing")
    assert answer["background"] == "a background of 200 rows of sales"
    assert "predicted units" in cli("explain", "sales", "--db", db.url, "--where", "id IN (3, 4)").out
    assert "Elasticity by brand" in cli("explain", "sales", "--db", db.url).out
    for where, words in (
        ("id >= 0", "up to 1,000 rows"),
        ("id < 0", "no rows that match"),
        ("idd = 1", "--where"),
    ):
        refused = cli("explain", "sales", "--db", db.url, "--where", where)
        assert (refused.status, words in refused.err) == (2, True)


def test_an_input_that_a_category_decides_changes_only_with_it():
    frame = brands(200).assign(product=np.arange(200) % 10)
    formula = "log(units) ~ log(price):brand + C(product)"
    in_units, in_cents = (
        pipeline.fit(frame.assign(price=scale * frame["price"]), formula=formula) for scale in (1, 100)
    )
    found = in_units.explain(where="id < 3")
    pd.testing.assert_frame_equal(found, in_cents.explain(where="id < 3"))
    assert (found["brand"] == 0).all()
    with pytest.raises(pipeline.InputError, match="product decides brand"):
        in_units.whatif("brand=posh")
