"""The report's tables. Each has a limit on its rows, so the page has one on its size."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from pipeline.dataset.columns import listed
from pipeline.export.published import Published
from pipeline.export.report.blocks import Table
from pipeline.export.report.evidence import WORST
from pipeline.export.summary.coefficients import fixed_effects_last
from pipeline.fitting.solvers import SOLVERS
from pipeline.formatting import aligned, number, p_value, percent, short

_COEFFICIENTS = 100
_CARRIED = 5
_CHECKS = 30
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


def coefficients(published: Published) -> Table:
    """Under --by these are the segments' own, since a pooled slope can be far from every one of them."""
    table, job = published.figures.coefficients, published.run.job
    own = table.filter(pl.col("segment") != "")
    by_segment = bool(own.height and published.run.summary.formula)
    table = own if by_segment else table.filter(segment="")
    rows = [
        [
            f"{short(row['segment'], 30)}: {short(row['term'])}" if by_segment else short(row["term"]),
            *(number(row[name], 5) for name in ("estimate", "estimate_low", "estimate_high")),
            p_value(row["p_value"]),
            short(row["note"] or "", 100),
        ]
        for row in fixed_effects_last(table).head(_COEFFICIENTS).iter_rows(named=True)
    ]
    return Table(
        title=f"Coefficients, by {short(listed(job.by))}" if by_segment else "Coefficients",
        caption=first_of(len(rows), table.height, "terms"),
        head=["Term", "Estimate", "95% from", "to", "p", ""],
        rows=rows,
        alignment="<>>>><",
        folded=True,
    )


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
    return Table(
        title="Segments with the largest error", caption=caption, head=head, rows=rows, alignment="<>>>>"
    )


def worst_rows(published: Published, found: list[tuple[Any, ...]]) -> Table:
    names, figures = published.layout.names[:_CARRIED], aligned([row[-3:] for row in found])
    rows = [
        [*(short(v, 40) for v in row[: len(names)]), *ends] for row, ends in zip(found, figures, strict=True)
    ]
    head = [*(short(name, 40) for name in names), "Actual", "Predicted", "Miss"]
    caption = "Worth a look: each may be an error in the data, or a case that the model does not know."
    return Table(
        title="Rows with the largest miss",
        caption=caption,
        head=head,
        rows=rows,
        alignment="<" * len(names) + ">>>",
    )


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
    return Table(title="Error figures", caption="", head=head, rows=rows, alignment="<>>>>>>", folded=True)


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
    caption = "Of the pooled model." if published.run.job.by else ""
    return Table(
        title="Statistical checks",
        caption=caption,
        head=["Check", "Statistic", "p", "Reading"],
        rows=rows,
        alignment="<>><",
        folded=True,
    )


def definition(published: Published) -> Table:
    run, job, summary = published.run, published.run.job, published.run.summary
    source = job.table or job.query or ""
    periods = f", making {summary.rows.read:,} rows of one {job.every}" if job.every else ""
    plain = summary.plain
    facts = {
        "Formula": summary.formula,
        "Plain model": f"{plain.formula}, with a test RMSE of {number(plain.test_rmse)}" if plain else "",
        "Source": f"{source}, where {job.where}" if job.where else source,
        "Segments": f"{summary.segments:,}, by {listed(job.by)}" if job.by else "",
        "Rows": f"{run.rows_read:,} read{periods}; {summary.rows.fitted:,} fitted",
        "Method": ", ".join(_method(published)),
        "Test": summary.test,
        "Columns left out": listed(f"{name} ({why})" for name, why in summary.excluded_columns.items()),
        "Rows with a note": listed(f"{cause} ({rows:,})" for cause, rows in summary.notes.items()),
        "Rows not fitted": listed(f"{cause} ({rows:,})" for cause, rows in summary.not_fitted.items()),
        "Remarks": " ".join(summary.remarks),
    }
    rows = [[name, short(text, 800)] for name, text in facts.items() if text]
    return Table(title="", caption="", head=[], rows=rows, alignment="<<")


def _method(published: Published) -> Iterator[str]:
    job = published.run.job
    if not published.run.summary.formula:
        yield "the built-in forecaster"
    else:
        yield SOLVERS[job.solver].description
    if job.weights:
        yield f"weighted by {job.weights}"
    if job.ridge:
        yield f"ridge {job.ridge:g}"
    if job.std_errors != "classic":
        yield f"standard errors {job.std_errors}"
    if isinstance(job.floor, float):
        yield f"nothing predicted below {job.floor:g}"


def first_of(shown: int, total: int, noun: str) -> str:
    return f"The first {shown:,} of {total:,} {noun}." if shown < total else ""
