"""Slots that are overwritten, the indexes behind the views, and what `--store scored` keeps."""

import os
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import pipeline
from pipeline.results.rows import writer
from tests.faults.checks import ask, assert_tidy, during
from tests.sales import append, oracle, row_tables, sales, stored_runs

RUNS = int(os.environ.get("PIPELINE_TEST_RUNS", "8"))
FORMULA = "price ~ size + region"


def run(db, **options):
    return pipeline.run("t", db=db.url, **{"formula": FORMULA} | options)


def work(db, query):
    """The rows that MySQL reads for a query, or the hundreds of steps that SQLite takes."""
    with closing(db.connect()) as connection:
        if db.is_sqlite:
            steps = []
            connection.set_progress_handler(lambda: steps.append(1), 100)
            ask(connection, query)
            return len(steps)
        reads = "SHOW SESSION STATUS LIKE 'Handler_read%'"
        ask(connection, query)
        before = sum(int(count) for _, count in ask(connection, reads))
        ask(connection, query)
        return sum(int(count) for _, count in ask(connection, reads)) - before


def size_of_rows(db):
    [table] = row_tables(db)
    if db.is_sqlite:
        return db.value(f"SELECT COUNT(*) FROM dbstat WHERE name = '{table}'")
    db.execute(f"ANALYZE TABLE {table}")
    where = f"table_schema = DATABASE() AND table_name = '{table}'"
    return db.value(f"SELECT data_length + index_length FROM information_schema.tables WHERE {where}")


@pytest.mark.parametrize("key", ["id", None], ids=["keyed", "numbered"])
def test_an_overwritten_slot_holds_nothing_of_its_earlier_run(db, key):
    """Rows come and go, and lose their values, from one run to the next."""
    random, pool = np.random.default_rng(0), sales(90)
    for _ in range(5):
        frame = pool.sample(random.integers(40, 80), random_state=random).sort_values("id")
        frame = frame.assign(size=frame["size"].mask(random.random(len(frame)) < 0.1))
        db.execute("DROP TABLE IF EXISTS t")
        db.put("t", frame if key else frame.drop(columns="id"), key)
        run(db, keep_runs=1)
        stored = db.frame("SELECT actual, predicted, note FROM t_predictions ORDER BY actual")
        frame = frame.sort_values("price")
        np.testing.assert_array_equal(stored["actual"], frame["price"])
        np.testing.assert_allclose(stored["predicted"], oracle(frame).predict(frame))
        assert stored["note"].notna().tolist() == frame["size"].isna().tolist()
    assert stored_runs(db) == [4, 5]


@pytest.mark.parametrize("key", ["id", "code", None], ids=["number", "text", "numbered"])
def test_rows_that_keep_their_keys_are_updated_in_place(mysql, monkeypatch, key):
    """A row is added, another loses a value and gets it back, and one price is corrected."""
    outcomes, update = [], writer.update_in_place
    monkeypatch.setattr(writer, "BATCH_ROWS", 1000)
    monkeypatch.setattr(
        writer, "update_in_place", lambda *a, **k: outcomes.append(update(*a, **k)) or outcomes[-1]
    )
    whole = sales(2004).assign(code=[f"C{i:05}" for i in range(2004)])
    for night in range(5):
        frame = whole[: 2000 + night].copy()
        frame.loc[night, "size"] = None
        frame.loc[1500, "price"] += night
        mysql.execute("DROP TABLE IF EXISTS t")
        mysql.put("t", frame if key else frame.drop(columns=["id", "code"]))
        run(mysql, keep_runs=1, key=key)
        stored = mysql.frame("SELECT actual, predicted, note FROM t_predictions ORDER BY actual")
        frame = frame.sort_values("price")
        np.testing.assert_array_equal(stored["actual"], frame["price"])
        np.testing.assert_allclose(stored["predicted"], oracle(frame).predict(frame))
        assert stored["note"].notna().tolist() == frame["size"].isna().tolist()
    # The first two runs fill the two slots, and each later one has two whole batches.
    assert sum(outcomes) == 6


def test_another_table_that_shrinks_leaves_no_rows_behind(db):
    db.put("t", sales(), "id"), db.put("plans", sales(9), "id")
    run(db)
    for left in (9, 7, 5, 3):
        db.execute(f"DELETE FROM plans WHERE id > {left}")
        pipeline.predict("t", "plans", db=db.url)
        assert db.value("SELECT COUNT(*) FROM plans_predictions") == left


def test_size_and_work_stay_steady_and_the_key_is_used(db):
    rows = 3000
    db.put("t", sales(rows), "id")
    db.put("few", sales(5), "id")
    measured = []
    for number in range(1, RUNS + 1):
        run(db, force=True, formula=[FORMULA, "price ~ size"][number % 2])
        if number in (5, RUNS):
            documents = db.value("SELECT COUNT(DISTINCT run_id) FROM pipeline_documents")
            measured.append(
                (size_of_rows(db), documents, work(db, "SELECT SUM(residual) FROM t_predictions"))
            )
    assert measured[1] == pytest.approx(measured[0], rel=0.02)
    assert work(db, "SELECT * FROM t_predictions WHERE id = 7") < 10
    if db.is_sqlite:
        # It takes a table without statistics for one of a million rows.
        db.execute("ANALYZE few")
    for join in ("JOIN", "LEFT JOIN"):
        assert work(db, f"SELECT * FROM few {join} t_predictions AS p ON p.id = few.id") < 25


def test_views_join_on_segment_and_term_by_index(db):
    segments = 400
    frame = sales(segments * 6)
    db.put("t", frame.assign(shop=[f"shop {i % segments}" for i in range(len(frame))]), "id")
    run(db, formula="price ~ size", by="shop")
    joins = [
        "t_metrics AS a JOIN t_coefficients AS b ON b.segment = a.segment",
        "t_coefficients AS a LEFT JOIN t_metrics AS b ON b.segment = a.segment",
        "t_coefficients AS a JOIN t_coefficients AS b ON b.segment = a.segment AND b.term = a.term",
    ]
    for join in joins:
        assert work(db, f"SELECT COUNT(b.run_id) FROM {join}") < 20 * segments, join
    assert work(db, "SELECT * FROM t_coefficients WHERE segment = 'shop 7'") < 20


def test_a_new_key_gets_a_table_and_can_be_rolled_back(db, cli):
    db.put("t", sales(), "id")
    run(db, keep_runs=2), run(db, key="region,id")
    assert list(db.frame("SELECT * FROM t_predictions"))[:3] == ["run_id", "region", "id"]
    assert cli("rollback", "t", "--db", db.url).status == 0
    assert list(db.frame("SELECT * FROM t_predictions"))[:3] == ["run_id", "id", "actual"]
    assert db.rows("SELECT DISTINCT run_id FROM t_metrics") == [(1,)]
    run(db, key="region,id", force=True)
    assert stored_runs(db) == [2, 3]
    assert_tidy(db)


def test_store_scored_keeps_only_the_rows_without_a_target(db):
    frame = sales(80)
    db.put("t", frame.assign(price=frame["price"].where(frame["id"] <= 70)), "id")
    everything = run(db).metrics.drop(columns="run_id")
    pd.testing.assert_frame_equal(run(db, store="scored").metrics.drop(columns="run_id"), everything)
    stored = db.frame("SELECT id, predicted, kind FROM t_predictions ORDER BY id")
    assert (stored["id"].tolist(), set(stored["kind"])) == (list(range(71, 81)), {"scored"})
    np.testing.assert_allclose(stored["predicted"], oracle(frame[:70]).predict(frame[70:]))

    assert pipeline.predict("t", db=db.url).rows == 0
    more = sales(4, seed=2, first_id=81)
    append(db, "t", more.assign(price=[np.nan, np.nan, 1, 2]))
    db.execute("UPDATE t SET price = 100 WHERE id = 71")
    done = pipeline.predict("t", db=db.url)
    assert (done.rows, done.arrived, done.outdated, done.live["n"]) == (3, 1, 0, 1)
    assert [key for (key,) in db.rows("SELECT id FROM t_predictions ORDER BY id")] == list(range(71, 83))


def test_a_run_that_stores_no_rows_is_published_all_the_same(db, cli):
    db.put("t", sales(), "id")
    run(db, store="scored"), run(db, store="scored", formula="price ~ size")
    assert db.rows("SELECT * FROM t_predictions") == []
    assert db.rows("SELECT run_id, term FROM t_coefficients") == [(2, "Intercept"), (2, "size")]
    assert pipeline.show("t", db=db.url).predictions().empty
    for command in (("report", "t", "-o", "t.html"), ("export", "t", "--format", "sql"), ("rollback", "t")):
        outcome = cli(*command, "--db", db.url)
        assert outcome.status == 0, outcome.err
    assert db.rows("SELECT DISTINCT run_id FROM t_metrics") == [(1,)]
    append(db, "t", sales(2, first_id=61).assign(price=[np.nan, 1.0]))
    assert pipeline.predict("t", db=db.url).rows == 1


def test_a_mistyped_table_is_no_model(db, cli):
    db.put("t", sales(), "id")
    run(db)
    assert cli("run", "--table", "tt", "--db", db.url).status == 2
    assert db.rows("SELECT model FROM pipeline_runs") == [("t",)]
    db.execute("ALTER TABLE t RENAME TO gone")
    assert cli("run", "--table", "t", "--db", db.url).status == 2
    assert db.rows("SELECT status FROM pipeline_runs ORDER BY run_id") == [("published",), ("failed",)]


def test_a_users_table_keeps_the_name_of_a_view_that_is_not_essential(db, cli):
    db.put("t", sales(), "id"), db.put("t_drivers", sales(2)), db.put("t_forecasts", sales(2))
    outcome = cli("run", "--table", "t", "--db", db.url)
    assert outcome.status == 0, outcome.err
    assert "there is no view t_drivers" in outcome.err
    assert cli("drop", "t", "--yes", "--db", db.url).status == 0
    assert [db.value(f"SELECT COUNT(price) FROM t_{name}") for name in ("drivers", "forecasts")] == [2, 2]


@pytest.mark.parametrize(
    "definition",
    [
        "VIEW t_drivers AS SELECT id FROM t",
        "SQL SECURITY INVOKER VIEW t_drivers AS SELECT id FROM t LEFT JOIN mysql.db ON FALSE",
    ],
    ids=["readable", "unreadable"],
)
def test_a_users_view_is_left_alone_even_if_its_definition_is_hidden(mysql, cli, definition):
    mysql.put("t", sales(), "id")
    mysql.execute(f"CREATE {definition}")
    user, rights = mysql.name, "SELECT, INSERT, UPDATE, DELETE, CREATE, DROP, ALTER, CREATE VIEW"
    mysql.execute(f"CREATE USER {user} IDENTIFIED BY 'secret'", f"GRANT {rights} ON {mysql.name}.* TO {user}")
    try:
        for command in (("run", "--table", "t"), ("drop", "t", "--yes")):
            assert cli(*command, "--db", mysql.server.url(mysql.name, user, "secret")).status == 0
    finally:
        mysql.execute(f"DROP USER {user}")
    assert mysql.value("SELECT COUNT(id) FROM t_drivers") == 60


def test_a_failed_predict_of_another_table_leaves_its_name_free(db):
    def fail():
        raise pipeline.InputError("stopped")

    db.put("t", sales(), "id"), db.put("plans", sales(), "id")
    run(db)
    with pytest.raises(pipeline.InputError, match="stopped"), during("publish", fail):
        pipeline.predict("t", "plans", db=db.url)
    assert pipeline.run("plans", db=db.url).status == "published"
    assert_tidy(db)


def test_a_series_joins_back_by_segment_and_period(db):
    weeks = pd.date_range("2024-01-01", periods=20, freq="7D").date
    frame = sales(800).assign(shop=np.repeat(np.arange(40), 20), week=np.tile(weeks, 40))
    db.put("t", frame, "id")
    run(db, formula="price ~ trend(week)", by="shop", time="week", every="week")
    for join in ("JOIN", "LEFT JOIN"):
        query = (
            f"SELECT COUNT(p.actual) FROM t {join} t_predictions AS p ON p.shop = t.shop AND p.week = t.week"
        )
        assert db.value(query) == 800
        assert work(db, query) < 5 * 800
    assert work(db, "SELECT * FROM t_predictions WHERE shop = 7 AND week = '2024-01-08'") < 10


def test_a_series_that_grows_is_overwritten_on_several_connections(mysql, monkeypatch):
    """Each new week moves the rows of all later shops to other numbers."""
    monkeypatch.setattr(writer, "BATCH_ROWS", 50)
    weeks = pd.date_range("2024-01-01", periods=20, freq="7D").date
    frame = sales(800).assign(shop=np.repeat(np.arange(40), 20), week=np.tile(weeks, 40))
    series = {"formula": "price ~ trend(week)", "by": "shop", "time": "week", "every": "week"}
    for count in (12, 13, 20, 15):
        mysql.execute("DROP TABLE IF EXISTS t")
        mysql.put("t", frame[frame["week"] < weeks[0] + pd.Timedelta(weeks=count)], "id")
        run(mysql, **series, keep_runs=1, workers=4)
        stored = mysql.rows("SELECT shop, week, actual FROM t_predictions ORDER BY 1, 2")
        assert stored == mysql.rows("SELECT shop, week, price FROM t ORDER BY 1, 2")
