"""What a run chose, counted and found. It is stored as `pipeline_runs.summary`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from pipeline.evaluate.checks.outcomes import poor_coverage
from pipeline.evaluate.coverage import Coverage
from pipeline.evaluate.finding import Finding, worst_first
from pipeline.evaluate.forecast_summary import ForecastSummary
from pipeline.evaluate.plain import PlainModel
from pipeline.prepare.plan import Plan
from pipeline.prepare.split import THE_MEAN
from pipeline.score.predictions import Tally


@dataclass(frozen=True, kw_only=True)
class RowCounts:
    source: int  # all that the source gave
    read: int  # those outside the horizon; under --every, the periods that were made of them
    fitted: int
    predicted: int
    forecast: int


@dataclass(frozen=True, kw_only=True)
class RunSummary:
    formula: str
    target: str
    key: tuple[str, ...]
    by: tuple[str, ...]
    time: str | None
    date_formats: Mapping[str, str]  # by column, for dates that are written as text or integers
    excluded_columns: Mapping[str, str]  # why each is no feature
    rows: RowCounts
    segments: int
    notes: Mapping[str, int]  # how many prediction rows have each note
    not_fitted: Mapping[str, int]  # how many rows each cause kept out of the fit
    test: str  # in words
    baseline: str  # in words
    remarks: tuple[str, ...]
    findings: tuple[Finding, ...]  # the worst first
    plain: PlainModel | None = None  # only in the run that chose another model
    periods: str | None = None  # in words, what --every made of the rows
    forecast: ForecastSummary | None = None
    coverage: Coverage | None = None  # of the test rows

    @classmethod
    def of(
        cls,
        plan: Plan,
        tally: Tally,
        *,
        fitted: int,
        not_fitted: Mapping[str, int],
        remarks: Iterable[str],
        findings: Iterable[Finding],
        plain: PlainModel | None = None,
        coverage: Coverage | None = None,
    ) -> Self:
        rows = RowCounts(
            source=plan.source.height,
            read=plan.rows.height,
            fitted=fitted,
            predicted=tally.predicted,
            forecast=tally.rows - plan.rows.height,
        )
        return cls(
            formula=plan.spec.formula,
            target=plan.target,
            key=plan.key,
            by=plan.segments.by,
            time=plan.time,
            date_formats=plan.date_formats,
            excluded_columns=plan.excluded_columns,
            rows=rows,
            segments=len(plan.segments),
            notes=dict(tally.notes.most_common()),
            not_fitted=not_fitted,
            test=plan.split.description if plan.split else "leave-one-out",
            baseline=plan.split.baseline_name if plan.split else THE_MEAN,
            remarks=(*plan.remarks, *remarks),
            findings=worst_first([*findings, *poor_coverage(plan, coverage)]),
            plain=plain,
            coverage=coverage,
            periods=_periods(plan),
        )

    @property
    def warnings(self) -> list[str]:
        return [finding.text for finding in self.findings if finding.severity != "check"]

    @property
    def failed_checks(self) -> list[str]:
        return [finding.text for finding in self.findings if finding.severity == "check"]

    def to_document(self) -> dict[str, Any]:
        """The keys are a stored format, and users read them."""
        return {
            "formula": self.formula,
            "target": self.target,
            "key": self.key,
            "by": self.by,
            "time": self.time,
            "date_formats": self.date_formats,
            "left_out": self.excluded_columns,
            "rows": {
                "source": self.rows.source,
                "read": self.rows.read,
                "fitted": self.rows.fitted,
                "predicted": self.rows.predicted,
                "forecast": self.rows.forecast,
            },
            "segments": self.segments,
            "notes": self.notes,
            "not_fitted": self.not_fitted,
            "test": self.test,
            "baseline": self.baseline,
            "periods": self.periods,
            "coverage": self.coverage.to_document() if self.coverage else None,
            "plain": self.plain.to_document() if self.plain else None,
            "forecast": self.forecast and self.forecast.to_document(),
            "remarks": self.remarks,
            "warnings": self.warnings,
            "findings": [{"severity": f.severity, "code": f.code, "text": f.text} for f in self.findings],
        }

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> Self:
        counts = document["rows"]
        rows = RowCounts(
            source=counts.get("source", counts["read"]),
            read=counts["read"],
            fitted=counts["fitted"],
            predicted=counts["predicted"],
            forecast=counts["forecast"],
        )
        return cls(
            formula=document["formula"],
            target=document["target"],
            key=tuple(document["key"]),
            by=tuple(document["by"]),
            time=document["time"],
            date_formats=document.get("date_formats", {}),
            excluded_columns=document["left_out"],
            rows=rows,
            segments=document["segments"],
            notes=document["notes"],
            not_fitted=document["not_fitted"],
            test=document["test"],
            baseline=document["baseline"],
            periods=document.get("periods"),
            forecast=ForecastSummary.from_document(document["forecast"])
            if document.get("forecast")
            else None,
            remarks=tuple(document["remarks"]),
            findings=tuple(Finding(f["severity"], f["code"], f["text"]) for f in document["findings"]),
            coverage=Coverage.from_document(document["coverage"]) if document.get("coverage") else None,
            plain=PlainModel.from_document(document["plain"]) if document.get("plain") else None,
        )


def _periods(plan: Plan) -> str | None:
    if not plan.every:
        return None
    aggregate = plan.definition.get("aggregate", "sum")
    return f"the {aggregate} of {plan.target} in each {plan.every}, from {plan.source.height:,} rows"
