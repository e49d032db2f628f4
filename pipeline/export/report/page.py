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
from pipeline.export.report.drivers import driver_blocks
from pipeline.export.report.evidence import DRAWN_POINTS, Points
from pipeline.export.report.over_time import series_blocks, steps_ahead_blocks
from pipeline.export.report.verdict import Verdict
from pipeline.formatting import number, short
from pipeline.version import VERSION


@dataclass(frozen=True)
class Page:
    published: Published
    curve: Curve | None
    spool: Spool

    def html(self) -> str:
        published, files = self.published, resources.files(__package__)
        parts = {
            "The forecast": series_blocks(published, self.spool) if published.run.job.horizon else [],
            f"What moves {published.target}": driver_blocks(published),
            "Error by steps ahead": steps_ahead_blocks(published),
            "Over time": [] if published.run.job.horizon else series_blocks(published, self.spool),
            "How close the predictions are": self._closeness(),
            "Where it misses most": self._worst(),
            "Runs and convergence" if published.figures.costs.height else "Past runs": self._course(),
            "How it was made": self._making(),
        }
        sections = [Section(title, found) for title, blocks in parts.items() if (found := list(blocks))]
        templates = Environment(
            autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
        )
        return templates.from_string(files.joinpath("page.html").read_text("utf-8")).render(
            style=Markup(files.joinpath("page.css").read_text("utf-8")),
            name=short(published.run.model),
            run=published.run,
            verdict=self._verdict,
            sections=sections,
            version=VERSION,
        )

    @cached_property
    def _verdict(self) -> Verdict:
        return Verdict.of(self.published)

    def _closeness(self) -> Iterator[Block]:
        target = self.published.target
        if self.curve:
            which = "a random sample of the rows" if len(self.curve.x) == DRAWN_POINTS else "the rows"
            caption = f"The dots are {which} that the source holds now."
            yield Chart.of(
                "The fitted curve", caption, partial(charts.curve, self.curve, target), wide_height=260
            )
        if not (points := Points.read(self.published, self.spool)):
            return
        caption = "A perfect model would put every row on the line."
        if points.total > DRAWN_POINTS:
            caption += f" A random {DRAWN_POINTS:,} of {points.total:,} rows."
        if self._verdict.exact:
            caption += " There are no misses to draw: each is zero, but for rounding."
        yield Chart.of(
            "Predicted against actual", caption, partial(charts.predicted_against_actual, points, target)
        )
        if self._verdict.exact:
            return
        yield Chart.of(
            "Size of the misses", "They should pile up around zero.", partial(charts.histogram, points)
        )
        yield Chart.of(
            "Misses against predictions",
            "A bend is a pattern that the model lacks. A funnel means that larger values miss by more.",
            partial(charts.residuals_against_fitted, points, target),
        )
        coverage = self.published.run.summary.coverage
        if coverage is None or coverage.interval == "classic":
            caption = "The 95% ranges assume that the dots follow the line, at its ends too."
        else:
            caption = "Ends that leave the line are rare, large misses. The 95% ranges allow for them."
        yield Chart.of("Misses against a bell curve (Q-Q)", caption, partial(charts.quantiles, points))

    def _worst(self) -> Iterator[Block]:
        if self._verdict.exact:
            return
        if self.published.run.job.by:
            yield tables.worst_segments(self.published)
        if rows := evidence.worst_rows(self.published):
            yield tables.worst_rows(self.published, rows)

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
        if checks := self.published.run.summary.failed_checks:
            yield Remarks("Assumptions that do not hold", "", checks)
        yield tables.errors(self.published)
        yield tables.coefficients(self.published)
        if self.published.figures.diagnostics.height:
            yield tables.checks(self.published)
