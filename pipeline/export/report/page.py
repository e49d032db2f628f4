"""Chooses the sections that a model calls for, and sets them in one HTML page."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from importlib import resources

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from pipeline.dataset.spool import Spool
from pipeline.export.published import Published
from pipeline.export.report import charts, evidence, tables
from pipeline.export.report.blocks import Block, Chart, Remarks, Section
from pipeline.export.report.curve import Curve
from pipeline.export.report.effects import Effects
from pipeline.export.report.evidence import DRAWN_POINTS, Points
from pipeline.export.report.series import MAX_PERIODS, Series
from pipeline.export.report.verdict import Verdict
from pipeline.formatting import number, short
from pipeline.version import VERSION


@dataclass(frozen=True)
class Page:
    published: Published
    curve: Curve | None
    spool: Spool

    def html(self) -> str:
        run, files = self.published.run, resources.files(__package__)
        parts = {
            "The forecast" if run.job.horizon else "Over time": self._time(),
            "How close the predictions are": self._closeness(),
            f"What moves {self._target}": self._effects(),
            "Where it misses most": self._worst(),
            "Runs and convergence" if self.published.figures.costs.height else "Past runs": self._course(),
            "How it was made": self._making(),
        }
        sections = [Section(title, found) for title, blocks in parts.items() if (found := list(blocks))]
        templates = Environment(
            autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
        )
        return templates.from_string(files.joinpath("page.html").read_text("utf-8")).render(
            style=Markup(files.joinpath("page.css").read_text("utf-8")),
            name=short(run.model),
            run=run,
            verdict=self._verdict,
            sections=sections,
            version=VERSION,
        )

    @cached_property
    def _verdict(self) -> Verdict:
        return Verdict.of(self.published)

    @property
    def _target(self) -> str:
        return short(self.published.run.summary.target, 30)

    def _time(self) -> Iterator[Block]:
        job, series = self.published.run.job, Series.read(self.published, self.spool)
        if not series:
            return
        per = job.every or short(job.time, 30)
        banded = series.overall["predicted_low"].count()
        if series.summed:
            caption = "The total of all segments. Their ranges do not add up, so the total has none."
        elif banded:
            caption = "The shaded range should hold the actual value 19 times in 20."
        else:
            caption = "The average of the rows in each period."
        caption += f" Only the latest {MAX_PERIODS:,} periods are drawn." * series.cut
        draw = partial(charts.series, series.dated, self._target)
        yield Chart.of(f"{self._target} by {per}", caption, partial(draw, series.overall), wide_height=260)
        for rank, (label, table) in enumerate(series.segments.items(), 1):
            title = f"{short(' / '.join(job.by), 30)} {short(label, 40)}"
            caption = f"Number {rank} of {self.published.run.summary.segments:,} segments by size."
            yield Chart.of(title, caption, partial(draw, table), height=200)
        if series.overall["forecast"].any():
            yield tables.forecast(series, self._target)

    def _closeness(self) -> Iterator[Block]:
        target, logs = self._target, self.published.model.is_log
        if self.curve:
            sampled = "a random sample of " * (len(self.curve.x) == DRAWN_POINTS)
            caption = f"The dots are {sampled}the rows that the source holds now."
            yield Chart.of(
                "The fitted curve", caption, partial(charts.curve, self.curve, target), wide_height=260
            )
        if not (points := Points.read(self.published, self.spool)):
            return
        drawn = f" A random {DRAWN_POINTS:,} of {points.total:,} rows." * (points.total > DRAWN_POINTS)
        drawn += " There are no misses to draw: each is zero, but for rounding." * self._verdict.exact
        yield Chart.of(
            "Predicted against actual",
            f"A perfect model would put every row on the line.{drawn}",
            partial(charts.predicted_against_actual, points, target, logs),
        )
        if self._verdict.exact:
            return
        miss = "log(actual / predicted)" if logs else "actual − predicted"
        yield Chart.of(
            "Size of the misses",
            "The residuals should pile up around zero, much like the bell curve.",
            partial(charts.histogram, points, miss),
        )
        yield Chart.of(
            "Misses against predictions",
            "An even band is good. A bend or a funnel is a pattern that the model lacks.",
            partial(charts.residuals_against_fitted, points, target, miss, logs),
        )
        yield Chart.of(
            "Misses against a bell curve (Q-Q)",
            "The 95% ranges assume that the dots follow the line, at its ends too.",
            partial(charts.quantiles, points, miss),
        )

    def _effects(self) -> Iterator[Block]:
        effects, model = Effects(self.published), self.published.model
        if sentences := effects.sentences():
            caption = "Each with all else equal. These are patterns in the data, and need not be causes."
            yield Remarks("In words", caption, sentences)
        if (shown := effects.clearest()).height:
            caption = "Each is in its own term’s units" + ", on the log scale" * model.is_log + "."
            if shown["std_error"].fill_null(0).max():
                caption += " The line through a dot is its 95% interval; grey ones take in zero."
            caption += " These pool all segments; each segment has its own." * bool(model.segmented)
            title = (
                "Coefficients" if shown.height >= effects.table.height - 1 else "The clearest coefficients"
            )
            yield Chart.of(
                title,
                caption,
                partial(charts.coefficients, shown),
                36 + 30 * shown.height,
                36 + 21 * shown.height,
            )
        yield tables.coefficients(self.published)

    def _worst(self) -> Iterator[Block]:
        if self._verdict.exact:
            return
        if self.published.model.segmented:
            yield tables.worst_segments(self.published)
        yield tables.worst_rows(self.published, evidence.worst_rows(self.published))

    def _course(self) -> Iterator[Block]:
        run, costs = self.published.run, self.published.figures.costs
        if (runs := evidence.past_runs(self.published)).height > 1:
            caption = "A rising line means that the model is getting worse. This run is ringed."
            yield Chart.of("Error over past runs", caption, partial(charts.history, runs, run.run_id))
        if costs.height:
            _, steps, cost = costs.row(-1)
            caption = (
                f"It settled after {steps:,} steps, at a cost of {number(cost)}: half the mean squared error."
            )
            yield Chart.of("Gradient descent", caption, partial(charts.costs, costs))

    def _making(self) -> Iterator[Block]:
        yield tables.definition(self.published)
        checks = self.published.run.summary.failed_checks
        if failed := [text[0].upper() + text[1:] for text in checks]:
            yield Remarks("Assumptions that do not hold", "", failed)
        yield tables.errors(self.published)
        yield tables.checks(self.published)
