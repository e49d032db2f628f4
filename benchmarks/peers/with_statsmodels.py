"""statsmodels on arrays, past its formula and summary layers."""

import numpy as np
import polars as pl
from statsmodels.regression.linear_model import OLS

from benchmarks.peers import bulk, within
from benchmarks.peers.task import Task, answer

task = Task.given()


def fit(rows: pl.DataFrame, intercept: bool = True) -> dict:
    x, terms = rows[task.numbers].to_numpy(), task.numbers
    if intercept:
        x, terms = np.column_stack([np.ones(len(x)), x]), ["Intercept", *terms]
    result = OLS(rows[task.target].to_numpy(), x, hasconst=intercept).fit()
    return dict(zip(terms, zip(result.params.tolist(), result.bse.tolist(), strict=True), strict=True))


rows = bulk.read(task)
if task.by:
    fits = {str(segment): fit(part) for (segment,), part in rows.partition_by(task.by, as_dict=True).items()}
elif task.factor:
    fits = {"": within.absorb(task, rows, lambda centred: fit(centred, intercept=False))}
else:
    fits = {"": fit(rows)}
bulk.store(task, fits)
answer(fits)
