"""Large fits are made a few segments and a few cells at a time. That must change no figure."""

import pytest

from pipeline.fitting import grouping, learn_design, train
from pipeline.linalg import arrays
from tests.fitting.oracle import check_run, close, seeded


def shrink(monkeypatch):
    monkeypatch.setattr(grouping, "PORTION_NUMBERS", 40)
    monkeypatch.setattr(arrays, "CHUNK_NUMBERS", 20)


@pytest.mark.parametrize("std_errors", ["classic", "robust", "cluster:town"])
@pytest.mark.parametrize("formula", ["y ~ x * z + g + twin", "y ~ x + g + C(sku) + twin + z"])
def test_portions_give_statsmodels_figures(fit, monkeypatch, partition_rows, formula, std_errors):
    shrink(monkeypatch)
    partition_rows(130)
    monkeypatch.setattr(learn_design, "DENSE_LEVELS", 5)
    options = {"by": "shop", "weights": "w", "std_errors": std_errors}
    check_run(fit, seeded(), formula, absorbed="sku" in formula, **options)


def test_a_portion_may_have_no_row_to_fit(fit, monkeypatch):
    monkeypatch.setattr(learn_design, "DENSE_LEVELS", 5)
    frame = seeded()
    frame.loc[frame["shop"] == "north", "y"] = None
    options = {"by": "shop", "std_errors": "cluster:town"}
    whole = fit(frame, "y ~ x + z + g + C(sku)", **options).coefficients
    monkeypatch.setattr(grouping, "PORTION_NUMBERS", 25)
    portioned = fit(frame, "y ~ x + z + g + C(sku)", **options).coefficients
    close(portioned[["estimate", "std_error"]], whole[["estimate", "std_error"]])


def test_the_costs_of_a_descent_are_those_of_all_portions(fit, sqlite, monkeypatch):
    query = "SELECT cost FROM pipeline_costs WHERE run_id = {} AND iteration < 20 ORDER BY iteration"
    whole = fit(seeded(), "y ~ x + z + g", by="shop", solver="gd")
    shrink(monkeypatch)
    portioned = fit(seeded(), "y ~ x + z + g", by="shop", solver="gd")
    close(sqlite.rows(query.format(portioned.run_id)), sqlite.rows(query.format(whole.run_id)))


def test_a_wide_formula_is_fitted_in_smaller_partitions(fit, monkeypatch):
    monkeypatch.setattr(train, "_PARTITION_VALUES", 200)
    heights = []
    learn = train.learn_encoder

    def noting(rows, *rest):
        heights.extend(part.height for part in rows.parts)
        return learn(rows, *rest)

    monkeypatch.setattr(train, "learn_encoder", noting)
    check_run(fit, seeded(), "y ~ x * z")
    assert heights == [50, 50, 50, 50, 40]
