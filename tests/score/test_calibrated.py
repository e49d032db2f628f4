"""Calibrated intervals, judged on new rows whose true distribution is known."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pipeline
from pipeline.fitting.calibration import sample
from tests.fitting.oracle import Oracle, close, metrics

ENDS = ["predicted", "predicted_low", "predicted_high"]
SIZES = {"calm": 0.2, "usual": 1.0, "wild": 6.0}


def uneven(rows=12_000, known=6_000):
    """Errors whose size depends on g and x, and which are skewed in one level."""
    random = np.random.default_rng(0)
    g = random.choice(list(SIZES), rows, p=[0.45, 0.45, 0.1])
    x = random.uniform(0, 4, rows)
    size = pd.Series(g).map(SIZES).to_numpy() * (0.5 + x)
    noise = np.where(g == "usual", random.exponential(1, rows) - 1, random.normal(0, 1, rows))
    width = np.where(g == "usual", np.diff(stats.expon.interval(0.95)), np.diff(stats.norm.interval(0.95)))
    truth = 200 + 3 * x + size * noise
    return pd.DataFrame(
        {
            "id": np.arange(rows),
            "x": x,
            "g": g,
            "shop": random.integers(0, 300, rows),
            "w": random.uniform(0.2, 5, rows),
            "y": np.where(np.arange(rows) < known, truth, np.nan),
            "truth": truth,
            "true_width": size * width,
        }
    )


def with_intervals(frame, result):
    rows = frame.merge(result.predictions()[["id", *ENDS]], on="id")
    return rows.assign(inside=rows["truth"].between(rows["predicted_low"], rows["predicted_high"]))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + g", {}),
        ("y ~ x + g", {"weights": "w"}),
        ("y ~ x", {"by": "g"}),
        ("y ~ x + g + C(shop)", {}),
        ("log(y) ~ x + g", {}),
        ("y ~ x + g", {"ridge": 10.0}),
        ("y ~ x + g", {"solver": "gd"}),
        ("y ~ x + g", {"holdout": 0.4}),
    ],
    ids=str,
)
def test_intervals_hold_in_every_level_and_are_about_as_wide_as_they_must_be(fit, formula, options):
    frame = uneven()
    result = fit(frame, formula, **options)
    new = with_intervals(frame, result).query("y.isna()")
    assert 0.935 < new["inside"].mean() < 0.97
    # Fixed effects of twenty rows each add error of their own, which the rows of a level share.
    least, most = (0.85, 2.0) if "shop" in formula else (0.91, 1.2)
    assert new.groupby("g")["inside"].mean().min() > least
    assert new.groupby(new["x"].astype(int))["inside"].mean().min() > 0.91
    assert ((new["predicted_high"] - new["predicted_low"]) / new["true_width"]).median() < most
    assert metrics(result, "test")["coverage"] == pytest.approx(new["inside"].mean(), abs=0.015)


def test_a_category_of_tiny_levels_does_not_narrow_the_intervals(fit):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"id": np.arange(12_000), "item": np.arange(12_000) % 2_000})
    frame["truth"] = frame["item"] % 7 + random.normal(0, 1, 12_000)
    frame["y"] = frame["truth"].where(frame["id"] < 6_000)
    new = with_intervals(frame, fit(frame, "y ~ C(item)")).query("y.isna()")
    assert new["inside"].mean() == pytest.approx(0.95, abs=0.012)


def test_intervals_lean_the_way_that_the_errors_do(fit):
    frame = uneven()
    rows = with_intervals(frame, fit(frame, "y ~ x + g"))
    lean = (rows["predicted_high"] - rows["predicted"]) / (rows["predicted"] - rows["predicted_low"])
    lean = lean.groupby(rows["g"]).median()
    assert lean["usual"] > 2
    assert 0.8 < lean["calm"] < 1.25


def test_the_summary_names_the_level_that_is_covered_worst(fit):
    frame = uneven(6_000)
    result = fit(frame, "y ~ x + g", interval="classic", holdout=0.5)
    coverage = result.summary["coverage"]
    assert coverage["interval"] == "classic"
    assert coverage["share"] == metrics(result, "test")["coverage"]
    assert (coverage["worst"]["column"], coverage["worst"]["level"]) == ("g", "wild")
    wild = with_intervals(frame, result).query("g == 'wild'")
    assert coverage["worst"]["share"] == pytest.approx(wild["inside"].mean(), abs=0.07)


@pytest.mark.parametrize(
    ("rows", "interval", "expected"),
    [
        (499, None, "classic"),
        (500, None, "calibrated"),
        (900, "classic", "classic"),
        (30, "calibrated", "calibrated"),
    ],
)
def test_the_default_follows_the_number_of_rows(fit, rows, interval, expected):
    frame = uneven(rows)
    result = fit(frame, "y ~ x + g", interval=interval)
    assert result.summary["coverage"]["interval"] == expected
    oracle = Oracle(frame, "y ~ x + g")
    classic = oracle.predict(oracle.design, oracle.weight)
    is_classic = np.allclose(result.predictions()[ENDS].T, classic, rtol=0, atol=0.02)
    assert is_classic == (rows != 500)


def test_test_coverage_is_not_of_the_rows_that_set_the_interval(fit, monkeypatch):
    """Without the test of significance, many small levels overfit their quantiles."""
    monkeypatch.setattr("pipeline.fitting.calibration.groups.SIGNIFICANCE", 100)
    random = np.random.default_rng(0)
    frame = pd.DataFrame({name: random.integers(0, 30, 12_000) for name in "abcd"})
    frame = frame.assign(id=frame.index, truth=random.normal(0, 1, 12_000))
    frame["y"] = frame["truth"].where(frame.index < 2_000)
    result = fit(frame, "y ~ C(a) + C(b) + C(c) + C(d)")
    new = with_intervals(frame, result).query("y.isna()")["inside"].mean()
    honest = metrics(result, "test")["coverage"]
    assert honest == pytest.approx(new, abs=0.02)
    monkeypatch.setattr("pipeline.evaluate.validation.NEGLIGIBLE_SHARE", 2)
    flattered = metrics(fit(frame, "y ~ C(a) + C(b) + C(c) + C(d)"), "test")["coverage"]
    assert flattered > max(honest, new) + 0.005


@pytest.mark.parametrize("decimals", [None, 0], ids=["distinct rows", "equal rows"])
def test_neither_order_nor_partitions_change_an_interval(fit, partition_rows, monkeypatch, decimals):
    monkeypatch.setattr(sample, "SAMPLE_ROWS", 300)
    frame = uneven(3_000)[["x", "g", "y"]]
    frame = frame if decimals is None else frame.round(decimals)
    first = fit(frame, "y ~ x + g")
    partition_rows(170)
    second = fit(frame.sample(frac=1, random_state=0), "y ~ x + g")
    close(*(np.sort(result.predictions()[ENDS], axis=0) for result in (first, second)), tolerance=1e-11)
    assert first.summary["coverage"] == second.summary["coverage"]


def test_a_table_of_few_distinct_rows_is_calibrated_by_their_counts(fit):
    counts = {0.0: 2_000, 1.0: 45_000, 2.0: 2_000, 50.0: 200}
    result = fit(pd.DataFrame({"y": np.repeat(list(counts), list(counts.values()))}), "y ~ 1")
    close(result.predictions()[ENDS[1:]].iloc[0] + 1, [1, 3], tolerance=2e-3)


@pytest.mark.parametrize("rows", [100, 2_000])
@pytest.mark.parametrize(
    ("formula", "options"), [("y ~ x * g", {}), ("y ~ x", {"by": "g"}), ("log(y) ~ log(x) + g", {})]
)
def test_an_exact_fit_loses_no_coverage_to_rounding(fit, rows, formula, options):
    frame = uneven(rows)
    frame["y"] = frame["truth"] = frame["x"] * frame["g"].map(SIZES) * 300.08
    result = fit(frame, formula, **options)
    found = with_intervals(frame, result)
    assert found["inside"].all()
    assert (found["predicted_high"] - found["predicted_low"]).max() < 1e-6
    assert metrics(result, "test")["coverage"] == 1


def test_predict_gives_new_rows_the_run_s_intervals_and_floor(db):
    frame = uneven(1_500)[["id", "x", "g", "y"]]
    db.put("sales", frame, "id")
    db.put("later", frame, "id")
    result = pipeline.run("sales", db=db.url, formula="y ~ x + g", floor=201.1)
    pipeline.predict("sales", from_table="later", db=db.url)
    run, later = (db.frame(f"SELECT * FROM {name}_predictions ORDER BY id") for name in ("sales", "later"))
    pd.testing.assert_frame_equal(later[ENDS], run[ENDS], check_exact=True)
    assert 201.1 <= later["predicted_low"].min() < 201.1 + 1e-9
    live = db.frame("SELECT mse FROM sales_metrics WHERE split = 'live'")
    close(live["mse"], [metrics(result, "train")["mse"]])


@pytest.mark.reference
def test_the_plain_model_of_the_lesson_covers_every_category(fit, shared):
    frame = pd.read_csv(shared / "tables" / "lesson.csv.gz").rename_axis("id").reset_index()
    frame = frame.assign(truth=frame["y"], y=frame["y"].where(frame["is_test"] == 0))
    result = fit(frame, "y ~ gender + age + category + quantity + payment_method + shopping_mall")
    new = with_intervals(frame, result).query("is_test == 1")
    assert new.groupby("category")["inside"].mean().min() > 0.9


@pytest.mark.parametrize("seed", [1, 4, 6])
def test_rows_that_the_floor_predicts_exactly_leave_the_other_intervals_sane(seed):
    random = np.random.default_rng(seed)
    visits = random.gamma(2, 50, 1500) * (random.random(1500) > 0.25)
    price = random.uniform(5, 20, 1500)
    y = np.maximum(visits - 100 + random.normal(0, 10, 1500), 0) * price
    frame = pd.DataFrame({"id": np.arange(1500), "visits": visits, "price": price, "y": y})
    rows = pipeline.fit(frame[:1000], formula="y ~ spline(visits, 3) * price", floor=0).predict(frame)
    assert rows["predicted_high"].max() < 2 * y.max()
    assert frame["y"].between(rows["predicted_low"], rows["predicted_high"])[1000:].mean() > 0.93


@pytest.mark.parametrize("seed", range(4))
def test_intervals_stay_sane_where_half_of_the_errors_are_only_rounding(seed):
    random = np.random.default_rng(seed)
    price, is_open = random.lognormal(2, 0.7, 2500), random.random(2500) < 0.48
    y = is_open * price * random.lognormal(1, 0.3, 2500)
    frame = pd.DataFrame({"id": np.arange(2500), "price": price, "open": is_open.astype(int), "y": y})
    rows = pipeline.fit(frame[:1500], formula="log1p(y) ~ log(price) * open").predict(frame)
    assert (rows["predicted_high"] < 5 * (rows["predicted"] + 1)).all()
    inside = frame["y"].between(rows["predicted_low"], rows["predicted_high"])
    assert inside[is_open].loc[1500:].mean() > 0.9
