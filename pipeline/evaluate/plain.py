"""The plain model that a chosen one replaced, tested on the same rows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from pipeline.dataset.rows import Batch
from pipeline.fitting.learn_design import TooFewRows
from pipeline.fitting.train import train
from pipeline.linalg.arrays import Floats
from pipeline.prepare.plan import Plan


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
        model = train(plan.rows, spec, plan.segments, split.train).model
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
