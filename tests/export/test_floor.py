"""A floor, and a log target with zeros, in the SQL export and the workbook."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

from tests.export.scoring import check
from tests.export.test_workbook import export, recalculated

JOBS = {
    "y ~ x": "0",
    "log(y) ~ x": "2.5",
    "log1p(y) ~ spline(x, 2)": "0.5",
}


def table():
    random = np.random.default_rng(4)
    x = random.uniform(0, 10, 80)
    y = np.maximum(x**2 - 12 + random.normal(0, 3, 80), 0)
    return pd.DataFrame({"id": range(80), "x": x, "g": ["a", "b"] * 40, "y": y})


@pytest.mark.parametrize("formula", JOBS)
def test_the_sql_holds_the_floor(db, cli, formula):
    db.put("t", table(), "id")
    found = check(cli, db, "m", "--table", "t", "--by", "g", "--formula", formula, "--floor", JOBS[formula])
    assert found.min() == float(JOBS[formula])


def test_the_workbook_recalculates_to_the_stored_predictions(sqlite, cli):
    sqlite.put("t", table(), "id")
    books, expected = [], []
    for number, (formula, floor) in enumerate(JOBS.items()):
        name = f"m{number}"
        export(cli, sqlite, name, "--table", "t", "--formula", formula, "--floor", floor)
        books.append(openpyxl.load_workbook(f"{name}.xlsx"))
        fitted = sqlite.rows(f"SELECT predicted FROM {name}_predictions WHERE kind = 'fitted' ORDER BY id")
        expected.append([value for (value,) in fitted])
    for book, stored in zip(recalculated(*books), expected, strict=True):
        assert [cell.value for cell in book["Predictions"]["B"][1:]] == pytest.approx(stored, rel=1e-9)


def test_the_workbook_leaves_a_wild_target_out_of_the_smearing(sqlite, cli):
    frame = table()
    frame.loc[frame["y"].idxmax(), "y"] = 1e9
    sqlite.put("t", frame, "id")
    export(cli, sqlite, "m", "--table", "t", "--formula", "log1p(y) ~ spline(x, 2)")
    (book,) = recalculated(openpyxl.load_workbook("m.xlsx"))
    stored = [value for (value,) in sqlite.rows("SELECT predicted FROM m_predictions ORDER BY id")]
    assert max(stored) < 1000
    assert [cell.value for cell in book["Predictions"]["B"][1:]] == pytest.approx(stored, rel=1e-9)
