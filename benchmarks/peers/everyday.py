"""pandas.read_sql, scikit-learn, to_sql."""

import pandas as pd
from sklearn.linear_model import LinearRegression

from benchmarks.peers.engine import engine_at
from benchmarks.peers.task import Task, answer

task = Task.given()
engine = engine_at(task.url)
features = task.numbers + task.categories
rows = pd.read_sql(f"SELECT {task.key}, {task.target}, {', '.join(features)} FROM {task.table}", engine)
design = pd.get_dummies(rows[features], prefix_sep="[", drop_first=True, dtype=float)
model = LinearRegression().fit(design, rows[task.target])
predictions = pd.DataFrame(
    {task.key: rows[task.key], "actual": rows[task.target], "predicted": model.predict(design)}
)
with engine.begin() as connection:
    for statement in task.fresh_output:
        connection.exec_driver_sql(statement)
    predictions.to_sql(task.output, connection, if_exists="append", index=False, chunksize=50_000)

terms = ["Intercept", *(f"{name}]" if "[" in name else name for name in design)]
answer({"": {term: (b, None) for term, b in zip(terms, [model.intercept_, *model.coef_], strict=True)}})
