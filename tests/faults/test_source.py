"""A source that changes its shape, and SQL that tries to change the source."""

from pathlib import Path

import pytest

from pipeline.dataset.columns import Column
from pipeline.db.address import parse
from pipeline.db.mysql import bulk
from pipeline.errors import InputError
from pipeline.monitor import RunMonitor
from tests.faults.checks import HANG_SECONDS, READ, assert_failed, assert_tidy, run_arguments, whole_run
from tests.sales import append, estimates, sales

DROPPED = ["ALTER TABLE sales DROP COLUMN size"]
SIZE_AS_TEXT = [
    "ALTER TABLE sales MODIFY size VARCHAR(40)",
    "UPDATE sales SET size = CONCAT(ROUND(size, -1), ' m2')",
]
PRICE_AS_TEXT = ["ALTER TABLE sales MODIFY price VARCHAR(40)", "UPDATE sales SET price = CONCAT('$', price)"]
REGION_AS_NUMBER = ["UPDATE sales SET region = id % 3", "ALTER TABLE sales MODIFY region INT"]
CHANGES = pytest.mark.parametrize(
    ("change", "column"),
    [(DROPPED, "size"), (SIZE_AS_TEXT, "size"), (PRICE_AS_TEXT, "price"), (REGION_AS_NUMBER, "region")],
    ids=["dropped", "number to text", "target to text", "text to number"],
)


@CHANGES
def test_a_column_changed_between_runs_is_named(published, cli, change, column):
    append(published, "sales", sales(50, first_id=501))
    published.execute(*change)
    assert_failed(cli("run", "--table", "sales", "--db", published.url), 2, column)
    # To `predict`, a number in place of a category is an unseen level.
    if change is not REGION_AS_NUMBER:
        assert_failed(cli("predict", "sales", "--db", published.url), 2, column)
    assert whole_run(published, 500) == 1
    assert_tidy(published)


def test_force_fits_a_retyped_column_as_it_now_is(published, cli):
    published.execute(*REGION_AS_NUMBER)
    assert cli(*run_arguments(published.url)).status == 0
    assert "region" in estimates(published, "sales")


@CHANGES
def test_a_column_changed_as_the_read_begins_fails_the_run(published, proxy, cli, read_path, change, column):
    struck = proxy.at(READ, lambda: published.execute(*change))
    outcome = cli(*run_arguments(proxy.url(published.name)))
    struck.result(HANG_SECONDS)
    assert_failed(outcome, 75, column)
    assert whole_run(published, 500) == 1
    assert_tidy(published)


@pytest.fixture
def trap(published):
    """The function `bump()` changes a table, and one that no rollback restores."""
    published.execute(
        "CREATE TABLE calls (n INT PRIMARY KEY AUTO_INCREMENT) ENGINE=MyISAM",
        "CREATE FUNCTION bump() RETURNS INT DETERMINISTIC BEGIN INSERT INTO calls VALUES (); RETURN 1; END",
    )
    yield published
    assert published.value("SELECT COUNT(*) FROM calls") == 0
    assert published.value("SELECT COUNT(*) FROM sales") == 500


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (("--table", "sales", "--where", "bump() = 1"), "READ ONLY"),
        (("--query", "SELECT *, bump() AS b FROM sales"), "READ ONLY"),
        (("--query", "DELETE FROM sales"), "syntax"),
        (("--table", "sales", "--where", "1); DELETE FROM sales WHERE (1"), "syntax"),
    ],
)
def test_a_users_sql_cannot_change_data(trap, cli, read_path, source, words):
    assert_failed(cli("run", "--db", trap.url, "--name", "m", *source), 2, words)


def test_the_bulk_session_is_read_only_by_itself(trap):
    """In a run, the other connection refuses the statement before this one sees it."""
    column = Column("b", "integer", "int", "INT")
    with pytest.raises(InputError, match="READ ONLY"):
        bulk.read(parse(trap.url), False, "SELECT bump() AS c0 FROM sales", [column], Path(), RunMonitor())


@pytest.mark.parametrize(
    "query", ["DELETE FROM sales RETURNING *", "SELECT 1); DELETE FROM sales; SELECT (1"]
)
def test_a_query_cannot_change_a_sqlite_file(sqlite, cli, query):
    sqlite.put("sales", sales())
    assert_failed(cli("run", "--db", sqlite.url, "--name", "m", "--query", query), 2, "--query")
    assert sqlite.value("SELECT COUNT(*) FROM sales") == 60
