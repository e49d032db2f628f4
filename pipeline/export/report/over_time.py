"""The sections of a model of time: its periods, its forecast, and its error by steps ahead."""

from collections.abc import Iterator, Sequence
from functools import partial

import polars as pl

from pipeline.dataset.spool import Spool
from pipeline.evaluate.forecast_summary import StepError
from pipeline.export.published import Published
from pipeline.export.report import charts
from pipeline.export.report.blocks import Block, Chart, Table
from pipeline.export.report.series import MAX_PERIODS, Series
from pipeline.export.report.tables import first_of
from pipeline.formatting import aligned, count, number, percent, short

_LISTED_PERIODS = 14
_LISTED_STEPS = 31
_BAND = "The shaded range should hold the actual value 19 times in 20."


def series_blocks(published: Published, spool: Spool) -> Iterator[Block]:
    job, target = published.run.job, published.target
    if not (series := Series.read(published, spool)):
        return
    sentences = ["The total of all segments."] if series.summed else []
    if series.overall["predicted_low"].count():
        sentences.append(_BAND)
    if series.cut:
        sentences.append(f"Only the latest {MAX_PERIODS:,} periods are drawn.")
    draw = partial(charts.series, series.dated, target)
    yield Chart.of(
        f"{target} by {job.every or short(job.time, 30)}",
        " ".join(sentences) or "The average of the rows in each period.",
        partial(draw, series.overall),
        wide_height=260,
    )
    for label, table in series.segments.items():
        title = f"{short(' / '.join(job.by), 30)} {short(label, 40)}"
        yield Chart.of(title, series.reasons[label], partial(draw, table), height=200)
    if series.overall["forecast"].any():
        yield _forecast(series, target)


def steps_ahead_blocks(published: Published) -> Iterator[Block]:
    summary = published.run.summary
    if not summary.forecast:
        return
    if steps := summary.forecast.steps:
        caption = (
            f"From {count(len(summary.forecast.origins), 'backtest')}, each using only what was known then. "
            f"The simple guess is {summary.baseline}."
        )
        yield Chart.of("Miss by steps ahead", caption, partial(charts.steps_ahead, steps), wide_height=220)
        yield _backtests(steps)
    if (record := published.store.forecast_errors(published.run)).height:
        yield _track_record(record)


def _forecast(series: Series, target: str) -> Table:
    ahead = series.overall.filter("forecast")
    columns = {"predicted": f"Predicted {target}", "predicted_low": "Low", "predicted_high": "High"}
    shown = [name for name in columns if ahead[name].count()]
    first = ahead.head(_LISTED_PERIODS)
    days = first["period"].cast(pl.Int32).cast(pl.Date).cast(pl.String)
    rows = [[day, *values] for day, values in zip(days, aligned(first.select(shown).rows()), strict=True)]
    sentences = ["The total of all segments."] if series.summed else []
    if len(shown) > 1:
        sentences.append("The actual value should fall between the limits 19 times in 20.")
    return Table(
        title="The forecast in figures",
        caption=" ".join([*sentences, first_of(len(rows), ahead.height, "periods")]),
        head=["Period", *(columns[name] for name in shown)],
        rows=rows,
        alignment="<>>>",
    )


def _backtests(steps: Sequence[StepError]) -> Table:
    rows = [
        [
            str(step.steps_ahead),
            f"{step.n:,}",
            percent(step.wape, 1),
            percent(step.baseline_wape, 1),
            number(step.rmse),
            percent(step.coverage),
        ]
        for step in steps[:_LISTED_STEPS]
    ]
    return Table(
        title="The backtests in figures",
        caption=first_of(len(rows), len(steps), "steps"),
        head=["Steps ahead", "Forecasts", "Miss (WAPE)", "Simple guess", "RMSE", "Within range"],
        rows=rows,
        alignment="<>>>>>",
        folded=True,
    )


def _track_record(record: pl.DataFrame) -> Table:
    rows = [
        [str(row["steps_ahead"]), f"{row['n']:,}", percent(row["wape"], 1), percent(row["coverage"])]
        for row in record.head(_LISTED_STEPS).iter_rows(named=True)
    ]
    caption = "Every forecast that this model has published, against what then happened."
    return Table(
        title="How earlier forecasts came out",
        caption=f"{caption} {first_of(len(rows), record.height, 'steps')}",
        head=["Steps ahead", "Forecasts", "Miss (WAPE)", "Within range"],
        rows=rows,
        alignment="<>>>",
    )
