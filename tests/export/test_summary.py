"""The summary that a terminal shows."""

import numpy as np
import pandas as pd
import pytest


def demand(types):
    """Within a type, sales fall gently with the price. Dear types sell far less, so pooled they plunge."""
    random = np.random.default_rng(0)
    kind = np.arange(600) % types
    price = 5 + 4 * kind + random.uniform(0, 3, 600)
    units = 900 - 30 * kind - (0.9 + 0.6 * kind) * price + random.normal(0, 1, 600)
    return pd.DataFrame({"type": [f"t{k}" for k in kind], "price": price, "units": units})


def slopes(frame):
    return {kind: np.polyfit(rows["price"], rows["units"], 1)[0] for kind, rows in frame.groupby("type")}


@pytest.fixture
def summary(sqlite, cli):
    def of(frame, *flags):
        sqlite.put("t", frame)
        outcome = cli("run", "--db", sqlite.url, "--table", "t", *flags)
        assert outcome.status == 0, outcome.err
        return outcome.out

    return of


def row(text, heading, first_cell):
    """The other cells of a table's row."""
    lines = text[text.index(f"  {heading} ") :].splitlines()
    return next(line.split()[1:] for line in lines if line.split()[:1] == [first_cell])


def test_a_few_segments_each_show_their_own_coefficients(summary):
    frame = demand(2)
    text = summary(frame, "--formula", "units ~ price", "--by", "type")
    assert row(text, "estimate in", "price") == [f"{slope:.6g}" for slope in slopes(frame).values()]
    assert f"{np.polyfit(frame['price'], frame['units'], 1)[0]:.3f}"[:-1] not in text


def test_many_segments_show_the_median_and_the_extremes(summary):
    frame = demand(9)
    own = slopes(frame)
    text = summary(frame, "--formula", "units ~ price", "--by", "type")
    expected = [
        f"{np.median(list(own.values())):.4g}",
        f"{own['t8']:.4g}",
        "(t8)",
        f"{own['t0']:.4g}",
        "(t0)",
    ]
    assert row(text, "estimate in", "price") == expected


def test_fixed_effects_come_last_and_the_summary_fits_a_screen(summary):
    text = summary(
        demand(12).assign(shop=np.arange(600) // 10), "--formula", "units ~ C(shop) + type + price"
    )
    terms = text[text.index("  term ") :].split("\n\n")[0].splitlines()
    assert [line.split()[0] for line in terms[1:3]] == ["Intercept", "price"]
    assert terms[-1] == "  and 64 more"
    assert len(text.splitlines()) <= 40
    assert max(map(len, text.splitlines())) <= 100


def test_the_drivers_lead_and_the_coverage_follows_the_errors(summary):
    text = summary(demand(2), "--formula", "units ~ price * type")
    parts = ["Model: ", "  driver ", "By type: ", "  term ", "  error ", "The 95% interval holds", "Query t_"]
    assert sorted(parts, key=text.index) == parts


def test_an_exact_fit_shows_no_rounding_as_an_estimate(summary):
    frame = demand(2).eval("cost = price * 0.3").eval("total = cost * 7")
    text = summary(frame, "--formula", "total ~ cost + units")
    assert [row(text, "term", term)[0] for term in ("Intercept", "cost", "units")] == ["0", "7", "0"]


@pytest.mark.parametrize("aggregate", ["sum", "mean"])
def test_a_forecast_says_what_it_leans_on_and_how_it_errs_by_step(summary, aggregate):
    days = pd.date_range("2024-01-01", periods=420).strftime("%Y-%m-%d")
    frame = pd.DataFrame({"day": days, "sales": np.random.default_rng(0).normal(100, 5, 420)})
    text = summary(frame, "--time", "day", "--every", "week", "--horizon", 3, "--aggregate", aggregate)
    assert "Model: the built-in forecaster\nIt leans on " in text
    assert f"Periods: the {aggregate} of sales in each week, from 420 rows" in text
    assert row(text, "steps ahead", "steps") == ["ahead", "1", "2", "3"]
    assert "t_forecasts" in text
    assert not [noise for noise in ("std error", "R2", "first period") if noise in text]
