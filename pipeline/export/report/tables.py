"""The report's tables. Each has a limit on its rows, so the page has one on its size."""

from typing import Any

import polars as pl

from pipeline.dataset.columns import listed
from pipeline.export.published import Published
from pipeline.export.report.blocks import Table
from pipeline.export.report.evidence import WORST
from pipeline.export.report.series import Series
from pipeline.formatting import aligned, number, p_value, percent, short

_COEFFICIENTS, _FORECASTS, _CARRIED, _CHECKS = 100, 14, 5, 30
_NAMES = {
    "f_test": "F test",
    "adjusted_r2": "Adjusted R²",
    "residual_std_error": "Residual standard error",
    "max_vif": "Largest VIF",
    "condition_number": "Condition number",
    "durbin_watson": "Durbin-Watson",
    "breusch_pagan": "Breusch-Pagan",
    "jarque_bera": "Jarque-Bera",
}


def forecast(series: Series, target: str) -> Table:
    ahead = series.overall.filter("forecast")
    columns = {"predicted": f"Predicted {target}", "predicted_low": "Low", "predicted_high": "High"}
    shown = [name for name in columns if ahead[name].count()]
    first = ahead.head(_FORECASTS)
    days = first["period"].cast(pl.Int32).cast(pl.Date).cast(pl.String)
    rows = [[day, *values] for day, values in zip(days, aligned(first.select(shown).rows()), strict=True)]
    caption = "The actual value should fall between the limits 19 times in 20. " * (len(shown) > 1)
    caption += "The total of all segments. " * series.summed + _first(len(rows), ahead.height, "periods")
    return Table(
        "The forecast in figures", caption, ["Period", *map(columns.__getitem__, shown)], rows, "<>>>"
    )


def coefficients(published: Published) -> Table:
    table = published.figures.coefficients.filter(segment="")
    rows = [
        [
            short(row["term"]),
            *(number(row[name], 5) for name in ("estimate", "estimate_low", "estimate_high")),
            p_value(row["p_value"]),
            short(row["note"] or "", 100),
        ]
        for row in table.head(_COEFFICIENTS).iter_rows(named=True)
    ]
    head = ["Term", "Estimate", "95% from", "to", "p", ""]
    return Table("All coefficients", _first(len(rows), table.height, "terms"), head, rows, "<>>>><", True)


def worst_segments(published: Published) -> Table:
    parts = published.figures.metrics.filter(pl.col("segment") != "")
    split = "test" if parts.filter(split="test").height else "train"
    parts = parts.filter(split=split).sort("rmse", descending=True, nulls_last=True, maintain_order=True)
    rows = [
        [
            short(row["segment"]),
            f"{row['n']:,}",
            number(row["rmse"]),
            number(row["baseline_rmse"]),
            percent(row["wape"]),
        ]
        for row in parts.head(WORST).iter_rows(named=True)
    ]
    beaten = parts.filter(pl.col("rmse") < pl.col("baseline_rmse")).height
    caption = (
        f"On {'unseen' if split == 'test' else 'the fitted'} rows. "
        f"The model beats a simple guess in {beaten:,} of {parts.height:,} segments."
    )
    head = [short(" / ".join(published.run.job.by)), "Rows", "RMSE", "Simple guess", "Miss as a share"]
    return Table("Segments with the largest error", caption, head, rows, "<>>>>")


def worst_rows(published: Published, found: list[tuple[Any, ...]]) -> Table:
    names, figures = published.layout.names[:_CARRIED], aligned([row[-3:] for row in found])
    rows = [
        [*(short(v, 40) for v in row[: len(names)]), *ends] for row, ends in zip(found, figures, strict=True)
    ]
    head = [*(short(name, 40) for name in names), "Actual", "Predicted", "Miss"]
    caption = "Worth a look: each may be an error in the data, or a case that the model does not know."
    return Table("Rows with the largest miss", caption, head, rows, "<" * len(names) + ">>>")


def errors(published: Published) -> Table:
    rows = [
        [
            {"train": "Fitted", "test": "Unseen (the test)"}.get(
                row["split"], short(f"Live: {row['method']}")
            ),
            f"{row['n']:,}",
            *(number(row[name], 5) for name in ("mse", "rmse", "baseline_rmse", "mae")),
            number(row["r2"], 4),
        ]
        for row in published.figures.metrics.filter(segment="").head(WORST).iter_rows(named=True)
    ]
    head = ["Rows", "Count", "MSE", "RMSE", "Simple guess’s RMSE", "MAE", "R²"]
    return Table("Error figures", "", head, rows, "<>>>>>>", True)


def checks(published: Published) -> Table:
    rows = [
        [
            short(_NAMES.get(name, name.replace("drift:", "Drift of ", 1))),
            number(statistic, 4),
            p_value(p),
            verdict,
        ]
        for name, statistic, p, verdict in published.figures.diagnostics.filter(segment="")
        .head(_CHECKS)
        .select("name", "statistic", "p_value", "verdict")
        .rows()
    ]
    caption = "Of the pooled model." * bool(published.model.segmented)
    return Table("Statistical checks", caption, ["Check", "Statistic", "p", "Reading"], rows, "<>><", True)


def definition(published: Published) -> Table:
    run, job, summary = published.run, published.run.job, published.run.summary
    counts = summary.rows
    periods = f", making {counts.read:,} rows of one {job.every}" * bool(job.every)
    method = ["gradient descent" if job.solver == "gd" else "least squares"]
    method += [f"weighted by {job.weights}"] * bool(job.weights) + [f"ridge {job.ridge:g}"] * bool(job.ridge)
    method += [f"standard errors {job.std_errors}"] * (job.std_errors != "classic")
    facts = {
        "Formula": summary.formula,
        "Source": (job.table or job.query or "") + f", where {job.where}" * bool(job.where),
        "Segments": f"{summary.segments:,}, by {listed(job.by)}" * bool(job.by),
        "Rows": f"{run.rows_read:,} read{periods}; {counts.fitted:,} fitted",
        "Method": ", ".join(method),
        "Test": summary.test,
        "Columns left out": listed(f"{name} ({why})" for name, why in summary.excluded_columns.items()),
        "Rows with a note": listed(f"{cause} ({rows:,})" for cause, rows in summary.notes.items()),
        "Rows not fitted": listed(f"{cause} ({rows:,})" for cause, rows in summary.not_fitted.items()),
        "Remarks": " ".join(summary.remarks),
    }
    return Table("", "", [], [[name, short(text, 800)] for name, text in facts.items() if text], "<<")


def _first(shown: int, total: int, noun: str) -> str:
    return f"The first {shown:,} of {total:,} {noun}." * (shown < total)
