"""The test metrics: errors on rows that the model did not see."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from pipeline.dataset.rows import Batch, Dataset
from pipeline.evaluate.metrics import metrics_table
from pipeline.fitting.learn_design import TooFewRows
from pipeline.fitting.train import train
from pipeline.model.model import Model
from pipeline.prepare.plan import Plan
from pipeline.prepare.split import Split
from pipeline.score.assess import Assessment, error_sums
from pipeline.score.error_sums import ErrorSums


@dataclass(frozen=True)
class Validation:
    """The `test` rows of the metrics, and remarks on the source's rows that they leave out."""

    metrics: pl.DataFrame
    remarks: list[str]


def validate(model: Model, plan: Plan, assessment: Assessment) -> Validation:
    return _by_split(model, plan, plan.split) if plan.split else _leave_one_out(model, assessment)


def _leave_one_out(model: Model, assessment: Assessment) -> Validation:
    alone = assessment.train.rows - assessment.loo_errors.rows
    remark = f"Rows left out of the test, since no other row determines them (leverage 1): {alone:,}."
    metrics = metrics_table(assessment.loo_errors, model.centres, "test", "leave-one-out")
    return Validation(metrics, [remark] if alone else [])


def _by_split(model: Model, plan: Plan, split: Split) -> Validation:
    try:
        model = train(plan.rows, plan.spec, plan.segments, split.train).model
    except TooFewRows:
        nothing = metrics_table(ErrorSums.zeros(len(model.baseline)), model.centres, "test", split.method)
        return Validation(
            nothing, [f"There are no test metrics: too few rows remain beside {split.description}."]
        )
    errors, tested = test_errors(plan.rows, model, split)
    remarks = []
    if not tested:
        remarks.append(f"There are no test metrics: no row with a target falls in {split.description}.")
    if unpredicted := tested - errors.rows:
        remarks.append(
            f"Rows left out of the test, since the training rows do not predict them: {unpredicted:,}."
        )
    return Validation(metrics_table(errors, model.centres, "test", split.method), remarks)


def test_errors(rows: Dataset, model: Model, split: Split) -> tuple[ErrorSums, int]:
    """The errors of `model`, which was fitted on the training rows, and how many test rows there were."""
    return rows.map_reduce(partial(_errors, model, split), lambda a, b: (a[0] + b[0], a[1] + b[1]))


def _errors(model: Model, split: Split, batch: Batch) -> tuple[ErrorSums, int]:
    encoded, tested = model.encoder.encode(batch), split.test(batch)
    baseline = model.baseline[encoded.segment]
    if split.baseline:
        earlier = split.baseline(batch, encoded.segment)
        baseline = np.where(np.isnan(earlier), baseline, earlier)
    errors = error_sums(model, encoded, tested, model.score(encoded).prediction, baseline)
    return errors, int((tested & encoded.inputs.measured).sum())
