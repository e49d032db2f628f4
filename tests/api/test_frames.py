import datetime
import decimal
import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

import pipeline
from tests.explanation.tables import brands, weekly_plan
from tests.sales import oracle, sales


@pytest.mark.parametrize(
    ("frame", "options"),
    [
        (brands(600).drop(columns="expected"), {"target": "units"}),
        (brands(), {"formula": "log(units) ~ spline(price)", "by": "brand", "std_errors": "robust"}),
        (weekly_plan(), {"target": "sales", "time": "day", "by": "store", "horizon": 4, "features": "price"}),
    ],
    ids=["chosen", "segments", "forecast"],
)
def test_a_fit_has_the_figures_of_a_run(db, frame, options):
    db.put("t", frame, "id" if "id" in frame else None)
    ran = pipeline.run("t", db=db.url, **options)
    for given in (frame, pl.from_pandas(frame)):
        fitted = pipeline.fit(given, **options)
        for name in ("coefficients", "metrics", "diagnostics", "drivers"):
            pd.testing.assert_frame_equal(
                getattr(fitted, name), getattr(ran, name).drop(columns="run_id"), rtol=1e-8
            )
    assert fitted.summary["formula"] == ran.summary["formula"]
    key = fitted.summary["key"]
    ours, theirs = (result.predictions().sort_values(key, ignore_index=True) for result in (fitted, ran))
    pd.testing.assert_frame_equal(ours, theirs.drop(columns="run_id"), rtol=1e-4, check_dtype=False)


def test_predict_keeps_the_index(sqlite):
    frame = sales()
    sqlite.put("t", frame, "id")
    pipeline.run("t", db=sqlite.url, formula="price ~ size + region")
    new = sales(4, seed=2).drop(columns="price").set_axis(["d", "b", "b", "a"])
    new.iloc[3, new.columns.get_loc("region")] = "south"
    expected = oracle(frame).get_prediction(new[:3]).summary_frame()[["mean", "obs_ci_lower", "obs_ci_upper"]]
    for result in (pipeline.fit(frame, formula="price ~ size + region"), pipeline.show("t", db=sqlite.url)):
        found = result.predict(new)
        assert found.index.equals(new.index)
        np.testing.assert_allclose(found[["predicted", "predicted_low", "predicted_high"]][:3], expected)
        assert found["note"]["a"] == "region has a level that was not fitted"
        assert (
            result.predict(pl.from_pandas(new))["predicted"][:3].to_list() == found["predicted"][:3].to_list()
        )
        assert result.predict(new[:0]).empty


def test_the_usual_types_of_a_frame():
    frame = sales()
    odd = pd.DataFrame(
        {
            "size": [decimal.Decimal(f"{size:.12f}") for size in frame["size"]],
            "region": frame["region"].astype("category"),
            "large": (frame["size"] > 50).astype("boolean"),
            "band": pd.Categorical(frame["id"] % 2),
            "day": [datetime.date(2024, 1 + row % 5, 1) for row in range(60)],
            "mixed": [1, "a"] * 30,
            "lists": [[1]] * 60,
            "^price$": frame["price"].astype("Float64"),
            7: pd.date_range("2024-01-01", periods=60, tz="Europe/Paris"),
        }
    )
    result = pipeline.fit(odd, formula="`^price$` ~ size + region + large + band + month(day)")
    expected = oracle(
        frame, "price ~ size + region + I(size > 50) + C(id % 2) + C((id - 1) % 5)"
    ).fittedvalues
    np.testing.assert_allclose(result.predict(odd)["predicted"], expected)
    assert "band[1]" in result.coefficients["term"].to_list()


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_a_condition_on_dates_is_in_local_time(zone):
    frame = sales().assign(day=pd.date_range("2024-01-01 01:00", periods=60, tz=zone))
    result = pipeline.fit(frame, formula="price ~ size", where="day >= '2024-01-11'")
    assert len(result.predictions()) == 50
    assert result.whatif("size=+1", where="day < '2024-01-14' -- three days").total["rows"] == 3


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("sale", np.True_),
        ("shelf", 2),
        ("size", decimal.Decimal("2.5")),
        ("day", datetime.date(2024, 1, 6)),
        ("day", pd.Timestamp("2024-01-06 01:00", tz="Asia/Tokyo")),
    ],
)
def test_whatif_takes_the_values_that_a_frame_holds(name, value):
    frame = sales().assign(
        sale=np.arange(60) % 2 == 0,
        shelf=pd.Categorical(np.arange(60) % 3),
        day=pd.date_range("2024-01-01", periods=60),
    )
    result = pipeline.fit(frame, formula="price ~ size + sale + shelf + weekday(day)")
    expected = result.predict(frame.assign(**{name: value}))["predicted"].sum()
    assert result.whatif({name: value}).total["after"] == pytest.approx(expected)


def test_columns_that_are_numbered():
    frame = pd.DataFrame(sales()[["size", "price"]].to_numpy())
    expected = oracle(sales(), "price ~ size").fittedvalues
    np.testing.assert_allclose(pipeline.fit(frame, formula="`1` ~ `0`").predict(frame)["predicted"], expected)


def test_a_later_change_to_the_frame_does_not_reach_the_result():
    frame = brands()
    result = pipeline.fit(frame, formula="units ~ price")
    before = result.whatif("price=+5%").total
    frame.loc[:, "price"] = 1.0
    assert result.whatif("price=+5%").total == before


def test_it_prints_and_displays_with_text_as_text():
    result = pipeline.fit(sales().rename(columns={"size": "<b>"}), formula="price ~ `<b>`")
    assert "With 1 more <b>, price is" in str(result)
    assert "<b>" not in result._repr_html_()


def test_an_elasticity_over_a_wide_range_is_drawn_on_log_scales():
    price = np.geomspace(0.1, 20, 200)
    frame = pd.DataFrame({"price": price, "units": price**-2 * np.resize([0.9, 1.1], 200)})
    (axes,) = pipeline.fit(frame, formula="log(units) ~ log(price)").plots()["effect of price"].axes
    assert (axes.get_xscale(), axes.get_yscale()) == ("log", "log")


def test_plots():
    plots = pipeline.fit(brands(), formula="log(units) ~ log(price) * brand").plots()
    assert {"drivers", "effect of price", "effect of brand", "predicted against actual"} <= set(plots)
    assert [line.get_label() for line in plots["effect of price"].axes[0].lines] == ["plain", "posh"]
    plots["effect of price"].savefig(io.BytesIO())
    forecast = pipeline.fit(weekly_plan(), target="sales", time="day", by="store", horizon=4).plots()
    assert "forecast" in [line.get_label() for line in forecast["over time"].axes[0].lines]


@pytest.mark.parametrize(
    "call",
    [
        lambda: pipeline.fit([1, 2]),
        lambda: pipeline.fit(sales()["price"]),
        lambda: pipeline.fit(sales()[:0]),
        lambda: pipeline.fit(pd.DataFrame()),
        lambda: pipeline.fit(sales().rename(columns={"size": "price"})),
        lambda: pipeline.fit(sales(), formla="price ~ size"),
        lambda: pipeline.fit(sales(), formula=3),
        lambda: pipeline.fit(sales(), table="t"),
        lambda: pipeline.fit(sales(), where="sise > 3"),
        lambda: pipeline.fit(sales()).predict("sales"),
        lambda: pipeline.fit(sales()).predict(pl.DataFrame({"size": [[1]]})),
        lambda: pipeline.fit(sales()).predict(sales().drop(columns="size")),
        lambda: pipeline.fit(sales()).predict(sales().assign(size="large")),
        lambda: pipeline.fit(sales()).explain(where=3),
        lambda: pipeline.fit(sales()).explain(were="id = 1"),
        lambda: pipeline.fit(sales()).compare("other"),
        lambda: pipeline.show(None),
        lambda: pipeline.predict("t", sales()),
        lambda: pipeline.run(sales()),
    ],
)
def test_a_wrong_argument_raises_input_error(call):
    with pytest.raises(pipeline.InputError):
        call()


def test_a_gate_rejects_a_fit():
    with pytest.raises(pipeline.Rejected, match="rmse"):
        pipeline.fit(sales(), require="rmse < 0.1")
