"""Rows unlike the fitted ones: `--unseen nearest`, and the note on an input that is out of range."""

import numpy as np
import pandas as pd
import pytest

from tests.export.scoring import check
from tests.sales import append

NEAREST = "--unseen", "nearest"


def fitted_rows(rows=240):
    """No row has both g = b and h = v, or both g = b and a price above 50."""
    random = np.random.default_rng(8)
    frame = pd.DataFrame(
        {
            "k": random.choice([1.0, 2.0, 6.0, *range(10, 50, 2)], rows),
            "g": random.choice(["a", "b"], rows),
            "h": random.choice(["u", "v"], rows),
            "price": np.append([10, 100], random.uniform(10, 100, rows - 2)),
            "y": random.gamma(9, 2, rows),
        }
    )
    frame.loc[:1, "g"] = "a"
    frame.loc[frame["g"] == "b", "h"] = "u"
    frame.loc[frame["g"] == "b", "price"] = frame["price"] * 0.4 + 10
    return frame


def predict(db, cli, formula, later, *options):
    """The predictions and notes of the `later` rows, on which the run, the SQL and `predict` must agree."""
    new = pd.DataFrame([{"k": 1.0, "g": "a", "h": "u", "price": 20.0, "y": np.nan} | row for row in later])
    frame = pd.concat([fitted_rows(), new], ignore_index=True).reset_index(names="id")
    db.put("t", frame, "id")
    check(cli, db, "m", "--table", "t", "--formula", formula, *options)
    append(db, "t", frame.tail(len(new)).assign(id=lambda rows: rows["id"] + len(new)))
    outcome = cli("predict", "m", "--db", db.url)
    assert outcome.status == 0, outcome.err
    rows = db.rows("SELECT predicted, note FROM m_predictions WHERE actual IS NULL ORDER BY id")
    assert rows[: len(new)] == rows[len(new) :]
    return list(zip(*rows[: len(new)], strict=True))


def test_a_new_number_takes_the_nearest_level(db, cli):
    nearest = {-9: 1, 3: 2, 4: 2, 4.5: 6, 27: 26, 47.5: 48, 1e9: 48}
    values, notes = predict(db, cli, "y ~ C(k)", [{"k": k} for k in (*nearest, np.nan)], *NEAREST)
    means = fitted_rows().groupby("k")["y"].mean()
    assert values[:-1] == pytest.approx([means[k] for k in nearest.values()])
    assert set(notes[:-1]) == {"k has a level that was not fitted: the nearest stands in"}
    assert values[-1] is None


def test_a_null_in_a_category_that_is_also_a_number_is_one_fault(db, cli):
    _, notes = predict(db, cli, "y ~ C(k) + k:price", [{"k": np.nan}], *NEAREST)
    assert notes == ("k is missing",)


def test_a_null_takes_the_level_nearest_the_mean_where_means_fill_gaps(db, cli):
    values, _ = predict(db, cli, "y ~ C(k)", [{"k": np.nan}], *NEAREST, "--missing", "mean")
    frame = fitted_rows()
    level = frame["k"][(frame["k"] - frame["k"].mean()).abs().idxmin()]
    assert values[0] == pytest.approx(frame["y"][frame["k"] == level].mean())


def test_an_empty_cell_takes_the_sum_of_its_main_effects(db, cli):
    values, notes = predict(db, cli, "y ~ g * h", [{"g": "b", "h": "v"}, {"g": "new"}], *NEAREST)
    means = fitted_rows().groupby(["g", "h"])["y"].mean()
    assert values[0] == pytest.approx(means["b", "u"] + means["a", "v"] - means["a", "u"])
    assert "lack this combination" in notes[0]
    assert values[1] is None


def test_a_segments_spline_is_flat_where_it_has_no_rows(db, cli):
    later = [{"g": "b", "price": 90.0}, {"g": "b", "price": 100.0}]
    values, notes = predict(db, cli, "y ~ spline(price, 7)", later, *NEAREST, "--by", "g")
    assert values[0] == pytest.approx(values[1])
    assert "lack this combination" in notes[0]


def test_an_undefined_input_takes_the_lowest_fitted_value(db, cli):
    values, notes = predict(db, cli, "y ~ log(price)", [{"price": 0.0}, {"price": 10.0}], *NEAREST)
    assert values[0] == pytest.approx(values[1])
    assert "log(price) is undefined: the nearest fitted value stands in" in notes[0]


def test_a_new_or_missing_date_takes_a_fitted_level(db, cli):
    days = ["2022-05-01", "2022-06-01", "2023-05-01", "2023-06-01", "2031-01-01", None]
    db.put("t", pd.DataFrame({"id": range(6), "d": days, "y": [1, 2, 7, 9, None, 50]}), "id")
    check(cli, db, "m", "--table", "t", "--formula", "y ~ year(d)", *NEAREST)
    new, missing = db.rows("SELECT predicted, kind, note FROM m_predictions WHERE id > 3 ORDER BY id")
    assert new == (
        pytest.approx(8),
        "scored",
        "year(d) has a level that was not fitted: the nearest stands in",
    )
    assert missing == (pytest.approx(1.5), "scored", "d is missing: the first level stands in")


def test_by_default_such_rows_have_no_prediction(db, cli):
    later = [{"k": 3}, {"g": "b", "h": "v"}, {"price": 0.0}]
    values, notes = predict(db, cli, "y ~ C(k) + g * h + log(price)", later)
    assert values == (None, None, None)
    assert all(notes)


def test_a_note_names_an_input_that_is_far_out_of_range(db, cli):
    later = [{"price": price} for price in (0.5, 4.0, 120.0, 9.0, 105.0)]
    values, notes = predict(db, cli, "log(y) ~ log(price) + k", later)
    assert None not in values
    assert notes == (*["price is outside its fitted range, 10 to 100"] * 3, None, None)
    assert db.value("SELECT COUNT(note) FROM m_predictions WHERE actual IS NOT NULL") == 0
