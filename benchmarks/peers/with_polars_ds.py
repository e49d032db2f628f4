"""polars-ds, which fits all segments in one parallel group_by."""

import polars as pl
import polars_ds

from benchmarks.peers import bulk, within
from benchmarks.peers.task import Task, answer

task = Task.given()


def report(intercept: bool = True) -> pl.Expr:
    return polars_ds.lin_reg_report(*task.numbers, target=task.target, add_bias=intercept).alias("report")


def terms(lines: list[dict]) -> dict:
    return {
        line["features"].replace("__bias__", "Intercept"): (line["beta"], line["std_err"]) for line in lines
    }


def fit(rows: pl.DataFrame, intercept: bool = True) -> dict:
    return terms(rows.select(report(intercept))["report"].to_list())


rows = bulk.read(task)
if task.by:
    fits = {str(segment): terms(lines) for segment, lines in rows.group_by(task.by).agg(report()).rows()}
elif task.factor:
    fits = {"": within.absorb(task, rows, lambda centred: fit(centred, intercept=False))}
else:
    fits = {"": fit(rows)}
bulk.store(task, fits)
answer(fits)
