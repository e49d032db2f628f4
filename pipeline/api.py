"""The Python interface. Importing it loads nothing heavy."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pipeline.options.config import Config
from pipeline.options.job import read_options

if TYPE_CHECKING:
    import pandas as pd

    from pipeline.commands.predict import Predicted
    from pipeline.db.address import Address
    from pipeline.results.history import Run
    from pipeline.results.record import StoredRun


@dataclass(frozen=True)
class RunResult:
    """`status` is "published" or "unchanged". Either way the frames hold the rows of the model's views."""

    model: str
    run_id: int
    status: str
    seconds: dict[str, float]
    _record: "StoredRun" = field(repr=False)
    _address: "Address" = field(repr=False)

    @property
    def summary(self) -> dict[str, Any]:
        """What the run chose, counted and warns of."""
        return self._record.run.summary_document

    @cached_property
    def coefficients(self) -> "pd.DataFrame":
        return self._record.figures.coefficients.to_pandas()

    @cached_property
    def metrics(self) -> "pd.DataFrame":
        return self._record.figures.metrics.to_pandas()

    @cached_property
    def diagnostics(self) -> "pd.DataFrame":
        return self._record.figures.diagnostics.to_pandas()

    def predictions(self) -> "pd.DataFrame":
        """Read from the database. They are this result's even after a later run, while it is kept."""
        from pipeline.commands.lookup import predictions

        return predictions(self._record.run, self._address)


def run(
    table: str | None = None, *, db: str | None = None, results_db: str | None = None, **options: Any
) -> RunResult:
    """Fit a model and publish its results, as `pipeline run` does. `options` are its flags, with underscores.

    >>> run("retails", db="sqlite:///pipeline.db", formula="price ~ quantity * category").metrics
    """
    from pipeline.commands import run as job
    from pipeline.options.request import RunRequest

    config, flags = Config.read(), read_options({"table": table, **options})
    request, url = RunRequest.of(config, flags), config.results_url(results_db, db)
    outcome = job.run(request, config.source_url(db), url)
    outcome.check()
    return _result(outcome.run, outcome.record, url)


def predict(
    model: str,
    from_table: str | None = None,
    *,
    db: str | None = None,
    results_db: str | None = None,
    **options: Any,
) -> "Predicted":
    """Score the source's new rows, or all of `from_table`, as `pipeline predict` does."""
    from pipeline.commands import predict as job

    config = Config.read()
    return job.predict(model, from_table, options, config.source_url(db), config.results_url(results_db, db))


def show(model: str, *, db: str | None = None, results_db: str | None = None) -> RunResult:
    """The model's published run."""
    from pipeline.commands import lookup

    url = Config.read().results_url(results_db, db)
    record = lookup.show(model, url)
    return _result(record.run, record, url)


def _result(run: "Run", record: "StoredRun", url: str) -> RunResult:
    from pipeline.db.address import parse

    return RunResult(run.model, run.run_id, run.status, run.seconds, record, parse(url))
