import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import pipeline
from pipeline.explanation.drivers import sample
from tests.explanation.tables import ELASTICITIES, brands


def described(result):
    return {driver["input"]: driver for driver in result.effects["drivers"]}


def linear_table(rows=1500, inputs=3):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(rows, inputs)), columns=[f"x{i}" for i in range(inputs)])
    return frame.assign(y=frame.to_numpy() @ np.arange(1, inputs + 1) + random.normal(size=rows))


@pytest.mark.parametrize(("inputs", "tolerance"), [(3, 0.03), (120, 0.08)])
def test_a_line_moves_a_prediction_by_its_slope_times_the_mean_deviation(inputs, tolerance):
    frame = linear_table(inputs=inputs)
    result = pipeline.fit(frame, formula="y ~ .")
    x = frame.drop(columns="y")
    slopes = np.linalg.lstsq(x.assign(one=1), frame["y"])[0][:-1]
    found = result.drivers.set_index("input")
    np.testing.assert_allclose(
        found["effect"][x.columns], slopes * (x - x.mean()).abs().mean(), rtol=tolerance
    )
    assert found["importance"].sum() == pytest.approx(1)
    assert found["importance"].is_monotonic_decreasing


def test_an_input_has_one_row_however_many_terms_it_makes():
    result = pipeline.fit(linear_table(), formula="y ~ spline(x0) * x1 + poly(x2, 3)")
    assert result.drivers["input"].to_list() == ["x2", "x1", "x0"]


def test_neither_the_order_of_the_rows_nor_the_partitions_matter(partition_rows):
    frame = brands(5000)
    first = pipeline.fit(frame, formula="log(units) ~ log(price) * brand").drivers
    partition_rows(700)
    second = pipeline.fit(
        frame.sample(frac=1, random_state=0), formula="log(units) ~ log(price) * brand"
    ).drivers
    pd.testing.assert_frame_equal(first, second, rtol=1e-9)


def test_equal_rows_without_a_key_are_sampled_like_any_others():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.integers(0, 2, (30_000, 2)), columns=["a", "b"]).eval("y = 4 * a + 2 * b")
    assert pipeline.fit(frame, formula="y ~ a + b").drivers["effect"].to_list() == pytest.approx(
        [2, 1], rel=0.03
    )


@pytest.mark.parametrize("options", [{"formula": "log(units) ~ log(price) * brand"}, {"by": "brand"}])
def test_elasticities_are_told_by_group(options):
    frame = brands()
    price = described(pipeline.fit(frame, **{"formula": "log(units) ~ log(price)", **options}))["price"]
    slopes = {slope["group"]: slope["value"] for slope in price["slopes"]}
    for brand in ELASTICITIES:
        expected = (
            smf.ols("np.log(units) ~ np.log(price)", frame[frame["brand"] == brand]).fit().params.iloc[1]
        )
        assert slopes[brand] == pytest.approx(expected)
        assert f"{brand} {expected:.2f}" in price["sentence"]
    assert {curve["group"] for curve in price["curves"]} >= set(ELASTICITIES)


def test_a_curve_and_its_band_are_those_of_the_mean():
    frame = linear_table(inputs=1)
    (curve,) = described(pipeline.fit(frame, formula="y ~ poly(x0, 2)"))["x0"]["curves"]
    oracle = smf.ols("y ~ x0 + I(x0 ** 2)", frame).fit().get_prediction({"x0": np.array(curve["x"])})
    np.testing.assert_allclose(curve["y"], oracle.predicted_mean)
    np.testing.assert_allclose(np.transpose([curve["low"], curve["high"]]), oracle.conf_int())


def test_fixed_effects_come_last_and_take_along_what_they_decide():
    random = np.random.default_rng(0)
    product = random.integers(0, 300, 3000)
    frame = pd.DataFrame({"product": product, "category": np.where(product % 2, "odd", "even")})
    frame["price"] = np.exp(random.normal(3, 0.2, 3000))
    slope = np.where(product % 2, -1, -2)
    frame["units"] = np.exp(
        product / 100 + slope * (np.log(frame["price"]) - 3) + random.normal(0, 0.05, 3000)
    )
    result = pipeline.fit(frame, formula="log(units) ~ log(price):category + C(product)")
    found = result.drivers.set_index("input")["importance"]
    assert (list(found.index), found["category"]) == (["price", "category", "product"], 0)
    slopes = {slope["group"]: slope["value"] for slope in described(result)["price"]["slopes"][1:]}
    assert slopes == pytest.approx({"odd": -1, "even": -2}, abs=0.03)
    assert "category" in described(result)["product"]["sentence"]


def test_a_steep_slope_over_a_narrow_range_of_prices_does_not_decide_the_effects():
    frame = brands(1000)
    narrow = pd.DataFrame({"brand": "odd", "price": np.linspace(0.99, 1.01, 20)})
    narrow["units"] = 100 * narrow["price"] ** 40
    both = pd.concat([frame, narrow], ignore_index=True)[["brand", "price", "units"]]
    result = pipeline.fit(both, formula="log(units) ~ log(price) * brand")
    assert result.drivers["effect"].max() < both["units"].std()


@pytest.mark.parametrize("products", [2, 4, 3000])
def test_a_price_is_varied_within_its_products_range(products):
    random = np.random.default_rng(0)
    product = np.arange(24_000) % products
    relative = random.uniform(0.8, 1.2, len(product))
    frame = pd.DataFrame({"product": product, "price": np.geomspace(1, 300, products)[product] * relative})
    frame["units"] = 100 / relative**2
    result = pipeline.fit(frame, formula="log(units) ~ log(price) + C(product)")
    effect = result.drivers.set_index("input")["effect"]
    within = frame["units"] - frame.groupby("product")["units"].transform("mean")
    assert effect["price"] == pytest.approx(within.abs().mean(), rel=0.08)
    assert effect["product"] < 0.6 * effect["price"]


def test_sentences():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "size": random.uniform(0, 100, 600),
            "age": np.resize(np.arange(11), 600),
            "promo": random.integers(0, 2, 600),
            "region": random.choice(["east", "north", "west"], 600),
        }
    )
    lift = frame["region"].map({"east": 0, "north": 50, "west": -30})
    frame["y"] = 2 * frame["size"] - 3 * (frame["age"] - 5) ** 2 + 40 * frame["promo"] + lift
    found = described(pipeline.fit(frame, formula="y ~ size + poly(age, 2) + promo + region"))
    assert {name: driver["sentence"] for name, driver in found.items()} == {
        "size": "With 10 more size, y is 20 higher.",
        "age": "y is highest where age is near 5.",
        "promo": "With promo at 1 instead of 0, y is 40 higher.",
        "region": "From region west (the lowest) to north (the highest), y is 80 higher.",
    }


def test_only_the_largest_segments_have_their_own(monkeypatch):
    monkeypatch.setattr(sample, "MAX_SEGMENTS", 5)
    frame = brands(3000)
    found = pipeline.fit(frame, formula="units ~ price + brand", by="store").drivers
    sizes = frame["store"].value_counts()
    assert sorted(sizes[int(store)] for store in set(found["segment"]) - {""}) == sorted(sizes[:5])
    np.testing.assert_allclose(found.groupby("segment")["importance"].sum(), 1)


def test_models_with_nothing_to_tell():
    frame = linear_table(50)
    assert pipeline.fit(frame, formula="y ~ 1").drivers.empty
    assert pipeline.fit(frame.assign(y=3.0), formula="y ~ x0 + x1").drivers["effect"].to_list() == [0, 0]
