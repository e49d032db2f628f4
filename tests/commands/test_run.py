"""The main job: what is published, and the small inputs that break tools of this kind."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pipeline
from pipeline.dataset import spool
from pipeline.results.rows import writer
from tests.sales import estimates, oracle, row_tables, sales, shown_run, statuses

COLUMNS = {
    "predictions": "run_id id actual predicted residual predicted_low predicted_high kind note",
    "metrics": "run_id segment split method n mse rmse mae r2 wape bias coverage baseline_rmse baseline_wape",
    "coefficients": "run_id segment term estimate std_error t_value p_value "
    "estimate_low estimate_high vif note",
    "diagnostics": "run_id segment name statistic p_value verdict",
}


def test_the_four_views(db, monkeypatch):
    monkeypatch.setattr(spool, "PARTITION_ROWS", 25)
    monkeypatch.setattr(writer, "BATCH_ROWS", 7)
    frame = sales()
    db.put("t", frame, "id")
    result, expected = pipeline.run("t", db=db.url), oracle(frame)
    for view, columns in COLUMNS.items():
        assert list(db.frame(f"SELECT * FROM t_{view}")) == columns.split()
    stored = db.frame("SELECT * FROM t_predictions ORDER BY id")
    band = expected.get_prediction().summary_frame()
    np.testing.assert_allclose(
        stored[["predicted", "predicted_low", "predicted_high"]], band.iloc[:, [0, 4, 5]]
    )
    np.testing.assert_allclose(stored["residual"], expected.resid)
    assert stored["actual"].tolist() == frame["price"].tolist()
    assert set(stored["kind"]) == {"fitted"}
    assert db.value("SELECT mse FROM t_metrics WHERE split = 'train'") == pytest.approx(expected.ssr / 60)
    assert estimates(db, "t") == dict(
        zip(result.coefficients["term"], result.coefficients["estimate"], strict=True)
    )
    assert result.predictions().sort_values("id")["predicted"].tolist() == stored["predicted"].tolist()


def test_kind_compares_with_text_in_any_collation(mysql):
    mysql.put("t", sales(), "id")
    pipeline.run("t", db=mysql.url)
    for names in ("utf8mb4 COLLATE utf8mb4_unicode_ci", "latin1", "utf8mb3"):
        with mysql.connect() as connection, connection.cursor() as cursor:
            cursor.execute(f"SET NAMES {names}")
            assert cursor.execute("SELECT 1 FROM t_predictions WHERE kind = 'fitted'") == 60


def test_a_null_feature_in_one_of_six_rows(db):
    db.put(
        "t",
        pd.DataFrame({"id": [6, 5, 4, 3, 2, 1], "x": [1, 2, None, 4, 5, 7], "y": [2, 4, 9, 8, 10, None]}),
        "id",
    )
    result = pipeline.run("t", db=db.url, features="x")
    rows = db.rows("SELECT id, actual, ROUND(predicted, 9), kind, note FROM t_predictions ORDER BY id DESC")
    assert rows[1:4] == [
        (5, 4, 4, "fitted", None),
        (4, 9, None, "scored", "x is missing"),
        (3, 8, 8, "fitted", None),
    ]
    assert (len(rows), rows[5]) == (6, (1, None, 14, "scored", "x is outside its fitted range, 1 to 5"))
    assert result.summary["notes"] == {"x is missing": 1, "x is outside its fitted range, 1 to 5": 1}
    assert result.summary["not_fitted"] == {"y is missing": 1}


def test_a_level_that_was_not_fitted_is_not_predicted(db):
    db.put("t", pd.DataFrame({"id": range(5), "g": list("AABBC"), "y": [1, 2, 5, 6, None]}), "id")
    pipeline.run("t", db=db.url)
    assert db.rows("SELECT predicted, note FROM t_predictions WHERE id = 4") == [
        (None, "g has a level that was not fitted")
    ]


def test_without_a_key_identical_rows_are_both_predicted(db):
    db.put("t", pd.DataFrame({"shop_id": [7, 7, 8, 8], "x": [1.0, 1, 2, 4], "y": [3.0, 3, 5, 9]}))
    assert pipeline.run("t", db=db.url).summary["key"] == []
    rows = db.rows("SELECT shop_id, x, ROUND(predicted, 9) FROM t_predictions ORDER BY x")
    assert rows == [(7, 1, 3), (7, 1, 3), (8, 2, 5), (8, 4, 9)]


def test_a_composite_key_a_view_and_a_condition(db):
    frame = sales().assign(id=np.arange(60) // 3)
    db.put("t", frame, ["region", "id"])
    db.execute("CREATE VIEW v AS SELECT * FROM t")
    assert pipeline.run("t", db=db.url, features="size").summary["key"] == ["region", "id"]
    assert (
        db.value("SELECT COUNT(*) FROM t JOIN t_predictions p USING (region, id) WHERE price = actual") == 60
    )
    pipeline.run("v", db=db.url, where="id < 10", key="ID,Region", features="size")
    assert list(estimates(db, "v").values()) == pytest.approx(
        oracle(frame[:30], "price ~ size").params.tolist()
    )


def test_a_key_with_duplicates_is_refused(db, cli):
    db.put("t", sales().assign(code=[f"k{min(i, 58)}" for i in range(60)]))
    outcome = cli("run", "--db", db.url, "--table", "t", "--key", "code")
    assert outcome.status == 2, outcome.err
    assert '"k58" occurs twice' in outcome.err


def test_a_key_that_only_the_collation_repeats_is_refused(mysql, cli):
    mysql.put("t", sales().assign(code=["Shop", *(f"k{i}" for i in range(58)), "shop"]))
    outcome = cli("run", "--db", mysql.url, "--table", "t", "--key", "code")
    assert outcome.status == 2, outcome.err
    assert "'shop' occurs twice" in outcome.err.lower()
    assert (row_tables(mysql), statuses(mysql)) == ([], ["failed"])


def test_decimals_floats_and_tiny_coefficients_stay_exact(mysql):
    mysql.execute(
        "CREATE TABLE t (id INT PRIMARY KEY, x DOUBLE, f FLOAT, price DECIMAL(10,2))",
        "INSERT INTO t VALUES (1, 2e12, 1234567, 3.01), (2, 4e12, 1, 6.01), (3, 8e12, 2, 12.01)",
    )
    pipeline.run("t", db=mysql.url, features="x")
    assert estimates(mysql, "t")["x"] == pytest.approx(1.5e-12, rel=1e-15, abs=0)
    assert mysql.rows("SELECT actual FROM t_predictions ORDER BY id") == [(3.01,), (6.01,), (12.01,)]
    pipeline.run("t", db=mysql.url, name="f", formula="f ~ x")
    assert mysql.value("SELECT MAX(actual) FROM f_predictions") == 1234567


def test_zero_dates_are_missing_values(mysql):
    dates = ["2016-01-01", "2016-01-02", "2016-01-04", "0000-00-00", "2016-00-00"]
    values = ", ".join(f"({i}, '{date}', {[1, 3, 7, 50, 60][i]})" for i, date in enumerate(dates))
    mysql.execute(
        "SET sql_mode = ''", "CREATE TABLE t (id INT, d DATE, y INT)", f"INSERT INTO t VALUES {values}"
    )
    result = pipeline.run("t", db=mysql.url, formula="y ~ trend(d)")
    assert result.summary["notes"] == {"d is missing": 2}
    assert estimates(mysql, "t")["trend(d)"] == pytest.approx(2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("DELETE FROM t", "t has no rows"),
        ("DELETE FROM t WHERE id > 3", "fewer usable rows (3) than the model has terms (4)"),
        ("UPDATE t SET price = NULL", "price is missing in 60"),
    ],
)
def test_data_that_cannot_be_fitted_leave_the_published_run(db, cli, change, message):
    db.put("t", sales(), "id")
    pipeline.run("t", db=db.url)
    db.execute(change)
    outcome = cli("run", "--db", db.url, "--table", "t")
    assert outcome.status == 2, outcome.err
    assert message in outcome.err
    assert (shown_run(db, "t"), db.value("SELECT COUNT(*) FROM t_predictions")) == (1, 60)
    assert message in db.value("SELECT error FROM pipeline_runs WHERE status = 'failed'")


def test_odd_names_work_and_stay_text(db):
    frame = sales().rename(columns={"id": "actual", "size": "my col", "price": "giá", "region": "a`b"})
    frame["a`b"] = frame["a`b"].replace({"north": "O'Brien\\", "west": "x'); DROP TABLE t; --"})
    frame = frame.assign(**{"run_id": 1, "order": np.arange(60) % 7, "50%": np.arange(60) % 4, "^.*$": 1.5})
    db.put("my :table%", frame, ["actual", "run_id"])
    result = pipeline.run("my :table%", db=db.url, target="GIÁ", features=["my col", "a`b", "order", "50%"])
    terms = ["Intercept", "my col", "a`b[O'Brien\\]", "a`b[x'); DROP TABLE t; --]", "order", "50%"]
    assert sorted(db.frame("SELECT * FROM `my :table%_coefficients`")["term"]) == sorted(terms)
    stored = db.frame("SELECT * FROM `my :table%_predictions` ORDER BY source_actual")
    assert list(stored)[:4] == ["run_id", "source_actual", "source_run_id", "actual"]
    assert stored["actual"].tolist() == frame["giá"].tolist() == result.predictions()["actual"].tolist()


@settings(max_examples=15)
@given(
    keys=st.lists(st.text(max_size=20).map("<{}>".format), min_size=3, max_size=3, unique=True),
    values=st.lists(st.floats(1e-100, 1e100), min_size=3, max_size=3),
)
def test_any_key_and_value_is_stored_bit_for_bit(db, keys, values):
    frame = pd.DataFrame({"k": [f"{i}{key}" for i, key in enumerate(keys)], "x": [1, 5, 7], "y": values})
    db.execute("DROP TABLE IF EXISTS t")
    db.put("t", frame, "k")
    pipeline.run("t", db=db.url, keep_runs=1)
    assert db.rows("SELECT k, actual FROM t_predictions ORDER BY k") == list(
        zip(frame["k"], values, strict=True)
    )


@pytest.mark.parametrize("suffix", ["predictions", "metrics"])
@pytest.mark.parametrize("kind", ["TABLE", "VIEW"])
def test_a_users_table_or_view_with_a_results_name_is_untouched(db, cli, kind, suffix):
    db.put("t", sales(), "id")
    db.execute(f"CREATE {kind} t_{suffix} AS SELECT id AS run_id FROM t WHERE id = 1")
    outcome = cli("run", "--db", db.url, "--table", "t")
    assert outcome.status == 2, outcome.err
    assert "--name" in outcome.err
    assert db.rows(f"SELECT * FROM t_{suffix}") == [(1,)]


def test_a_table_name_of_64_characters(db, cli):
    db.put("t" * 64, sales(), "id")
    outcome = cli("run", "--db", db.url, "--table", "t" * 64)
    assert outcome.status == 2, outcome.err
    assert "--name" in outcome.err
    assert db.tables() == {"t" * 64}
    assert cli("run", "--db", db.url, "--table", "t" * 64, "--name", "n" * 51).status == 0


def test_a_key_too_wide_for_an_index(mysql):
    mysql.put("t", sales().assign(code=[f"{i:0900}" for i in range(60)]))
    pipeline.run("t", db=mysql.url, key="code")
    assert mysql.value("SELECT COUNT(*) FROM t JOIN t_predictions USING (code) WHERE price = actual") == 60


@pytest.mark.parametrize("way", ["to sqlite", "to mysql"])
def test_results_go_to_another_database(mysql, sqlite, way):
    source, results = (mysql, sqlite) if way == "to sqlite" else (sqlite, mysql)
    frame = sales().assign(id=[f"k{i}" for i in range(60)], day=pd.Timestamp("2024-01-31").date())
    source.put("t", frame, ["id", "day"])
    pipeline.run("t", db=source.url, results_db=results.url)
    assert source.tables() == {"t"}
    stored = results.frame("SELECT * FROM t_predictions").set_index("id").loc[frame["id"]]
    np.testing.assert_allclose(stored["predicted"], oracle(frame).fittedvalues)
    assert set(map(str, stored["day"])) == {"2024-01-31"}
    assert pipeline.predict("t", db=source.url, results_db=results.url).rows == 0
