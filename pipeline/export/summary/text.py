"""The summary's blocks: what was chosen, the drivers, the coefficients, the errors, and what to beware of."""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from pipeline.dataset.columns import listed
from pipeline.evaluate.forecast_summary import FIRST_PERIOD, ForecastSummary
from pipeline.evaluate.summary import RunSummary
from pipeline.export.summary.coefficients import coefficient_lines
from pipeline.formatting import causes, count, number, percent, short, table, wrapped
from pipeline.results.figures import ResultTables

_FORMULA_LENGTH = 600
_DRIVERS = 5
_CAUSES = 3
_STEPS = 8
_LABELS = {"severe": "Warning", "warning": "Warning", "check": "Check"}


def summary_text(
    summary: RunSummary,
    figures: ResultTables,
    effects: Mapping[str, Any] | None = None,
) -> str:
    """`effects` is the document of that name."""
    blocks = (
        [wrapped(line) for line in _choices(summary)],
        _drivers(effects or {}),
        # The built-in forecaster has no formula, and its weights are told in words.
        coefficient_lines(figures.coefficients) if summary.formula else [],
        [*_errors(figures.metrics, summary), *map(wrapped, _accuracy(summary))],
        _steps_ahead(summary.forecast) if summary.forecast else [],
        [wrapped(sentence) for sentence in _remarks(summary, figures)],
    )
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _choices(summary: RunSummary) -> Iterator[str]:
    yield f"Model: {short(summary.formula, _FORMULA_LENGTH) or 'the built-in forecaster'}"
    if summary.forecast and summary.forecast.leans_on:
        yield summary.forecast.leans_on
    if summary.by:
        yield f"Segments: {summary.segments:,}, by {', '.join(summary.by)}"
    if summary.periods:
        yield f"Periods: {summary.periods}"
    rows = summary.rows
    read = count(rows.read, "period") if summary.periods else f"{rows.source:,} read"
    forecasts = f", {rows.forecast:,} of them forecasts" if rows.forecast else ""
    yield (
        f"Rows: {read}, {rows.fitted:,} fitted, {rows.predicted:,} predicted{forecasts}. "
        f"Key: {', '.join(summary.key) or 'none'}. Test: {summary.test}."
    )
    by_reason: dict[str, list[str]] = {}
    for name, reason in summary.excluded_columns.items():
        by_reason.setdefault(reason, []).append(name)
    if by_reason:
        yield "Left out: " + "; ".join(f"{listed(names, 8)} ({why})" for why, names in by_reason.items())


def _drivers(effects: Mapping[str, Any]) -> list[str]:
    """A row for each main driver: its importance, how far it moves a prediction on average, and how."""
    drivers = effects.get("drivers", [])
    shown = drivers[:_DRIVERS]
    if not shown:
        return []
    rows = [(short(d["input"], 24), percent(d["importance"]), f"±{number(d['effect'])}") for d in shown]
    head, *starts = table([("driver", "share", "effect"), *rows], "<>>")
    lines = [head]
    for start, driver in zip(starts, shown, strict=True):
        lines.append(wrapped(f"{start}  {driver['sentence']}", indent=len(head) + 2))
    if others := len(drivers) - len(shown) + effects["others"]:
        lines.append(f"  and {others:,} more")
    return lines


def _errors(metrics: pl.DataFrame, summary: RunSummary) -> list[str]:
    rows = metrics.filter(segment="").to_dicts()
    r2 = "R2 in segments" if summary.by else "R2"
    columns = {
        "error": [f"live, {row['method']}" if row["split"] == "live" else row["split"] for row in rows],
        "rows": [f"{row['n']:,}" for row in rows],
        "MSE": [number(row["mse"], 6) for row in rows],
        "RMSE": [number(row["rmse"], 6) for row in rows],
        "baseline RMSE": [number(row["baseline_rmse"], 6) for row in rows],
        r2: [_r2(row["r2"]) for row in rows],
        "WAPE": [percent(row["wape"], 2) for row in rows],
        "baseline WAPE": [percent(row["baseline_wape"], 2) for row in rows],
    }
    if summary.forecast:
        # R² would compare a forecast with the test window's own mean, which nobody knows in advance.
        del columns["MSE"], columns[r2]
    return table([list(columns), *zip(*columns.values(), strict=True)], "<".ljust(len(columns), ">"))


def _r2(r2: float | None) -> str:
    """It has no lower bound, and one wild value takes it to millions."""
    return number(r2) if r2 is None or r2 < -1 else f"{r2:z.4f}"


def _accuracy(summary: RunSummary) -> Iterator[str]:
    baseline = f"The baseline is {summary.baseline}."
    if summary.plain:
        yield f"{baseline} The plain additive model's test RMSE is {number(summary.plain.test_rmse, 6)}."
    else:
        yield baseline
    # Where it is poor, a warning says so.
    if summary.coverage and not summary.coverage.is_poor:
        yield summary.coverage.sentence


def _steps_ahead(forecast: ForecastSummary) -> list[str]:
    """The backtests' error at steps spread from the first to the last."""
    steps = forecast.steps
    if len(steps) > _STEPS:
        steps = tuple(steps[place * (len(steps) - 1) // (_STEPS - 1)] for place in range(_STEPS))
    if len(steps) < 2:
        return []
    rows = [
        ("steps ahead", *(str(step.steps_ahead) for step in steps)),
        ("WAPE", *(percent(step.wape, 1) for step in steps)),
        ("baseline WAPE", *(percent(step.baseline_wape, 1) for step in steps)),
    ]
    return table(rows, "<" + ">" * len(steps))


def _remarks(summary: RunSummary, figures: ResultTables) -> Iterator[str]:
    for finding in summary.findings:
        yield f"{_LABELS[finding.severity]}: {finding.text}"
    notes = {note: rows for note, rows in summary.notes.items() if note != FIRST_PERIOD}
    for sentences in (causes(notes), causes(summary.not_fitted, " not fitted")):
        yield from sentences[:_CAUSES]
        if rarer := len(sentences[_CAUSES:]):
            yield f"--json lists {count(rarer, 'rarer cause')}."
    if dropped := figures.coefficients.filter(pl.col("estimate").is_null(), segment="")["term"].to_list():
        names = (short(term, 40) for term in dropped)
        yield f"Without an estimate, since other terms repeat them: {listed(names, 3)}."
    if figures.costs.height:
        _, steps, cost = figures.costs.row(-1)
        yield f"Gradient descent converged in {steps:,} steps, to a cost of {number(cost, 6)}."
    yield from summary.remarks
