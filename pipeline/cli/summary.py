"""A run on one screen, or as JSON."""

import textwrap
from collections.abc import Iterator
from typing import Any

import polars as pl

from pipeline.cli import text
from pipeline.cli.reply import Reply
from pipeline.dataset.columns import listed
from pipeline.evaluate.summary import RunSummary
from pipeline.results.figures import ResultTables
from pipeline.results.history import Run
from pipeline.results.record import StoredRun

_TERMS = 16
_WIDTH = 100
_FACTS = (
    *("run_id", "model", "status", "started_at", "finished_at"),
    *("rows_read", "rows_fitted", "rows_predicted", "seconds", "error", "definition"),
)


def facts(run: Run) -> dict[str, Any]:
    return {name: getattr(run, name) for name in _FACTS}


def reply(run: Run, record: StoredRun) -> Reply:
    """`record` is the run's own, or the published one that it left unchanged."""
    figures = record.figures
    data = facts(run) | {
        "results_run_id": record.run.run_id,
        "summary": record.run.summary_document,
        "metrics": figures.metrics.to_dicts(),
        "coefficients": figures.coefficients.to_dicts(),
        "diagnostics": figures.diagnostics.to_dicts(),
    }
    blocks = (
        [_headline(run, record.run), *map(_wrapped, _choices(record.run))],
        _coefficients(figures.coefficients, record.run),
        _metrics(figures.metrics),
        [_wrapped(sentence) for sentence in _remarks(record.run.summary, figures)],
        [] if run.status == "rejected" else [_views(run.model)],
    )
    return Reply(data, "\n\n".join("\n".join(block) for block in blocks if block))


def _headline(run: Run, source: Run) -> str:
    same = f" Its data and definition are those of run {source.run_id}." * (source.run_id != run.run_id)
    return f"{run.model}: run {run.run_id} {run.status} in {sum(run.seconds.values()):.1f} s.{same}"


def _views(model: str) -> str:
    return f"Query {model}_predictions, {model}_metrics, {model}_coefficients and {model}_diagnostics."


def _choices(run: Run) -> Iterator[str]:
    summary = run.summary
    rows = summary.rows
    yield f"Model: {text.cut(summary.formula, 600)}"
    if summary.by:
        yield f"Segments: {summary.segments:,}, by {', '.join(summary.by)}"
    periods = f"{text.count(rows.read, 'period')} made of " * ("every" in run.definition)
    yield (
        f"Rows: {periods}{run.rows_read:,} read, {rows.fitted:,} fitted, {rows.predicted:,} predicted"
        + f", {rows.forecast:,} of them forecasts" * bool(rows.forecast)
        + f". Key: {', '.join(summary.key) or 'none'}. Test: {summary.test}."
    )
    if summary.excluded_columns:
        yield "Left out: " + listed(f"{name} ({why})" for name, why in summary.excluded_columns.items())


def _coefficients(coefficients: pl.DataFrame, run: Run) -> list[str]:
    whole = coefficients.filter(segment="")
    rows = [
        (
            text.cut(row["term"], 48),
            text.number(row["estimate"]),
            text.number(row["std_error"], 4),
            "<0.001"
            if row["p_value"] is not None and row["p_value"] < 0.001
            else text.number(row["p_value"], 2),
            text.cut(row["note"] or "", 60),
        )
        for row in whole.head(_TERMS).iter_rows(named=True)
    ]
    head = ("term (all segments pooled)" if run.summary.by else "term", "estimate", "std error", "p", "")
    more = [f"  and {whole.height - _TERMS:,} more"] * (whole.height > _TERMS)
    return [*text.table([head, *rows], "<>>><"), *more]


def _metrics(metrics: pl.DataFrame) -> list[str]:
    head = ("error", "rows", "MSE", "RMSE", "baseline RMSE", "R2", "WAPE", "baseline WAPE")
    rows = [
        (
            f"live, {row['method']}" if row["split"] == "live" else row["split"],
            f"{row['n']:,}",
            *(text.number(row[name]) for name in ("mse", "rmse", "baseline_rmse")),
            "-" if row["r2"] is None else f"{row['r2']:.4f}",
            *(text.share(row[name]) for name in ("wape", "baseline_wape")),
        )
        for row in metrics.filter(segment="").iter_rows(named=True)
    ]
    return text.table([head, *rows], "<>>>>>>>")


def _remarks(summary: RunSummary, figures: ResultTables) -> Iterator[str]:
    yield from (f"Warning: {warning}" for warning in summary.warnings)
    yield from (f"Check: {check}" for check in summary.failed_checks)
    yield from text.causes(summary.notes)
    yield from text.causes(summary.not_fitted, " not fitted")
    if dropped := figures.coefficients.filter(pl.col("estimate").is_null(), segment="")["term"].to_list():
        yield f"Without an estimate, since other terms repeat them: {listed(dropped, 6)}."
    if figures.costs.height:
        _, steps, cost = figures.costs.row(-1)
        yield f"Gradient descent converged in {steps:,} steps, to a cost of {text.number(cost)}."
    yield from summary.remarks


def _wrapped(sentence: str) -> str:
    return textwrap.fill(
        sentence, _WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
