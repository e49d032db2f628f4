"""Linear regression from a database table to result tables."""

from pipeline.api import (
    Comparison,
    FitResult,
    RunResult,
    WhatIf,
    compare,
    explain,
    fit,
    predict,
    run,
    show,
    whatif,
)
from pipeline.errors import InputError, PipelineError, Rejected, TryAgain
from pipeline.version import VERSION as __version__

__all__ = [
    "Comparison",
    "FitResult",
    "InputError",
    "PipelineError",
    "Rejected",
    "RunResult",
    "TryAgain",
    "WhatIf",
    "__version__",
    "compare",
    "explain",
    "fit",
    "predict",
    "run",
    "show",
    "whatif",
]
