"""A regression's drivers: which inputs matter, by how much, and in which way."""

from dataclasses import replace

from pipeline.evaluate.evaluation import Evaluation
from pipeline.explanation import sandwich
from pipeline.explanation.drivers.effects import describe_effects
from pipeline.explanation.drivers.importance import find_drivers
from pipeline.explanation.drivers.sample import DriverSample
from pipeline.explanation.regression import RegressionPredictor
from pipeline.model.model import Model
from pipeline.prepare.plan import Plan


def with_drivers(evaluation: Evaluation, model: Model, plan: Plan) -> Evaluation:
    """With the drivers, the "effects" document, and under robust errors the "covariance" document."""
    documents, drivers, sandwiches = dict(evaluation.documents), evaluation.drivers, None
    if plan.spec.robust and evaluation.inferences:
        sandwiches = evaluation.inferences.map(sandwich.Sandwich.of)
        documents["covariance"] = sandwich.to_document(sandwiches)
    predictor = RegressionPredictor.of(
        model, sandwiches, robust=plan.spec.robust, penalised=bool(plan.spec.ridge)
    )
    if predictor.inputs and (sample := DriverSample.of(predictor, plan)).batch.height:
        repeated = sample.with_repeated_levels(plan)
        drivers = find_drivers(repeated)
        documents["effects"] = describe_effects(sample, drivers) | {"nested_in": repeated.nested_in}
    return replace(evaluation, drivers=drivers, documents=documents)
