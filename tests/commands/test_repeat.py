"""Later runs of a model: its definition, unchanged data, gates, rollback, pruning and drop."""

import pytest

import pipeline
from tests.sales import append, estimates, kept_runs, row_tables, sales, shown_run, statuses, stored_runs


@pytest.fixture
def run(db):
    db.put("t", sales(), "id")
    return lambda **options: pipeline.run("t", db=db.url, **options)


def test_the_same_command_twice_writes_nothing(db, run):
    first = run()
    second = run()
    assert (second.status, statuses(db), stored_runs(db)) == ("unchanged", ["published", "unchanged"], [1])
    assert second.coefficients.equals(first.coefficients)
    assert (len(second.predictions()), db.value("SELECT COUNT(*) FROM t_predictions")) == (60, 60)
    assert (run(force=True).status, shown_run(db, "t")) == ("published", 3)


def test_content_decides_whether_data_changed(db, run):
    run()
    db.execute("DROP TABLE t")
    db.put("t", sales()[::-1].assign(unused=1), "id")
    assert run().status == "unchanged"
    swapped = sales()
    swapped.loc[[0, 1], "price"] = swapped.loc[[1, 0], "price"].to_numpy()
    db.execute("DROP TABLE t")
    db.put("t", swapped, "id")
    assert run().status == "published"
    assert run(ridge=1).status == "published"


def test_a_bare_run_repeats_the_definition(db, run):
    run(features="size", std_errors="robust", where="id > 5")
    db.execute("ALTER TABLE t ADD COLUMN extra INT", "UPDATE t SET extra = id % 7, price = price + 1")
    result = run()
    assert (result.status, result.summary["formula"], result.summary["rows"]["read"]) == (
        "published",
        "price ~ size",
        55,
    )
    assert '"std_errors":"robust"' in db.value("SELECT definition FROM pipeline_runs WHERE run_id = 2")
    assert run(name="t", target="price").summary["formula"] == "price ~ size + region + extra"


@pytest.mark.parametrize("change", [{"target": "size"}, {"where": "id > 5"}])
def test_another_target_or_source_needs_a_name(db, run, change):
    run()
    with pytest.raises(pipeline.InputError, match="--name t to replace it"):
        run(**change)
    assert shown_run(db, "t") == 1
    assert run(name="T", **change).model == "t"


def test_a_table_does_not_take_over_a_model_of_its_name(db, run):
    db.put("u", sales(seed=2), "id")
    run(name="u")
    with pytest.raises(pipeline.InputError, match="another --table: t, not u"):
        pipeline.run("u", db=db.url)


def test_another_source_database_needs_a_name(mysql, sqlite):
    for database in (mysql, sqlite):
        database.put("t", sales(), "id")
    pipeline.run("t", db=mysql.url)
    with pytest.raises(pipeline.InputError, match="another source database"):
        pipeline.run("t", db=sqlite.url, results_db=mysql.url)
    with pytest.raises(pipeline.InputError, match="was fitted on"):
        pipeline.predict("t", db=sqlite.url, results_db=mysql.url)


def test_a_model_of_a_query_is_repeated_by_its_name(db, run):
    pipeline.run(query="SELECT id, size, price FROM t", name="q", db=db.url)
    assert pipeline.run(name="q", db=db.url).status == "unchanged"


def test_a_rejected_run_is_recorded_and_not_published(db, run, cli):
    run()
    before = estimates(db, "t")
    db.execute("UPDATE t SET price = id % 2")
    gates = ("--require", "n > 10", "--require", "rmse < baseline_rmse")
    outcome = cli("run", "--db", db.url, "--table", "t", "--json", *gates)
    assert (outcome.status, outcome.json["status"]) == (3, "rejected")
    assert '"rmse < baseline_rmse" fails: rmse is 0.5' in outcome.err
    assert (estimates(db, "t"), stored_runs(db), statuses(db)) == (before, [1], ["published", "rejected"])
    assert db.value("SELECT rmse FROM pipeline_metrics WHERE run_id = 2 AND split = 'test'") > 0.5


def test_gates_hold_for_unchanged_data_too(run):
    run(require="r2 >= 0.9")
    with pytest.raises(pipeline.Rejected, match=r"r2 is 0\.9"):
        run(require=["r2 > 0.9999"])


def test_rollback(db, run, cli):
    kept = []
    for number in range(3):
        append(db, "t", sales(5, seed=number, first_id=100 + 10 * number))
        run()
        kept.append(estimates(db, "t"))
    for arguments, shown in (([], 2), ([], 1), (["--to", 3], 3)):
        assert cli("rollback", "t", "--db", db.url, *arguments).status == 0
        assert (shown_run(db, "t"), estimates(db, "t")) == (shown, kept[shown - 1])
        assert db.value("SELECT COUNT(*) FROM t_predictions") == 60 + 5 * shown
    outcome = cli("rollback", "t", "--db", db.url, "--to", 9)
    assert outcome.status == 2, outcome.err
    assert "3, 2, 1" in outcome.err


def test_keep_runs_bounds_predictions_and_not_history(db, run):
    first = run(keep_runs=4)
    for _ in range(4):
        run(force=True)
    assert kept_runs(db) == [2, 3, 4, 5]
    run(keep_runs=1)
    assert (kept_runs(db), len(stored_runs(db)), shown_run(db, "t")) == ([5], 2, 5)
    for table in ("metrics", "coefficients", "diagnostics"):
        assert db.value(f"SELECT COUNT(DISTINCT run_id) FROM pipeline_{table}") == 5
    with pytest.raises(pipeline.InputError, match="no longer kept"):
        first.predictions()


def test_a_rollback_does_not_bring_back_an_older_keep_runs(db, run, cli):
    run(keep_runs=1), run(keep_runs=9, force=True), run(force=True)
    cli("rollback", "t", "--to", 1, "--db", db.url)
    assert (run().status, kept_runs(db)) == ("unchanged", [1, 2, 3])


def test_a_new_key_or_formula_keeps_the_rest(db, run):
    run(features="size", where="id > 5")
    assert run(key="region,id").summary["formula"] == "price ~ size"
    result = pipeline.run(name="t", formula="price ~ region", db=db.url)
    assert (result.summary["rows"]["read"], result.summary["key"]) == (55, ["region", "id"])


def test_a_view_that_was_dropped_comes_back(db, run):
    run(features="size")
    db.execute("DROP VIEW t_metrics")
    assert (run().status, db.value("SELECT COUNT(*) FROM t_metrics")) == ("unchanged", 2)
    db.execute("DROP VIEW t_predictions")
    assert (run().status, list(estimates(db, "t"))) == ("unchanged", ["Intercept", "size"])
    db.execute(f"DROP TABLE {row_tables(db)[-1]}")
    assert (run().status, shown_run(db, "t")) == ("published", 4)


def test_drop_removes_one_model_whole(db, run, cli):
    run(name="other")
    db.put("plans", sales(5), "id")
    tables = db.tables()
    counts = {name: db.value(f"SELECT COUNT(*) FROM {name}") for name in tables}
    run(), run(solver="gd"), pipeline.predict("t", "plans", db=db.url)
    refused = cli("drop", "t", "--db", db.url)
    assert refused.status == 2, refused.err
    assert "--yes" in refused.err
    assert shown_run(db, "t") == 3
    assert cli("drop", "t", "--db", db.url, "--yes").status == 0
    assert {name: db.value(f"SELECT COUNT(*) FROM {name}") for name in db.tables()} == counts
