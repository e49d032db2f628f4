"""Linear regression from a database table to result tables."""

from pipeline.api import RunResult, predict, run, show
from pipeline.errors import InputError, PipelineError, Rejected, TryAgain
from pipeline.version import VERSION as __version__

__all__ = [
    "InputError",
    "PipelineError",
    "Rejected",
    "RunResult",
    "TryAgain",
    "__version__",
    "predict",
    "run",
    "show",
]
