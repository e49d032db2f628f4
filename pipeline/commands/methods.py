"""The ways from a plan to a run's results. Each has the same three stages."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pipeline.evaluate import regression
from pipeline.evaluate.drift import DriftProfile
from pipeline.evaluate.evaluation import Evaluation
from pipeline.fitting import train
from pipeline.prepare.plan import Plan
from pipeline.score import scoring
from pipeline.score.predictions import Predictions


@dataclass(frozen=True, kw_only=True)
class Method:
    """What `fit` returns has a `model`. `score` also returns what its pass gathered for `evaluate`."""

    fit: Callable[[Plan], Any]
    score: Callable[[Any, Plan], tuple[Predictions, Any]]
    evaluate: Callable[[Any, Plan, Predictions, Any, DriftProfile], Evaluation]


def method_for(plan: Plan) -> Method:
    """Each is imported when it is needed, since importing them all would add a tenth to a small run."""
    if not plan.spec.formula:
        from pipeline.forecast import stages

        return Method(fit=stages.fit, score=stages.score, evaluate=stages.evaluate)
    if plan.horizon:
        from pipeline.forecast import formula

        return Method(fit=train.fit, score=formula.score, evaluate=formula.evaluate)
    return Method(
        fit=train.fit,
        score=lambda trained, plan: scoring.score(trained.model, plan),
        evaluate=regression.evaluate,
    )
