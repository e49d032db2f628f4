"""Rows of `pipeline_runs`."""

import datetime
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import orjson
from sqlalchemy import Connection, Select, select

from pipeline.db.schema import metrics, runs
from pipeline.evaluate.summary import RunSummary
from pipeline.options.job import Job
from pipeline.version import VERSION

_JSON = ("seconds", "definition", "requested", "summary", "profile")
_LONGEST_ERROR = 4000


@dataclass(frozen=True)
class Run:
    """`requested` holds the options as they were given, and `definition` what they came to.

    `origin` names the source's database, and is empty where that is the results' own.
    """

    run_id: int
    model: str
    status: str
    started_at: datetime.datetime
    finished_at: datetime.datetime | None
    rows_read: int | None
    rows_fitted: int | None
    rows_predicted: int | None
    seconds: dict[str, float]
    error: str | None
    definition: dict[str, Any]
    requested: dict[str, Any]
    origin: str
    keep_runs: int
    fingerprint: str | None
    summary_document: dict[str, Any]  # empty unless the run was evaluated
    profile: dict[str, Any]

    @property
    def job(self) -> Job:
        return Job.of({**self.definition, "name": self.model})

    @cached_property
    def summary(self) -> RunSummary:
        return RunSummary.from_document(self.summary_document)


@dataclass(frozen=True, kw_only=True)
class ListedRun:
    """A run with its overall test error, and whether the model's views show it."""

    run: Run
    is_shown: bool
    rmse: float | None
    baseline_rmse: float | None


def models(connection: Connection) -> list[str]:
    return list(connection.scalars(select(runs.c.model).distinct()))


def spelling(connection: Connection, name: str) -> str | None:
    """Names that differ only in case are one model, as their views are on some servers."""
    return next((model for model in models(connection) if model.lower() == name.lower()), None)


def get(connection: Connection, run_id: int) -> Run | None:
    return next(iter(_read(connection, select(runs).where(runs.c.run_id == run_id))), None)


def latest(connection: Connection, model: str | None, limit: int, status: str | None = None) -> list[Run]:
    """The newest first."""
    wanted = {name: value for name, value in (("model", model), ("status", status)) if value}
    return _read(connection, select(runs).filter_by(**wanted).order_by(runs.c.run_id.desc()).limit(limit))


def keep_runs(connection: Connection, model: str) -> int:
    """As the model's latest good run had it, which after a rollback is not the published one."""
    good = select(runs.c.keep_runs).where(
        runs.c.model == model, runs.c.status.in_(["published", "unchanged"])
    )
    return connection.scalar(good.order_by(runs.c.run_id.desc()).limit(1)) or Job.keep_runs


def run_ids(connection: Connection, model: str) -> list[int]:
    return list(connection.scalars(select(runs.c.run_id).filter_by(model=model)))


def test_errors(connection: Connection, ids: Sequence[int]) -> dict[int, tuple[float | None, float | None]]:
    """For each of these runs that was tested, its overall RMSE and its baseline's."""
    overall = select(metrics.c.run_id, metrics.c.rmse, metrics.c.baseline_rmse).filter_by(
        segment="", split="test"
    )
    rows = connection.execute(overall.where(metrics.c.run_id.in_(ids)))
    return {row.run_id: (row.rmse, row.baseline_rmse) for row in rows}


def delete(connection: Connection, model: str) -> None:
    connection.execute(runs.delete().filter_by(model=model))


def begin(connection: Connection, model: str, job: Job, requested: Mapping[str, Any], origin: str) -> int:
    values = _stored(
        model=model,
        status="running",
        started_at=_now(),
        definition=job.definition(),
        requested=requested,
        origin=origin,
        keep_runs=job.keep_runs,
        version=VERSION,
    )
    return int(connection.execute(runs.insert(), values).lastrowid)


def amend(connection: Connection, run_id: int, **values: Any) -> None:
    connection.execute(runs.update().where(runs.c.run_id == run_id), _stored(**values))


def end(connection: Connection, run_id: int, status: str, error: str | None = None, **values: Any) -> bool:
    """Whether the run was still running."""
    values = _stored(status=status, finished_at=_now(), error=error and error[:_LONGEST_ERROR], **values)
    running = runs.update().where(runs.c.run_id == run_id, runs.c.status == "running")
    return bool(connection.execute(running, values).rowcount)


def _stored(**values: Any) -> dict[str, Any]:
    return {name: orjson.dumps(value).decode() if name in _JSON else value for name, value in values.items()}


def _read(connection: Connection, query: Select[Any]) -> list[Run]:
    return [
        Run(
            run_id=row["run_id"],
            model=row["model"],
            status=row["status"],
            started_at=row["started_at"],
            finished_at=row["finished_at"],
            rows_read=row["rows_read"],
            rows_fitted=row["rows_fitted"],
            rows_predicted=row["rows_predicted"],
            seconds=orjson.loads(row["seconds"] or "{}"),
            error=row["error"],
            definition=orjson.loads(row["definition"]),
            requested=orjson.loads(row["requested"]),
            origin=row["origin"],
            keep_runs=row["keep_runs"],
            fingerprint=row["fingerprint"],
            summary_document=orjson.loads(row["summary"] or "{}"),
            profile=orjson.loads(row["profile"] or "{}"),
        )
        for row in connection.execute(query).mappings()
    ]


def _now() -> datetime.datetime:
    return datetime.datetime.now(datetime.UTC).replace(tzinfo=None, microsecond=0)
