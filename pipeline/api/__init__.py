"""The Python interface. Importing it loads nothing heavy."""

from pipeline.api.answers import Comparison, WhatIf
from pipeline.api.functions import compare, explain, fit, predict, run, show, whatif
from pipeline.api.results import FitResult, RunResult

__all__ = [
    "Comparison",
    "FitResult",
    "RunResult",
    "WhatIf",
    "compare",
    "explain",
    "fit",
    "predict",
    "run",
    "show",
    "whatif",
]
