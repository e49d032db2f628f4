"""`NAME_forecasts`: what was forecast, when, and what then happened."""

import re
from importlib import resources

import numpy as np
import pandas as pd
import pytest

import pipeline
from tests.faults.checks import during

WEEKS = pd.date_range("2023-01-02", periods=60, freq="7D")


@pytest.fixture
def history(db):
    random = np.random.default_rng(4)
    shops = [
        pd.DataFrame({"shop": shop, "week": WEEKS.date, "units": level + random.normal(0, 5, 60)})
        for shop, level in (("east", 100), ("west", 300), (None, 50))
    ]
    frame = pd.concat(shops, ignore_index=True)
    db.put("t", frame)
    return frame.assign(week=frame["week"].astype(str))


def run(db, weeks, **options):
    """With the first `weeks` as history."""
    series = {"target": "units", "by": "shop", "time": "week", "every": "week", "horizon": 3, "keep_runs": 1}
    return pipeline.run("t", name="weekly", db=db.url, until=str(WEEKS[weeks - 1].date()), **series | options)


def read(db, query):
    frame = db.frame(query)
    return frame.astype({name: str for name in ("week", "origin") if name in frame})


def test_forecasts_outlive_their_runs_and_get_their_actual_values(db, history):
    published = []
    for weeks in (50, 51, 55):
        run(db, weeks)
        published.append(read(db, "SELECT * FROM weekly_predictions WHERE kind = 'forecast'"))
    found = read(db, "SELECT * FROM weekly_forecasts ORDER BY run_id, shop, week")
    numbers = ["predicted", "predicted_low", "predicted_high"]
    assert list(found) == ["run_id", "shop", "week", "origin", "steps_ahead", *numbers, "actual"]
    expected = pd.concat(published).sort_values(["run_id", "shop", "week"], na_position="first")
    np.testing.assert_array_equal(found[numbers], expected[numbers])
    assert found["origin"].unique().tolist() == [str(WEEKS[weeks - 1].date()) for weeks in (50, 51, 55)]
    ahead = (pd.to_datetime(found["week"]) - pd.to_datetime(found["origin"])).dt.days // 7
    assert found["steps_ahead"].tolist() == ahead.tolist()
    truth = found.merge(history, on=["shop", "week"], how="left")["units"].where(found["run_id"] < 3)
    np.testing.assert_array_equal(found["actual"], truth)

    script = resources.files("pipeline.sql").joinpath("forecast_queries.sql").read_text()
    errors = db.frame(re.search(r"(?s)SELECT.*;", script)[0])
    known = found.dropna(subset="actual").assign(miss=lambda rows: (rows["actual"] - rows["predicted"]).abs())
    sums = known.groupby("steps_ahead")[["miss", "actual"]].sum()
    np.testing.assert_allclose(errors["wape"], sums["miss"] / sums["actual"])


def test_an_actual_value_is_corrected_whatever_is_stored_and_however_it_is_spelled(db, history):
    run(db, 50, store="scored"), run(db, 52, store="scored")
    db.execute(f"UPDATE t SET units = 7 WHERE shop = 'east' AND week = '{WEEKS[50].date()}'")
    if not db.is_sqlite:
        db.execute("UPDATE t SET shop = 'EAST' WHERE shop = 'east'")
    run(db, 53, store="scored")
    first = "SELECT actual FROM weekly_forecasts WHERE run_id = 1 AND steps_ahead = 1 AND shop = 'east'"
    assert db.value(first) == 7


def test_only_published_runs_count(db, history):
    def fail():
        assert db.value("SELECT COUNT(*) FROM weekly_forecasts") == 9
        raise pipeline.InputError("stopped")

    run(db, 50)
    with pytest.raises(pipeline.Rejected):
        run(db, 52, require="rmse < 0")
    with pytest.raises(pipeline.InputError, match="stopped"), during("publish", fail):
        run(db, 52)
    [table] = [name for name in db.tables() if name.startswith("pipeline_forecasts_")]
    assert db.rows(f"SELECT DISTINCT run_id FROM {table}") == [(1,)]
    assert db.value("SELECT COUNT(actual) FROM weekly_forecasts") == 0


def test_a_forecast_of_another_measure_gets_no_actual_value(db, history):
    run(db, 50), run(db, 53, aggregate="mean")
    assert db.rows("SELECT COUNT(*), COUNT(actual) FROM weekly_forecasts") == [(18, 0)]


def test_drop_removes_them(db, history, cli):
    run(db, 50), run(db, 52)
    assert cli("drop", "weekly", "--yes", "--db", db.url).status == 0
    assert [name for name in db.tables() if "forecasts" in name] == []
    assert db.rows("SELECT * FROM pipeline_actuals") == []
