"""connectorx, the normal equations in numpy, one INSERT ... SELECT."""

import numpy as np
import polars as pl

from benchmarks.peers import bulk
from benchmarks.peers.task import Task, answer

task = Task.given()
rows = bulk.read(task)
indicators = [
    (pl.col(name) == level).alias(f"{name}[{level}]")
    for name in task.categories
    for level in sorted(rows[name].unique())[1:]
]
design = rows.select(pl.lit(1.0).alias("Intercept"), *task.numbers, *indicators).cast(pl.Float64)
x, y = design.to_numpy(), rows[task.target].to_numpy()
estimates = np.linalg.solve(x.T @ x, x.T @ y)
fits = {"": {term: (b, None) for term, b in zip(design.columns, estimates.tolist(), strict=True)}}
bulk.store(task, fits)
answer(fits)
