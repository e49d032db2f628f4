"""The statistics on real files, against statsmodels, pandas and published figures."""

import numpy as np
import pandas as pd
import pytest

import pipeline
from tests.databases import MysqlDatabase
from tests.fitting.oracle import Oracle, check_run, close, coefficients, diagnostics, metrics

pytestmark = pytest.mark.reference


def read(shared, name, **options):
    return pd.read_csv(shared / "real" / name, **options).rename_axis("id").reset_index()


@pytest.fixture(scope="module")
def lesson(server, shared):
    database = MysqlDatabase(server)
    database.restore(shared / "real" / "purchasehistory.sql.gz")
    yield database
    database.drop()


def test_advertising_gives_the_books_table(fit, shared):
    frame = read(shared, "Advertising.csv", usecols=range(1, 5))
    result = check_run(fit, frame, "Sales ~ TV + Radio + Newspaper")
    assert result.coefficients["estimate"].round(4).tolist() == [2.9389, 0.0458, 0.1885, -0.0010]
    assert round(metrics(result, "train")["r2"], 3) == 0.897
    assert round(diagnostics(result)["statistic"]["f_test"], 1) == 570.3


def test_the_quadratic_lesson(fit, shared):
    result = fit(pd.read_csv(shared / "lessons" / "quadratic.csv"), "y ~ poly(x, 2)")
    close(result.coefficients["estimate"], [-8.39765458422, 2.95615671642, -0.0820229211087], tolerance=1e-11)
    close(metrics(result, "train")[["mse", "rmse"]], [0.356876332623, 0.597391272637], tolerance=1e-11)


def test_bigmart_with_a_log_target_filled_weights_and_clusters(fit, shared):
    frame = read(shared, "bigmart_train.csv")
    formula, errors = (
        "log(Item_Outlet_Sales) ~ Item_Weight + log(Item_MRP) * Outlet_Type",
        "cluster:Item_Type",
    )
    result = fit(frame, formula, missing="mean", std_errors=errors, interval="classic")
    Oracle(frame.fillna({"Item_Weight": frame["Item_Weight"].mean()}), formula, None, errors).check(result)


def test_bigmart_items_as_a_large_factor(fit, shared):
    frame = read(shared, "bigmart_train.csv").query("Item_Identifier < 'FDF'")
    assert frame["Item_Identifier"].nunique() > 300
    check_run(fit, frame, "Item_Outlet_Sales ~ Item_MRP + Outlet_Type + Item_Identifier", absorbed=True)


def test_superstore_weighted_by_region(fit, shared):
    frame = read(shared, "superstore_semicolon_decimalcomma.csv", sep=";", decimal=",", encoding="cp1252")
    frame = frame[["id", "Sales", "Category", "Quantity", "Region"]]
    formula = "Sales ~ log(Quantity) * Category"
    check_run(fit, frame, formula, weights="Quantity", by="Region", std_errors="robust")


def test_walmart_forecasts_beat_last_year(fit, shared):
    frame = read(shared, "Walmart_Store_sales.csv", parse_dates=["Date"])
    table = frame.drop(columns="id").assign(Date=frame["Date"].dt.date)
    result = fit(
        table,
        "Weekly_Sales ~ trend(Date) + week(Date)",
        by="Store",
        time="Date",
        horizon=8,
        test_from="2012-09-07",
    )
    future = result.predictions().query("kind == 'forecast'")
    assert len(future) == future["predicted_high"].count() == 360
    test = metrics(result, "test")
    assert (test["n"], round(test["wape"], 4), round(test["baseline_wape"], 4)) == (360, 0.0419, 0.0493)

    frame = frame.assign(
        t=(frame["Date"] - pd.Timestamp(0)).dt.days, week=frame["Date"].dt.isocalendar().week
    )
    for store in (1, 20, 45):
        rows = frame.query("Store == @store").astype({"week": int})
        oracle = Oracle(rows, "Weekly_Sales ~ t + C(week)")
        names = {"trend(Date)": "t"} | {f"week(Date)[{week}]": f"week[{week}]" for week in range(53)}
        oracle.check_coefficients(coefficients(result, str(store)).rename(index=names))
        oracle.check_diagnostics(diagnostics(result, str(store)), absorbed=False)


def test_gender_and_age_are_no_better_than_the_mean(lesson, cli):
    outcome = cli(
        "run", "--db", lesson.url, "--table", "purchasehistory", "--formula", "price ~ gender + age"
    )
    assert "Warning: The model is no better than the mean" in outcome.out


def test_the_bare_run_finds_quantity_times_category(lesson):
    result = pipeline.run("purchasehistory", db=lesson.url, name="chosen")
    assert result.summary["formula"] == "price ~ quantity * category"
    assert metrics(result, "test")["rmse"] < 1e-9
    assert result.summary["plain"]["test_rmse"] == pytest.approx(375, abs=10)
    assert result.predictions()["predicted"].min() > 0


def test_the_bare_run_takes_walmarts_store_as_a_category(fit, shared):
    result = fit(read(shared, "Walmart_Store_sales.csv"))
    assert "C(Store)" in result.summary["formula"]
    assert metrics(result, "test")["r2"] > 0.91


def test_weekly_revenue_by_mall_and_category(lesson):
    by = ["shopping_mall", "category"]
    options = {"time": "invoice_date", "every": "week", "horizon": 4, "by": by}
    found = pipeline.run("purchasehistory", db=lesson.url, name="weekly", **options).predictions()
    rows = lesson.frame("SELECT * FROM purchasehistory")
    weeks = pd.to_datetime(rows["invoice_date"], format="%d/%m/%Y").dt.to_period("W").dt.start_time
    # The table starts on a Friday and ends on a Wednesday.
    totals = rows.pivot_table("price", weeks, by, "sum", fill_value=0)
    expected = totals.where(totals.cumsum() > 0)[1:-1]
    # These toys have never gone four days without a sale before, which is taken for a late feed.
    expected.loc[expected.index[-1], ("Metrocity", "Toys")] = np.nan
    actual = found.query("kind == 'fitted'").pivot(index="invoice_date", columns=by, values="actual")
    assert pd.to_datetime(actual.index).tolist() == expected.index.tolist()
    np.testing.assert_allclose(actual[expected.columns], expected, rtol=1e-12)
    assert found.query("kind == 'forecast'")["predicted"].count() == 4 * expected.shape[1] == 320
