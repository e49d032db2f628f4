"""One function for each command that Python can give."""

from typing import TYPE_CHECKING, Any

from pipeline.api import arguments
from pipeline.api.answers import Comparison, WhatIf
from pipeline.api.results import FitResult, Result, RunResult
from pipeline.errors import InputError
from pipeline.options.config import Config
from pipeline.options.job import read_options

if TYPE_CHECKING:
    from pipeline.commands.predict import Predicted
    from pipeline.results.history import Run
    from pipeline.results.record import StoredRun


def fit(frame: Any = None, formula: str | None = None, **options: Any) -> FitResult:
    """Fit a model to a pandas or polars frame, as `run` does to a table. Nothing is stored.

    >>> fit(frame, formula="price ~ quantity * category").predict(other_frame)
    """
    from pipeline.commands import fit as job

    return FitResult(job.fit(frame, {"formula": formula, **options}))


def run(
    table: str | None = None, *, db: str | None = None, results_db: str | None = None, **options: Any
) -> RunResult:
    """Fit a model and publish its results, as `pipeline run` does. `options` are its flags, with underscores.

    >>> run("retails", db="sqlite:///pipeline.db", formula="price ~ quantity * category").metrics
    """
    from pipeline.commands import run as job
    from pipeline.options.request import RunRequest

    config, flags = Config.read(), read_options({"table": table, **options})
    request = RunRequest.of(config, flags)
    outcome = job.run(request, config.source_url(db), config.results_url(results_db, db))
    outcome.check()
    return _result(outcome.run, outcome.record, config, db, results_db)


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

    if from_table is not None and not isinstance(from_table, str):
        raise InputError(
            "predict takes a table's name. For a frame, use pipeline.show(model).predict(frame)."
        )
    config, name = Config.read(), arguments.model_name(model)
    return job.predict(name, from_table, options, config.source_url(db), config.results_url(results_db, db))


def show(model: str, *, db: str | None = None, results_db: str | None = None, **unknown: object) -> RunResult:
    """The model's published run."""
    from pipeline.commands import lookup

    arguments.refuse_others("show", unknown)
    config = Config.read()
    record = lookup.show(arguments.model_name(model), config.results_url(results_db, db))
    return _result(record.run, record, config, db, results_db)


def explain(
    model: str | Result,
    frame: Any = None,
    *,
    db: str | None = None,
    results_db: str | None = None,
    **options: Any,
) -> Any:
    """`Result.explain`, of a result or of a published model's name."""
    return _found(model, db, results_db).explain(frame, **options)


def whatif(
    model: str | Result,
    set: Any = None,
    *,
    db: str | None = None,
    results_db: str | None = None,
    **options: Any,
) -> WhatIf:
    """`Result.whatif`, of a result or of a published model's name."""
    return _found(model, db, results_db).whatif(set, **options)


def compare(
    first: str | Result,
    second: str | Result,
    *,
    db: str | None = None,
    results_db: str | None = None,
    **unknown: object,
) -> Comparison:
    """`Result.compare`, of results or of published models' names."""
    arguments.refuse_others("compare", unknown)
    return _found(first, db, results_db).compare(_found(second, db, results_db))


def _found(model: str | Result, db: str | None, results_db: str | None) -> Result:
    return model if isinstance(model, Result) else show(model, db=db, results_db=results_db)


def _result(
    run: "Run", record: "StoredRun", config: Config, db: str | None, results_db: str | None
) -> RunResult:
    from pipeline.commands.decisions.stored_model import StoredModel

    stored = StoredModel.at(record.run, config, db, results_db)
    return RunResult(
        model=run.model,
        run_id=run.run_id,
        status=run.status,
        seconds=run.seconds,
        _record=record,
        _stored=stored,
    )
