"""The report's plots as Matplotlib figures."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from matplotlib.figure import Figure

from pipeline.commands.decisions.selection import read_predictions
from pipeline.commands.decisions.subject import Subject
from pipeline.evaluate.summary import RunSummary
from pipeline.export.report import charts, driver_charts, series
from pipeline.export.report.canvas import HALF, WHOLE, Drawing, figure
from pipeline.export.report.evidence import FITTED, Points
from pipeline.formatting import short


def plots(subject: Subject, summary: RunSummary, effects: Mapping[str, Any]) -> dict[str, Figure]:
    """By their titles."""
    target = short(subject.predictor.target, 30)
    wide = {title: figure(title, drawing, WHOLE) for title, drawing in _over_time(subject, summary, target)}
    others = [*_of_drivers(effects, target), *_of_misses(subject, target)]
    return wide | {title: figure(title, drawing, HALF) for title, drawing in others}


def _over_time(subject: Subject, summary: RunSummary, target: str) -> Iterator[tuple[str, Drawing]]:
    job = subject.job
    if not job.time:
        return
    rows = read_predictions(subject, series.COLUMNS)
    if not rows.height:
        return
    found = series.Series.of(rows, job, subject.predictor.segments, summary.forecast)
    draw = partial(charts.series, found.dated, target)
    yield "over time", partial(draw, found.overall)
    for label, table in found.segments.items():
        yield f"over time: {short(label, 40)}", partial(draw, table)


def _of_drivers(effects: Mapping[str, Any], target: str) -> Iterator[tuple[str, Drawing]]:
    if drivers := effects.get("drivers"):
        yield "drivers", partial(driver_charts.importance, drivers)
        for driver in (driver for driver in drivers if driver["curves"]):
            yield f"effect of {short(driver['input'], 40)}", partial(driver_charts.effect, driver, target)


def _of_misses(subject: Subject, target: str) -> Iterator[tuple[str, Drawing]]:
    rows = subject.predictions().where(FITTED).read(["actual", "predicted"], subject.spool)
    if not (points := Points.of(rows, subject.model.is_log)):
        return
    yield "predicted against actual", partial(charts.predicted_against_actual, points, target)
    yield "size of the misses", partial(charts.histogram, points)
    yield "misses against predictions", partial(charts.residuals_against_fitted, points, target)
    yield "misses against a bell curve", partial(charts.quantiles, points)
