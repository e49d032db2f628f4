"""The demo, and the analyst's queries in sql/."""

import re
from importlib import resources
from pathlib import Path

import numpy as np
import pytest

from tests.databases import SqliteDatabase
from tests.sales import oracle, sales, statuses

FORMULA = "price ~ gender + age + category + quantity + payment_method + shopping_mall"


def test_the_demo_needs_nothing_and_its_advice_runs(cli):
    outcome, db = cli("demo"), SqliteDatabase(Path("pipeline.db").absolute())
    suggested = re.findall(r"SELECT .*;", outcome.out)
    assert [len(db.rows(query)) for query in suggested] == [5, 2]
    assert (cli("demo").status, statuses(db)) == (0, ["published", "unchanged"])
    commands = re.findall(r"(?m)^  pipeline (.*)", outcome.out)
    assert [cli(*line.split()).status for line in commands] == [0, 0, 0]


def test_the_demo_leaves_a_users_table_alone(db, cli):
    db.put("retails", sales(), "id")
    outcome = cli("demo", "--db", db.url)
    assert (outcome.status, db.tables(), db.value("SELECT COUNT(*) FROM retails")) == (2, {"retails"}, 60)


def test_the_analysts_queries(db, cli):
    assert cli("demo", "--db", db.url).status == 0
    plain = ["--formula", FORMULA, "--interval", "classic"]
    assert cli("run", "--db", db.url, "--table", "retails", *plain).status == 0
    script = resources.files("pipeline.sql").joinpath("analyst_queries.sql").read_text()
    found = {name: db.frame(query) for name, query in re.findall(r"(?s)-- name: (\w+)\n(.*?);", script)}
    rows = db.frame("SELECT * FROM retails")
    fit = oracle(rows, FORMULA)
    band = fit.get_prediction().summary_frame()
    assert len(found) == 5
    assert (
        found["largest_misses"]["invoice_no"].tolist()
        == rows["invoice_no"][fit.resid.abs().nlargest(10).index].tolist()
    )
    by_category = (fit.resid**2).groupby(rows["category"]).mean().sort_values(ascending=False)
    np.testing.assert_allclose(found["error_by_category"]["mse"], by_category)
    assert found["rmse_over_runs"]["rmse"].max() == pytest.approx(np.sqrt(fit.ssr / len(rows)), rel=0.01)
    assert (
        len(found["outside_the_interval"])
        == (~rows["price"].between(band["obs_ci_lower"], band["obs_ci_upper"])).sum()
    )
    assert len(found["terms_that_matter"]) == (fit.pvalues < 0.01).sum()
