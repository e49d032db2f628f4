"""A small seeded table that most tests of the commands fit."""

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf


def sales(rows=60, seed=1, first_id=1):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "id": np.arange(first_id, first_id + rows),
            "size": random.normal(50, 10, rows),
            "region": np.resize(["east", "north", "west"], rows),
        }
    )
    lift = frame["region"].map({"east": 0, "north": 5, "west": -8})
    return frame.assign(price=20 + 2 * frame["size"] + lift + random.normal(0, 3, rows))


def oracle(frame, formula="price ~ size + region"):
    return smf.ols(formula, frame).fit()


def append(db, table, frame):
    db.put("appended", frame)
    db.execute(f"INSERT INTO {table} SELECT * FROM appended", "DROP TABLE appended")


def estimates(db, model, segment=""):
    return dict(db.rows(f"SELECT term, estimate FROM {model}_coefficients WHERE segment = '{segment}'"))


def shown_run(db, model):
    return db.value(f"SELECT DISTINCT run_id FROM {model}_predictions")


def statuses(db):
    return [status for (status,) in db.rows("SELECT status FROM pipeline_runs ORDER BY run_id")]


def kept_runs(db):
    return [run for (run,) in db.rows("SELECT run_id FROM pipeline_writes WHERE state = 'kept' ORDER BY 1")]


def stored_runs(db):
    """Those that have rows in a table of predictions, the spare slot's included."""
    return sorted(
        run for table in row_tables(db) for (run,) in db.rows(f"SELECT DISTINCT run_id FROM {table}")
    )


def row_tables(db):
    return sorted(name for name in db.tables() if name.startswith("pipeline_rows_"))
