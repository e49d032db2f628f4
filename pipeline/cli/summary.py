"""A run on one screen, or as JSON."""

from typing import Any

from pipeline.cli.reply import Reply
from pipeline.export.summary import summary_text
from pipeline.formatting import wrapped
from pipeline.results.history import Run
from pipeline.results.record import StoredRun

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
        "metrics": figures.metrics,
        "coefficients": figures.coefficients,
        "diagnostics": figures.diagnostics,
    }
    text = f"{_headline(run, record.run)}\n{summary_text(record.run.summary, figures, record.effects)}"
    return Reply(data, text if run.status == "rejected" else f"{text}\n\n{_views(record)}")


def _headline(run: Run, source: Run) -> str:
    headline = f"{run.model}: run {run.run_id} {run.status} in {sum(run.seconds.values()):.1f} s."
    if source.run_id == run.run_id:
        return headline
    return f"{headline} Its data and definition are those of run {source.run_id}."


def _views(record: StoredRun) -> str:
    names = ["predictions", "metrics", "coefficients", "diagnostics"]
    if record.figures.drivers.height:
        names.insert(1, "drivers")
    if record.run.summary.forecast:
        names.insert(1, "forecasts")
    *first, last = (f"{record.run.model}_{name}" for name in names)
    return wrapped(f"Query {', '.join(first)} and {last}.")
