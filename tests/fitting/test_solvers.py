"""Ridge against scikit-learn, and gradient descent against the textbook loop."""

import formulaic
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

from pipeline.errors import InputError
from pipeline.fitting import learn_design
from pipeline.fitting.solvers import SOLVERS, solver_for
from pipeline.model.spec import ModelSpec
from tests.fitting.oracle import Oracle, check_run, close, coefficients, metrics, seeded, term_name


def standardised(frame, formula, weight=None):
    design = formulaic.model_matrix(formula, frame).rhs.drop(columns="Intercept").astype(float)
    scaler = StandardScaler().fit(design.to_numpy(), sample_weight=weight)
    return design.rename(columns=term_name).columns, scaler, scaler.transform(design.to_numpy())


@pytest.mark.parametrize(
    ("formula", "spelled", "rows", "options"),
    [
        ("y ~ x + z + twin + g", None, 90, {}),
        ("y ~ poly(x, 2) + x * z", "y ~ x + I(x**2) + x * z", 90, {"weights": "w", "by": "shop"}),
        ("y ~ x + C(sku)", None, 90, {"weights": "w"}),
        ("y ~ x * z * w", None, 6, {}),
        ("y ~ x + z + twin", None, 90, {"solver": "gd"}),
    ],
    ids=["collinear", "weighted segments", "large factor", "more terms than rows", "by descent"],
)
def test_ridge(fit, monkeypatch, formula, spelled, rows, options):
    monkeypatch.setattr(learn_design, "DENSE_LEVELS", 5)
    frame = seeded(rows)
    result = fit(frame, formula, ridge=7, **options)
    for segment, part in frame.groupby("shop") if "by" in options else [("", frame)]:
        weight, y = part["w"].to_numpy() if "weights" in options else np.ones(len(part)), part["y"].to_numpy()
        names, scaler, design = standardised(part, spelled or formula, weight)
        ridge = Ridge(7).fit(design, y, weight)
        slopes, found = ridge.coef_ / scaler.scale_, coefficients(result, segment).rename(index=term_name)
        close(found["estimate"][["Intercept", *names]], [ridge.intercept_ - slopes @ scaler.mean_, *slopes])
        assert found[["std_error", "p_value", "vif"]].isna().all(axis=None)
        if "by" not in options:
            rest = ~np.eye(len(y), dtype=bool)
            alone = [Ridge(7).fit(design[r], y[r], weight[r]).predict(design[~r])[0] for r in rest]
            close(metrics(result, "test")["mse"], np.average((y - alone) ** 2, weights=weight))


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x * z + g + twin", {"weights": "w", "by": "shop"}),
        ("log(y) ~ x + z - 1", {"std_errors": "robust"}),
    ],
)
def test_every_solver_reaches_least_squares(fit, solver, formula, options):
    check_run(fit, seeded(), formula, solver=solver, **options)


def test_a_setting_that_the_solver_does_not_support_is_refused():
    with pytest.raises(InputError, match="--learning-rate needs --solver gd"):
        solver_for(ModelSpec(formula="y ~ x", solver="ols", learning_rate=0.1))


def test_descent_beside_a_large_factor(fit, monkeypatch):
    monkeypatch.setattr(learn_design, "DENSE_LEVELS", 5)
    check_run(fit, seeded(), "y ~ x + g + C(sku)", absorbed=True, solver="gd")


def test_the_stored_costs_are_those_of_the_textbook_loop(fit, sqlite):
    frame = seeded()
    fit(frame, "y ~ x + z + g", solver="gd", learning_rate=0.1)
    stored = dict(sqlite.rows("SELECT iteration, cost FROM pipeline_costs"))
    design, y = standardised(frame, "y ~ x + z + g")[2], (frame["y"] - frame["y"].mean()).to_numpy()
    theta, costs = np.zeros(4), []
    for _ in range(max(stored) + 1):
        error = design @ theta - y
        costs.append(error @ error / (2 * len(y)))
        theta -= 0.1 * design.T @ error / len(y)
    close(list(stored.values()), [costs[step] for step in stored])
    close(costs[-1], Oracle(frame, "y ~ x + z + g").classic.ssr / (2 * len(y)))


def test_the_descent_lesson(fit):
    frame = pd.DataFrame({"x1": [1, 0, 3, 0, 5], "x2": [0, 2, 0, 4, 0], "y": [1, 2, 3, 4, 5]})
    result = fit(frame, "y ~ x1 + x2", solver="gd")
    assert result.coefficients["estimate"].tolist() == pytest.approx([0, 1, 1], abs=1e-11)
    assert metrics(result, "train")["rmse"] < 1e-11


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--learning-rate", 5], "diverged"),
        (["--learning-rate", 1e300], "diverged"),
        (["--learning-rate", 0.001, "--iterations", 50], "stopped far from the minimum"),
    ],
)
def test_descent_that_does_not_converge_publishes_nothing(sqlite, cli, flags, message):
    sqlite.put("t", seeded(), "id")
    outcome = cli("run", "--db", sqlite.url, "--table", "t", "--features", "x,z", "--solver", "gd", *flags)
    assert outcome.status == 2, outcome.err
    assert message in outcome.err
    assert "t_predictions" not in sqlite.tables()
