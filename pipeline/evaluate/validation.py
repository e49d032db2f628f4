"""The test metrics: errors on rows that the model did not see."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from pipeline.dataset.rows import Batch
from pipeline.evaluate.coverage import Coverage
from pipeline.evaluate.metrics import metrics_table
from pipeline.fitting.calibration.calibrate import CalibrationRows
from pipeline.fitting.learn_design import TooFewRows
from pipeline.fitting.train import Trained, train
from pipeline.linalg.arrays import Mask
from pipeline.model.model import Model
from pipeline.prepare.plan import Plan
from pipeline.prepare.split import Split
from pipeline.score.assess import Assessment
from pipeline.score.error_sums import ErrorSums
from pipeline.score.level_coverage import LevelCounts
from pipeline.score.model_errors import error_sums, row_hashes

# Where under this share of the test rows calibrated the interval, they cannot flatter its coverage visibly.
NEGLIGIBLE_SHARE = 0.1


@dataclass(frozen=True)
class Validation:
    """The `test` rows of the metrics, and remarks on the source's rows that they leave out."""

    metrics: pl.DataFrame
    remarks: list[str]
    coverage: Coverage | None = None


@dataclass(frozen=True)
class _Tested:
    """A model's errors on a split's test rows, and how many of those have a target."""

    errors: ErrorSums
    levels: LevelCounts
    rows: int

    def __add__(self, other: "_Tested") -> "_Tested":
        return _Tested(self.errors + other.errors, self.levels + other.levels, self.rows + other.rows)


def validate(trained: Trained, plan: Plan, assessment: Assessment) -> Validation:
    if plan.split:
        return _by_split(trained.model, plan, plan.split)
    return _leave_one_out(trained, plan, assessment)


def _leave_one_out(trained: Trained, plan: Plan, assessment: Assessment) -> Validation:
    model, sample = trained.model, trained.calibration
    left_out = assessment.left_out
    assert left_out is not None
    errors, levels = left_out.errors, left_out.levels
    if sample and sample.informative.sum() >= NEGLIGIBLE_SHARE * errors.rows:
        errors, levels = _cross_fitted(model, sample, errors, levels)
    if left_out.remote:
        errors += _remote_errors(model, plan, left_out.remote)
    alone = assessment.train.rows - errors.rows
    remark = f"Rows left out of the test, since no other row determines them (leverage 1): {alone:,}."
    return Validation(
        metrics=metrics_table(errors, model.centres, "test", "leave-one-out"),
        remarks=[remark] if alone else [],
        coverage=Coverage.of(model, errors, levels),
    )


def _cross_fitted(
    model: Model, sample: CalibrationRows, errors: ErrorSums, levels: LevelCounts
) -> tuple[ErrorSums, LevelCounts]:
    """With the rows that calibrated the interval judged instead by intervals that they had no part in."""
    encoded, rows = sample.encoded, sample.loo.tested
    with np.errstate(all="ignore"):
        flattered = model.with_interval(encoded, sample.loo.estimate)
        honest = sample.cross_fitted()
        change = (
            error_sums(model, encoded, rows, honest).covered
            - error_sums(model, encoded, rows, flattered).covered
        )
        levels += LevelCounts.of(model, encoded, rows, honest) - LevelCounts.of(
            model, encoded, rows, flattered
        )
    return replace(errors, covered=errors.covered + change), levels


def _remote_errors(model: Model, plan: Plan, hashes: list[int]) -> ErrorSums:
    """Of rows so far out that the fit passes through them. Only a fit without them shows how it misses."""

    def is_remote(batch: Batch) -> Mask:
        return np.isin(row_hashes(model, batch), np.array(hashes, np.uint64))

    others = plan.rows.where(lambda batch: ~is_remote(batch))
    try:
        refitted = train(others, replace(plan.spec, interval="classic"), plan.segments).model
    except TooFewRows:
        return ErrorSums.zeros(len(model.baseline))

    def errors(batch: Batch) -> ErrorSums:
        encoded = refitted.encoder.encode(batch)
        return ErrorSums.of(
            actual=encoded.inputs.actual,
            prediction=refitted.score(encoded).prediction,
            baseline=refitted.baseline[encoded.segment],
            segment=encoded.segment,
            centres=model.centres,
            weight=encoded.inputs.weight,
        )

    return plan.rows.where(is_remote).map_reduce(errors, ErrorSums.__add__)


def _by_split(model: Model, plan: Plan, split: Split) -> Validation:
    # The kind of interval to test is the published one, though the training rows are fewer.
    spec = replace(plan.spec, interval=model.interval.name)
    try:
        model = train(plan.rows, spec, plan.segments, split.train).model
    except TooFewRows:
        nothing = metrics_table(ErrorSums.zeros(len(model.baseline)), model.centres, "test", split.method)
        return Validation(
            nothing, [f"There are no test metrics: too few rows remain beside {split.description}."]
        )
    tested = plan.rows.map_reduce(partial(_test, model, split), _Tested.__add__)
    remarks = []
    if not tested.rows:
        remarks.append(f"There are no test metrics: no row with a target falls in {split.description}.")
    if unpredicted := tested.rows - tested.errors.rows:
        remarks.append(
            f"Rows left out of the test, since the training rows do not predict them: {unpredicted:,}."
        )
    return Validation(
        metrics=metrics_table(tested.errors, model.centres, "test", split.method),
        remarks=remarks,
        coverage=Coverage.of(model, tested.errors, tested.levels),
    )


def _test(model: Model, split: Split, batch: Batch) -> _Tested:
    tested = split.test(batch)
    # Only the test rows need scoring, but a batch cannot be empty.
    if tested.any():
        batch = Batch(batch.columns, batch.whole.filter(tested))
        tested = tested[tested]
    encoded = model.encoder.encode(batch)
    baseline = model.baseline[encoded.segment]
    if split.baseline:
        earlier = split.baseline(batch, encoded.segment)
        baseline = np.where(np.isnan(earlier), baseline, earlier)
    measured = tested & encoded.inputs.measured
    prediction = model.score(encoded).prediction
    return _Tested(
        errors=error_sums(model, encoded, measured, prediction, baseline),
        levels=LevelCounts.of(model, encoded, measured, prediction),
        rows=int(measured.sum()),
    )
