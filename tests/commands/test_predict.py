from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pipeline
from pipeline.score.pending import unmatched
from tests.sales import append, oracle, row_tables, sales


def live(db, model="t"):
    return db.rows(f"SELECT method, n, mse FROM {model}_metrics WHERE split = 'live' AND segment = ''")


def test_only_new_rows_are_scored_and_live_metrics_add_up(db):
    db.put("t", sales(), "id")
    pipeline.run("t", db=db.url)
    new = sales(20, seed=2, first_id=100)
    for batch in (new[:12], new[12:]):
        append(db, "t", batch)
        assert pipeline.predict("t", db=db.url).rows == len(batch)
        assert pipeline.predict("t", db=db.url).rows == 0
    stored, expected = (
        db.frame("SELECT * FROM t_predictions WHERE kind = 'scored' ORDER BY id"),
        oracle(sales()),
    )
    assert stored["id"].tolist() == new["id"].tolist()
    np.testing.assert_allclose(stored["predicted"], expected.predict(new))
    assert live(db) == [("new rows", 20, pytest.approx(((new["price"] - expected.predict(new)) ** 2).mean()))]
    assert pipeline.run("t", db=db.url).status == "published"


@pytest.mark.parametrize(
    "options", [{}, {"by": "region"}, {"formula": "log(price) ~ poly(size, 3) * region"}]
)
def test_an_identical_row_gets_the_value_that_run_gave(db, options):
    db.put("t", sales(), "id")
    pipeline.run("t", db=db.url, **options)
    append(db, "t", sales(first_id=1001)[5::7])
    pipeline.predict("t", db=db.url)
    values = "SELECT predicted, predicted_low, predicted_high FROM t_predictions WHERE {} ORDER BY id"
    assert db.rows(values.format("id > 1000")) == db.rows(values.format("id < 1000"))[5::7]


def test_an_actual_value_that_arrives_later_is_filled_in_once(db):
    db.put("t", sales().assign(price=lambda f: f["price"].where(f["id"] != 7)), "id")
    pipeline.run("t", db=db.url)
    predicted = db.value("SELECT predicted FROM t_predictions WHERE id = 7")
    db.execute("UPDATE t SET price = 100 WHERE id IN (7, 8)")
    assert [pipeline.predict("t", db=db.url).rows for _ in range(2)] == [1, 0]
    assert db.rows("SELECT actual, predicted FROM t_predictions WHERE id = 7") == [(100, predicted)]
    assert live(db) == [("new rows", 1, pytest.approx((100 - predicted) ** 2))]


def test_without_a_key_rows_are_matched_one_for_one(db):
    frame = sales().drop(columns="id")
    db.put("t", frame)
    pipeline.run("t", db=db.url)
    append(db, "t", pd.concat([frame[:1], frame[:1], frame[1:2].assign(price=1.0)]))
    assert [pipeline.predict("t", db=db.url).rows for _ in range(2)] == [3, 0]
    assert sorted(db.rows("SELECT actual FROM t_predictions")) == sorted(db.rows("SELECT price FROM t"))


def test_a_new_segment_gets_the_pooled_model(db):
    db.put("t", sales(), "id")
    pipeline.run("t", db=db.url, by="region")
    new = sales(1, first_id=99).assign(region="south")
    append(db, "t", new)
    pipeline.predict("t", db=db.url)
    expected = oracle(sales(), "price ~ size").predict(new)[0]
    assert db.rows("SELECT predicted, note FROM t_predictions WHERE id = 99") == [
        (pytest.approx(expected), "pooled model: the segment is new")
    ]


def test_forecasts_meet_their_actual_values(db):
    days = pd.date_range("2024-01-01", periods=84)
    frame = sales(168).assign(day=np.repeat(days.date, 2), region=["East", "West"] * 84)
    db.put("t", frame[:140], "id")
    pipeline.run("t", db=db.url, by="region", time="day", every="week", horizon=3)
    query = "SELECT day, region, actual, predicted FROM t_predictions WHERE day > '2024-03-10' ORDER BY 1, 2"
    before = db.frame(query)
    append(db, "t", frame[140:].assign(region=lambda f: f["region"].str.upper()))
    assert [pipeline.predict("t", db=db.url).rows for _ in range(2)] == [4, 0]
    after, sums = db.frame(query), frame[140:].groupby([np.arange(28) // 14, "region"])["price"].sum()
    assert after.drop(columns="actual").equals(before.drop(columns="actual"))
    np.testing.assert_allclose(after["actual"], [*sums, np.nan, np.nan])


@pytest.mark.parametrize("key", ["id", None])
def test_a_forecast_gives_way_to_the_row_of_its_day(db, key):
    frame = sales(12).assign(day=[f"{day}/1/2024" for day in range(13, 25)])
    frame = frame if key else frame[["day", "price"]]
    db.put("t", frame[:10], key)
    pipeline.run("t", db=db.url, time="day", horizon=3)
    append(db, "t", frame[10:])
    assert [pipeline.predict("t", db=db.url).rows for _ in range(2)] == [2, 0]
    kinds = dict(db.rows("SELECT kind, COUNT(*) FROM t_predictions GROUP BY kind"))
    assert kinds == {"fitted": 10, "scored": 2, "forecast": 1}


def test_without_a_key_an_actual_value_arrives_too(db):
    db.put("t", pd.DataFrame({"x": [1, 2, 4, 4, 4], "y": [2, 4, 8, None, None]}))
    pipeline.run("t", db=db.url)
    db.execute("UPDATE t SET y = 9 WHERE y IS NULL", "DELETE FROM t WHERE x = 1")
    done = [pipeline.predict("t", db=db.url) for _ in range(2)]
    assert [(d.rows, d.arrived, d.outdated) for d in done] == [(2, 2, 1), (0, 0, 1)]
    assert db.rows("SELECT actual FROM t_predictions WHERE x = 4 ORDER BY 1") == [(8,), (9,), (9,)]


@pytest.fixture
def coded(mysql):
    mysql.put("t", sales().assign(code=[f"k{i}" for i in range(60)]))
    mysql.execute("ALTER TABLE t MODIFY code TEXT COLLATE utf8mb4_unicode_ci")
    pipeline.run("t", db=mysql.url, key="code")
    return mysql


def test_a_new_key_that_the_collation_repeats_changes_nothing(coded):
    before = coded.rows("SELECT * FROM t_predictions")
    append(coded, "t", sales(2).assign(code=["a", "K1"]))
    with pytest.raises(pipeline.InputError, match="'K1' occurs twice"):
        pipeline.predict("t", db=coded.url)
    assert coded.rows("SELECT * FROM t_predictions") == before


def test_a_key_in_another_case_is_the_same_row(coded):
    coded.execute("UPDATE t SET code = UPPER(code)")
    append(coded, "t", sales(1).assign(code="new"))
    done = pipeline.predict("t", db=coded.url)
    assert (done.rows, done.outdated) == (1, 0)
    assert coded.value("SELECT COUNT(*) FROM t JOIN t_predictions USING (code)") == 61


def test_longer_keys_are_given_room(coded):
    for length in (300, 40):
        append(coded, "t", sales(1).assign(code="k" * length))
        assert pipeline.predict("t", db=coded.url).rows == 1
    assert coded.value("SELECT COUNT(*) FROM t JOIN t_predictions USING (code)") == 62


def test_a_file_loaded_again_with_its_rows_moved_is_refused(db, cli, tmp_path):
    def load(frame):
        frame[["size", "price"]].to_csv(tmp_path / "t.csv", index=False)
        assert cli("load", "t.csv", "--table", "t", "--replace", "--db", db.url).status == 0

    load(sales()[1:50])
    pipeline.run("t", db=db.url)
    load(sales()[1:])
    assert pipeline.predict("t", db=db.url).rows == 10
    load(sales())
    with pytest.raises(pipeline.InputError, match="row numbers"):
        pipeline.predict("t", db=db.url)


def test_a_model_of_periods_does_not_score_transactions(sqlite):
    sqlite.put("t", sales().assign(day=pd.date_range("2024-01-01", periods=60).date), "id")
    pipeline.run("t", db=sqlite.url, time="day", every="week", formula="price ~ trend(day)")
    with pytest.raises(pipeline.InputError, match="one row for each week"):
        pipeline.predict("t", "t", name="daily", db=sqlite.url)
    assert pipeline.predict("t", "t", name="weekly", where="id % 7 = 1", db=sqlite.url).predicted == 9


def test_another_table_needs_no_target(db, cli):
    db.put("t", sales(), "id")
    pipeline.run("t", db=db.url)
    plans = pd.DataFrame({"plan_no": [1, 2, 3], "REGION": ["West ", "east", "south"], "Size": [40, 50, 60]})
    db.put("plans", plans)
    for _ in range(2):
        outcome = cli("predict", "t", "--from", "plans", "--db", db.url)
        assert "1 row: region has a level that was not fitted." in outcome.out
    expected = oracle(sales()).predict(pd.DataFrame({"size": [40, 50], "region": ["west", "east"]}))
    stored = db.frame("SELECT * FROM plans_predictions ORDER BY plan_no")
    np.testing.assert_allclose(stored["predicted"], [*expected, np.nan])
    assert (len(row_tables(db)), live(db), db.value("SELECT COUNT(*) FROM t_predictions")) == (2, [], 60)


def test_another_table_is_read_with_the_fitted_date_format(db):
    db.put("t", pd.DataFrame({"d": [f"{day}/01/2024" for day in (13, 14, 15, 17)], "y": [13, 14, 15, 17]}))
    pipeline.run("t", db=db.url, formula="y ~ trend(d)")
    db.put("text", pd.DataFrame({"d": ["01/02/2024"]}))
    db.put("dates", pd.DataFrame({"d": [pd.Timestamp("2024-02-01").date()]}))
    for table in ("text", "dates"):
        pipeline.predict("t", table, db=db.url)
        assert db.value(f"SELECT predicted FROM {table}_predictions") == pytest.approx(32)


@pytest.mark.parametrize(
    ("other", "frame", "message"),
    [
        ("plans", sales().drop(columns="size"), 'plans has no column "size"'),
        ("plans", sales().assign(size="big"), "takes size for a number"),
        ("plans", sales()[:0], "plans has no rows"),
        ("fitted", sales(), "belongs to the model fitted"),
    ],
)
def test_another_table_that_does_not_suit(db, other, frame, message):
    db.put("t", sales(), "id")
    db.put(other, frame)
    pipeline.run("t", db=db.url), pipeline.run("t", db=db.url, name="fitted")
    tables = db.tables()
    with pytest.raises(pipeline.InputError, match=message):
        pipeline.predict("t", other, db=db.url)
    assert db.tables() == tables


def test_a_run_does_not_take_over_the_view_of_predict(db, cli):
    db.put("t", sales(), "id"), db.put("plans", sales(), "id")
    pipeline.run("t", db=db.url), pipeline.predict("t", "plans", db=db.url)
    with pytest.raises(pipeline.InputError, match="belongs to the model t"):
        pipeline.run("plans", db=db.url)
    assert cli("drop", "plans", "--yes", "--db", db.url).status == 0
    assert (pipeline.run("plans", db=db.url).status, len(row_tables(db))) == ("published", 2)


@given(st.lists(st.integers(0, 5)), st.lists(st.integers(0, 5)))
def test_matching_is_the_difference_of_multisets(ours, theirs):
    ours, theirs = np.array(ours, np.uint64), np.array(theirs, np.uint64)
    assert Counter(ours[unmatched(ours, theirs)]) == Counter(ours) - Counter(theirs)
