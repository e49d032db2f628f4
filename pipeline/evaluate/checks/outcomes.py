"""Findings from a model's test errors and predictions. They hold for a regression and a forecaster alike."""

from collections.abc import Iterator

import polars as pl

from pipeline.dataset.columns import listed
from pipeline.evaluate.coverage import Coverage
from pipeline.evaluate.drift import MAJOR
from pipeline.evaluate.finding import Finding, Severity
from pipeline.fitting.calibration.calibrate import DEFAULT_FROM_ROWS
from pipeline.formatting import number
from pipeline.prepare.plan import Plan
from pipeline.prepare.split import THE_MEAN
from pipeline.score.predictions import Tally

# The test RMSE over the baseline's.
_NO_BETTER = 0.995
_WORSE = 1.02
# Below this many test rows, a segment's RMSE says little.
_SEGMENT_TEST_ROWS = 5
_MOST_SEGMENTS = 2 / 3
_MANY_NEGATIVE = 0.05
_USELESS_COVERAGE = 0.6
# Errors under this share of the actual values are rounding, which no baseline beats.
_ROUNDING = 1e-12


def against_baseline(
    plan: Plan, test: pl.DataFrame, baseline: str, remedy: str | None = None
) -> Iterator[Finding]:
    """`test` has the test rows of the metrics, the whole table's first. `baseline` is in words."""
    rmse, baseline_rmse, wape = test.select("rmse", "baseline_rmse", "wape").row(0)
    if wape is not None and wape < _ROUNDING:
        return
    if plan.segments.by and baseline == THE_MEAN:
        baseline = "each segment's mean"
    if rmse and baseline_rmse is not None and rmse >= _NO_BETTER * baseline_rmse:
        is_worse = rmse > _WORSE * baseline_rmse
        yield Finding(
            "severe",
            "worse_than_baseline" if is_worse else "no_better_than_baseline",
            f"The model is {'worse' if is_worse else 'no better'} than {baseline}: its test RMSE is "
            f"{number(rmse, 4)}, beside the baseline's {number(baseline_rmse, 4)}. {remedy or _remedy(plan)}",
        )
        return
    segments = test.filter(pl.col("segment") != "", pl.col("n") >= _SEGMENT_TEST_ROWS, pl.col("rmse") > 0)
    no_better = segments.filter(pl.col("rmse") >= _NO_BETTER * pl.col("baseline_rmse")).height
    if no_better > _MOST_SEGMENTS * segments.height:
        yield Finding(
            "warning",
            "segments_no_better",
            f"In {no_better:,} of {segments.height:,} segments, the model is no better than {baseline}. "
            "The metrics view has the errors of each.",
        )


def _remedy(plan: Plan) -> str:
    if not plan.horizon:
        return f"Look for inputs that say more about {plan.target}."
    if plan.spec.formula:
        return "Without --formula, the built-in forecaster may do better."
    return "More history, or a longer period with --every, may help."


def negative_predictions(target: str, tally: Tally, lowest: float) -> Iterator[Finding]:
    """`lowest` is the least actual value."""
    if tally.negative and lowest >= 0:
        verb = "is" if tally.negative == 1 else "are"
        yield Finding(
            "severe" if tally.negative >= _MANY_NEGATIVE * tally.predicted else "warning",
            "negative_predictions",
            f"{tally.negative:,} of {tally.predicted:,} predictions {verb} negative, though {target} never "
            "is. --floor 0 prevents that.",
        )


def poor_coverage(plan: Plan, coverage: Coverage | None) -> Iterator[Finding]:
    if coverage is None or not coverage.is_poor:
        return
    lowest = min(coverage.share, coverage.worst.share if coverage.worst else 1.0)
    remedy = "Take it as too narrow."
    if coverage.interval == "classic" and plan.rows.height >= DEFAULT_FROM_ROWS and not plan.horizon:
        remedy = "--interval calibrated follows the errors of similar rows."
    severity: Severity = "severe" if lowest < _USELESS_COVERAGE else "warning"
    yield Finding(severity, "poor_coverage", f"{coverage.sentence} {remedy}")


def drifted(shifts: pl.DataFrame) -> Iterator[Finding]:
    """From the frame of `drift.measure`."""
    if shifted := [name.removeprefix("drift:") for name in shifts.filter(code="major_drift")["name"]]:
        yield Finding("warning", "drift", f"Drift: {listed(shifted)} {MAJOR}.")
