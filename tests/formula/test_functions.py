"""Every registered function goes through the fit, the stored JSON, the SQL export and the workbook."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

from pipeline.formula.functions import FUNCTIONS, Logarithm
from tests.export.scoring import assert_as_stored, exported, scored
from tests.export.test_workbook import recalculated
from tests.sales import append

ARGUMENTS = {"number": "x", "date": "day", "anything": "size"}
CALLS = [f"y ~ {name}({ARGUMENTS[function.takes]})" for name, function in FUNCTIONS.items()]
TARGETS = [f"{name}(y) ~ x" for name, function in FUNCTIONS.items() if isinstance(function, Logarithm)]


def table(rows=120):
    """The last rows have no target, and the very last an x outside some functions' domains."""
    random = np.random.default_rng(5)
    days = pd.Timestamp("2023-12-10") + pd.to_timedelta(np.arange(rows) % 40, "D")
    frame = pd.DataFrame(
        {
            "id": np.arange(rows),
            "x": random.gamma(2, 3, rows),
            "size": random.integers(1, 5, rows),
            "day": days + pd.to_timedelta(random.integers(8, 12, rows) * 60 + 30, "min"),
            "y": random.gamma(5, 2, rows),
        }
    )
    frame.loc[rows - 5 :, "y"] = None
    frame.loc[rows - 1, "x"] = -3.0
    return frame


def options(formula):
    calendar = ["--holidays", "US"] if "holiday(" in formula else []
    return "--table", "t", "--formula", formula, *calendar


def predictions(db, view):
    return np.array([value for (value,) in db.rows(f"SELECT predicted FROM {view} ORDER BY id")], float)


@pytest.mark.parametrize("formula", CALLS + TARGETS)
def test_the_stored_model_and_the_sql_give_the_fits_predictions(db, cli, formula):
    frame = table()
    db.put("t", frame, "id")
    select = exported(cli, db, "m", *options(formula))
    assert_as_stored(db, "m", scored(db, select))

    # `predict` has only the stored JSON to go by.
    append(db, "t", frame.assign(id=frame["id"] + len(frame)))
    outcome = cli("predict", "m", "--db", db.url)
    assert outcome.status == 0, outcome.err
    fitted, later = np.split(predictions(db, "m_predictions"), 2)
    assert np.isfinite(fitted[:-1]).all()
    np.testing.assert_array_equal(later, fitted)


def test_the_workbook_recalculates_to_the_fits_predictions_or_is_refused(sqlite, cli):
    sqlite.put("t", table(), "id")
    books, expected = {}, {}
    for number, formula in enumerate(CALLS + TARGETS):
        name = f"m{number}"
        ran = cli("run", "--db", sqlite.url, "--name", name, *options(formula))
        assert ran.status == 0, ran.err
        outcome = cli("export", name, "--db", sqlite.url, "-o", f"{name}.xlsx")
        if outcome.status:
            assert outcome.status == 2
            assert f"no formula for {formula.removeprefix('y ~ ').partition('(')[0]}()" in outcome.err
        else:
            books[formula] = openpyxl.load_workbook(f"{name}.xlsx")
            expected[formula] = predictions(sqlite, f"{name}_predictions")[:-5]
    for formula, book in zip(books, recalculated(*books.values()), strict=True):
        found = [cell.value for cell in book["Predictions"]["B"][1:]]
        assert found == pytest.approx(expected[formula], rel=1e-6), formula
