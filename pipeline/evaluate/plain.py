"""The plain model that a chosen one replaced, tested on the same rows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from pipeline.dataset.rows import Batch, Dataset
from pipeline.fitting.learn_design import TooFewRows
from pipeline.fitting.train import train
from pipeline.linalg.arrays import Floats
from pipeline.prepare.plan import Plan
from pipeline.prepare.split import draw

# With p coefficients, more rows than this lower the RMSE by at most a share of about p / (2 * this).
ENOUGH_ROWS = 150_000


@dataclass(frozen=True)
class PlainModel:
    """The formula that the choice started from, and its RMSE on the test rows."""

    formula: str
    test_rmse: float

    def to_document(self) -> dict[str, Any]:
        """The keys are a stored format, and users read them."""
        return {"formula": self.formula, "test_rmse": self.test_rmse}

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> Self:
        return cls(formula=document["formula"], test_rmse=document["test_rmse"])


def measure_plain(plan: Plan) -> PlainModel | None:
    """None unless this run chose another model. The plain one is as `--formula` gives it: with no floor."""
    split = plan.split
    if not plan.plain_formula or not split:
        return None
    spec = replace(plan.spec, formula=plan.plain_formula, floor=None, unseen="null", interval="classic")
    try:
        model = train(_rows_to_fit(plan), spec, plan.segments, split.train).model
    except TooFewRows:
        return None

    def sums(batch: Batch) -> Floats:
        batch = Batch(batch.columns, batch.whole.filter(split.test(batch)))
        if not batch.height:
            return np.zeros(2)
        encoded = model.encoder.encode(batch)
        error = model.score(encoded).prediction.value - encoded.inputs.actual
        tested = encoded.inputs.measured & ~np.isnan(error)
        weight = np.ones(batch.height) if encoded.inputs.weight is None else encoded.inputs.weight
        return np.array([weight[tested] @ error[tested] ** 2, weight[tested].sum()])

    squares, weight = np.sum(list(plan.rows.map(sums)), axis=0)
    return PlainModel(plan.plain_formula, math.sqrt(squares / weight)) if weight else None


def _rows_to_fit(plan: Plan) -> Dataset:
    """A sample of a large table. Not under segments or given terms, which may have countless coefficients."""
    if plan.rows.height < 2 * ENOUGH_ROWS or plan.segments or not plan.default_features:
        return plan.rows
    identity, lowest_draw = plan.identity, 1 - ENOUGH_ROWS / plan.rows.height
    return plan.rows.where(lambda batch: draw(batch, identity) >= lowest_draw)
