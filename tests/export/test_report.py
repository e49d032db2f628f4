"""The report: what it says, and how a real browser takes it."""

import html
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from playwright.sync_api import sync_playwright

from pipeline.commands.context import scratch
from pipeline.commands.export import opened, source_of
from pipeline.dataset.columns import Column, Columns
from pipeline.dataset.rows import Dataset
from pipeline.export.report.curve import Curve
from pipeline.export.report.evidence import sample
from pipeline.export.report.series import Series
from tests.sales import oracle, sales

RESIDUAL_CHARTS = {
    *("Predicted against actual", "Size of the misses"),
    *("Misses against predictions", "Misses against a bell curve (Q-Q)"),
}


def report(cli, db, *options):
    ran = cli("run", "--db", db.url, "--table", "t", "--name", "t", *options)
    assert ran.status == 0, ran.err
    outcome = cli("report", "t", "--db", db.url, "-o", "t.html")
    assert (outcome.status, outcome.err) == (0, "")
    return Path("t.html").read_text("utf-8")


def charts(page):
    return {html.unescape(title) for title in re.findall(r'role="img" aria-label="([^"]*)"><svg', page)}


def words(page):
    body = re.sub(r"(?s)<svg.*?</svg>", "", page[page.index("<body>") :])
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())


def weekly(stores=3):
    days = pd.date_range("2022-01-07", periods=40, freq="7D").repeat(stores)
    frame = pd.DataFrame(
        {"week": days.strftime("%d/%m/%Y"), "store": np.resize(np.arange(stores), len(days))}
    )
    noise = np.random.default_rng(1).normal(size=len(days))
    return frame.assign(sales=100 + np.arange(len(days)) + (1 + 5 * frame["store"]) * (noise + 10))


def test_the_verdict_comes_first_and_its_figures_are_statsmodels(db, cli):
    frame = sales()
    db.put("t", frame, "id")
    page, fit = report(cli, db), oracle(frame)
    misses = fit.get_influence().resid_press
    guesses = (frame["price"] - frame["price"].mean()) * 60 / 59
    gain = 1 - np.sqrt((misses**2).mean() / (guesses**2).mean())
    text = words(page)
    assert text.partition(" 60 rows ")[2].startswith(
        "The model predicts price far better than a simple guess. On rows that it had not seen, it missed by "
        f"{np.abs(misses).mean():.3g} on average. Its error is {gain:.0%} smaller than"
    )
    assert f"With 1 more size, price is {fit.params['size']:.3g} higher" in text
    spread = fit.params["region[T.north]"] - fit.params["region[T.west]"]
    assert f"From region west (the lowest) to north (the highest), price is {spread:.3g} higher" in text
    worst = frame.loc[fit.resid.abs().idxmax()]
    assert f"id Actual Predicted Miss {worst['id']} {worst['price']:.3f}" in text
    assert charts(page) == {*RESIDUAL_CHARTS, "Drivers", "Effect of size", "Effect of region"}
    assert text.index("What moves price") < text.index("How close") < text.index("Coefficients")


@pytest.mark.parametrize(
    ("formula", "where", "headline", "drawn"),
    [
        ("price ~ id", "id > 0", "predicts price no better than", {"The fitted curve", *RESIDUAL_CHARTS}),
        ("exact ~ size + id", "id > 0", "reproduces exact exactly", {"Predicted against actual"}),
        ("price ~ size + id", "id < 4", "could not be tested", {"Predicted against actual"}),
    ],
)
def test_a_model_of_no_use_is_called_so(sqlite, cli, formula, where, headline, drawn):
    frame = sales(600)
    sqlite.put("t", frame.assign(exact=3 * frame["size"] + 1), "id")
    page = report(cli, sqlite, "--formula", formula, "--where", where)
    assert headline in re.search("<h1>(.*)</h1>", page)[1]
    assert {title for title in charts(page) if not title.startswith(("Drivers", "Effect of"))} == drawn


def test_gradient_descent_and_past_runs_have_their_charts(sqlite, cli):
    sqlite.put("t", sales(), "id")
    assert cli("run", "--db", sqlite.url, "--table", "t").status == 0
    page = report(cli, sqlite, "--formula", "log(price) ~ size + region", "--solver", "gd")
    assert charts(page) >= {"Gradient descent", "Error over past runs"}
    lift = np.expm1(oracle(sales(), "np.log(price) ~ size + region").params["size"])
    assert f"1 more size, price is {100 * lift:.3g}% higher" in words(page)


@pytest.mark.parametrize(
    ("options", "headline"),
    [
        ([], "Do not rely on this model of price: "),
        (["--floor", "0", "--interval", "classic"], "its 95% ranges are too narrow"),
    ],
)
def test_the_headline_follows_the_worst_finding(sqlite, cli, options, headline):
    """The plain model halves the error, but is negative for the cheap kinds and far off for the dear one."""
    random = np.random.default_rng(0)
    unit, quantity = random.choice([5, 20, 1000], 3000, p=[0.5, 0.44, 0.06]), random.integers(1, 6, 3000)
    sqlite.put("t", pd.DataFrame({"kind": [f"k{u}" for u in unit], "n": quantity, "price": unit * quantity}))
    page = report(cli, sqlite, "--formula", "price ~ n + kind", *options)
    assert headline in re.search("<h1>(.*)</h1>", page)[1]
    assert re.search(r"at worst [\d.]+%, where kind is k", words(page))


def test_segments_show_their_own_slopes_and_not_the_pooled_one(sqlite, cli):
    random = np.random.default_rng(0)
    dear = np.arange(200) % 2
    x = 10 * dear + random.normal(size=200)
    y = 100 - 60 * dear - (0.9 + 0.6 * dear) * x + random.normal(0, 0.1, 200)
    frame = pd.DataFrame({"type": np.array(["a", "b"])[dear], "x": x, "y": y})
    sqlite.put("t", frame)
    text = words(report(cli, sqlite, "--formula", "y ~ x", "--by", "type"))
    for segment, own in frame.groupby("type"):
        assert f"{segment}: x {oracle(own, 'y ~ x').params['x']:.5g}" in text
    assert f"{oracle(frame, 'y ~ x').params['x']:.3g}" not in text
    assert "R² within segments" in text


def test_elasticities_with_product_effects_can_be_read_off(sqlite, cli):
    random, product = np.random.default_rng(0), np.arange(1200) % 60
    kinds = [f"Frozen pizza and ready meals, size {size}" for size in "ABC"]
    frame = pd.DataFrame({"product": product, "kind": np.array(kinds)[product % 3]})
    frame["price"] = random.uniform(1, 2, 1200)
    frame["units"] = (50 + product) * frame["price"] ** -(1 + product % 3) * random.lognormal(0, 1e-5, 1200)
    sqlite.put("t", frame)
    page = report(cli, sqlite, "--formula", "log(units) ~ log(price):kind + C(product)")
    assert "<h3>Elasticity of price, by kind</h3>" in page
    table = re.findall(r"size (\w) (-[\d.]+) -", words(page))
    assert [(size, round(float(value), 2)) for size, value in table] == [("C", -3), ("B", -2), ("A", -1)]

    def labels(title):
        return re.findall(r">([^<]*)</text>", re.search(f'(?s)aria-label="{title}".*?</svg>', page)[0])

    assert len({label for label in labels("Effect of price") if label.startswith("Frozen")}) == 3
    assert {"price", "product", "kind"} & set(labels("Drivers")) == {"price", "product"}


def test_a_forecast_that_is_stored_alone_has_no_line_of_actual_values(sqlite, cli):
    sqlite.put("t", weekly(1))
    page = report(cli, sqlite, "--time", "week", "--horizon", "1", "--target", "sales", "--store", "scored")
    assert ">forecast</text>" in page
    assert ">actual</text>" not in page


def test_a_forecast_by_segment(db, cli):
    db.put("t", weekly())
    page = report(cli, db, "--time", "week", "--by", "store", "--horizon", "3", "--target", "sales")
    assert charts(page) >= {"sales by week", "store 0", "store 1", "store 2", "Miss by steps ahead"}
    stored = pd.DataFrame(
        db.rows("SELECT predicted, predicted_low, predicted_high FROM t_forecasts WHERE steps_ahead = 1")
    )
    stored.columns = ["predicted", "low", "high"]
    assert f"2022-10-14 {stored['predicted'].sum():.1f}" in words(page)
    with opened("t", db.url) as (published, spool):
        series = Series.read(published, spool)
    total = series.overall.filter("forecast").row(0, named=True)
    assert total["predicted_low"] < total["predicted"] < total["predicted_high"]
    assert list(series.segments) == ["2", "1", "0"]


def test_earlier_forecasts_are_held_against_what_happened(db, cli):
    frame, options = weekly(1), ("--time", "week", "--horizon", "2", "--target", "sales")
    db.put("t", frame[:-1])
    assert "How earlier forecasts came out" not in words(report(cli, db, *options))
    [[predicted]] = pd.DataFrame(
        db.rows("SELECT predicted FROM t_forecasts WHERE steps_ahead = 1")
    ).to_numpy()
    db.execute("DROP TABLE t")
    db.put("t", frame)
    actual = frame["sales"].iloc[-1]
    assert f"Within range 1 1 {abs(actual - predicted) / actual:.1%}" in words(report(cli, db, *options))


def test_a_new_store_and_a_closed_one_are_shown(sqlite, cli):
    frame = weekly(8)
    week = frame.index // 8
    sqlite.put("t", frame[((frame["store"] != 0) | (week >= 30)) & ((frame["store"] != 1) | (week < 15))])
    options = ("--time", "week", "--every", "week", "--by", "store", "--horizon", "3", "--target", "sales")
    text = words(report(cli, sqlite, *options))
    assert "store 0 The largest of 1 segment that began in the later half" in text
    assert "store 1 The largest of 1 segment that had nothing in the last periods" in text


def test_the_curve_and_its_band_are_statsmodels(sqlite, cli):
    frame = sales()
    sqlite.put("t", frame, "id")
    assert cli("run", "--db", sqlite.url, "--table", "t", "--formula", "price ~ poly(size, 2)").status == 0
    with opened("t", sqlite.url) as (published, spool), source_of(published, sqlite.url, spool) as source:
        curve = Curve.read(published, source, spool)
    band = (
        oracle(frame, "price ~ size + I(size**2)")
        .get_prediction(pd.DataFrame({"size": curve.grid}))
        .summary_frame()
    )
    expected = band[["mean", "obs_ci_lower", "obs_ci_upper"]].to_numpy().T
    np.testing.assert_allclose([curve.value, curve.low, curve.high], expected)
    assert sorted(zip(curve.x, curve.y, strict=True)) == sorted(
        zip(frame["size"], frame["price"], strict=True)
    )


def test_without_its_source_the_report_lacks_only_the_curve(sqlite, cli):
    sqlite.put("t", sales(), "id")
    assert cli("run", "--db", sqlite.url, "--table", "t", "--features", "size").status == 0
    sqlite.execute("DROP TABLE t")
    outcome = cli("report", "t", "--results-db", sqlite.url, "-o", "t.html")
    assert outcome.status == 0, outcome.err
    assert "no fitted curve" in outcome.err
    assert charts(Path("t.html").read_text("utf-8")) == {*RESIDUAL_CHARTS, "Effect of size"}


def test_a_sample_draws_evenly_from_all_partitions():
    columns = Columns("t", [Column("n", "integer", "int", "BIGINT")])
    with scratch() as spool:
        rows = Dataset.of(columns, pl.DataFrame({"n": range(10_000)}).iter_slices(700), spool)
        drawn = sample(rows, 2000).to_series()
    assert drawn.n_unique() == len(drawn) == 2000
    assert np.histogram(drawn[:1000], 4, (0, 10_000))[0] == pytest.approx([250] * 4, abs=50)


def test_the_size_has_a_limit(sqlite, cli):
    """Each of these would pass 2 MB if it were drawn or listed in full."""
    random, rows = np.random.default_rng(2), 30_000
    frame = pd.DataFrame({"at": random.random(rows), "y": random.normal(size=rows)})
    sqlite.put("t", frame.assign(item=[f"{i % 3000} {'long ' * 100}" for i in range(rows)]))
    assert len(report(cli, sqlite, "--formula", "y ~ item", "--time", "at").encode()) < 2_000_000


def test_a_browser_needs_no_network_reports_no_error_and_keeps_text_as_text(sqlite, cli):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("Chromium is not installed")
    levels = ["!", "<script>alert(1)</script>", "=1+1", "$x^{2$ 東京", '"><img src=x>']
    names = {"size": "<script>", "price": "=1+1", "region": "</svg>", "id": "{{ 7 * 7 }}"}
    sqlite.put("t", sales().assign(region=np.resize(levels, 60)).rename(columns=names), names["id"])
    report(cli, sqlite, "--target", "=1+1")
    address, requests, complaints = Path("t.html").absolute().as_uri(), [], []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.on("request", lambda request: requests.append(request.url))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda complaint: complaints.append(complaint))
        page.goto(address)
        assert page.locator("script, img, iframe").count() == 0
        assert "predicts =1+1 " in page.inner_text("h1")
        assert "{{ 7 * 7 }}" in page.locator("th").all_inner_texts()
        for width in (1200, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.locator("svg:visible").count() == 7
            labels = page.locator("svg:visible text").all_text_contents()
            assert {"<script>", "actual =1+1", "</svg>", "=1+1", "$x^{2$ 東京"} <= set(labels)
            assert page.locator("main").evaluate("main => main.scrollWidth") <= width
    assert (requests, complaints) == ([address], [])
