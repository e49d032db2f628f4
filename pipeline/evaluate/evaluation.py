"""All that a run publishes beside its model and its predictions."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from pipeline.evaluate.drift import DriftProfile
from pipeline.evaluate.inference import Inference
from pipeline.evaluate.summary import RunSummary
from pipeline.model.per_fit import PerFit


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """Each frame has the columns of the view of its name, less `run_id`."""

    metrics: pl.DataFrame
    coefficients: pl.DataFrame
    diagnostics: pl.DataFrame
    drivers: pl.DataFrame = field(default_factory=pl.DataFrame)
    documents: Mapping[str, Any] = field(default_factory=dict)  # stored by name, as JSON, beside the model
    summary: RunSummary
    profile: DriftProfile = field(default_factory=dict)  # what the next run measures its drift from
    costs: list[tuple[int, float]] = field(default_factory=list)  # gradient descent's, by iteration
    inferences: PerFit[Inference] | None = None  # a regression's; they are not stored
