"""The accuracy table of `make bench`."""

import pandas as pd
import pytest

from benchmarks import accuracy_tables
from tests.fitting.choose.tables import bent


def test_the_table_compares_the_chosen_model_with_boosting(tmp_path):
    frame = bent(400)
    frame.assign(is_test=frame.pop("id") % 4 // 3).to_csv(tmp_path / "bent.csv.gz", index=False)
    name, rows, boosting, plain, chosen = accuracy_tables.table(tmp_path).splitlines()[2].split("|")[1:6]
    assert (name.strip(), int(rows)) == ("bent", 400)
    # The noise has a standard deviation of 1.
    assert 0.8 < float(chosen) < float(boosting) < float(plain)


def test_a_missing_prediction_counts_against_its_side():
    frame = pd.DataFrame({"y": [10.0, 1, 2, 3, 4, 5], "is_test": [0, 1, 1, 1, 1, 1]})
    point = frame["y"][1:].mask(frame["y"] == 5)
    predictions = pd.DataFrame({"predicted": point, "predicted_low": point - 1, "predicted_high": point + 1})
    found = accuracy_tables.accuracy(frame, predictions)
    assert (found.rmse, found.coverage, found.width) == pytest.approx((5**0.5, 0.8, 2))


def test_an_absent_folder_is_skipped_with_a_word(tmp_path):
    assert "skipped" in accuracy_tables.table(tmp_path / "absent")


@pytest.mark.reference
@pytest.mark.parametrize(("name", "boosting"), [("advertising", 0.803), ("credit", 101), ("bigmart", 1097)])
def test_the_bare_run_beats_boosting_on_small_real_tables(shared, name, boosting):
    frame = pd.read_csv(shared / "tables" / f"{name}.csv.gz")
    predictions, _ = accuracy_tables.predicted(frame)
    found = accuracy_tables.accuracy(frame, predictions)
    assert found.rmse < boosting
    assert found.worst_coverage >= 0.8
    assert (predictions["predicted"] >= 0).all()
