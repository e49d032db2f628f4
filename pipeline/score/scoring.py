"""Predicts a plan's rows."""

from pipeline.dataset.sorting import sort
from pipeline.dataset.spool import Part
from pipeline.model.model import Model
from pipeline.prepare.plan import Plan
from pipeline.score.assess import Assessment, assess
from pipeline.score.predictions import Predictions, carried_field


def score(model: Model, plan: Plan) -> tuple[Predictions, Assessment]:
    """The rows to store, and the sums that the same pass gathered for the evaluation."""
    leave_out = plan.split is None and not plan.horizon
    assessment = assess(plan.rows, model, plan.carried, plan.time, leave_out=leave_out)
    return Predictions(in_key_order(plan, assessment.parts), assessment.tally), assessment


def in_key_order(plan: Plan, parts: list[Part]) -> list[Part]:
    by_key = [carried_field(i) for i in range(len(plan.key))]
    return sort(plan.rows.spool, parts, by_key) if by_key else parts
