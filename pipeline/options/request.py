"""What a run's options mean, given pipeline.toml and the model's last published run."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from pipeline.errors import InputError
from pipeline.monitor import log
from pipeline.options.config import Config
from pipeline.options.job import OPTIONS, RESHAPING, Job, overlay

_SOURCE_OPTIONS = {name for name, option in OPTIONS.items() if option.group == "source"}


@dataclass(frozen=True, kw_only=True)
class PreviousRun:
    """The model's last published run. `requested` holds its options as given, `job` what they came to."""

    run_id: int
    model: str
    requested: Mapping[str, Any]
    job: Job


@dataclass(frozen=True)
class RunRequest:
    """The `flags` that were given, and the options of the `job` in pipeline.toml that they go on top of."""

    flags: Mapping[str, Any]
    job: Mapping[str, Any] | None = None

    @classmethod
    def of(cls, config: Config, flags: Mapping[str, Any], job: str | None = None) -> Self:
        """Naming a `job` names its model."""
        if job:
            options = config.job(job)
            return cls({"name": options["name"], **flags}, options)
        if job := config.job_for(flags.get("name"), flags.get("table")):
            log.info("job %s", job)
        return cls(flags, config.job(job) if job else None)

    @property
    def options(self) -> dict[str, Any]:
        return overlay(self.job or {}, self.flags)

    @property
    def name(self) -> str:
        options = self.options
        return str(options.get("name") or options.get("table") or Job.of(options).model_name)

    def resolve(self, last: PreviousRun | None, ignores_case: bool) -> tuple[Job, dict[str, Any]]:
        """The job to run, and the options to record as requested.

        A run of the same shape as the last one keeps the formula and the key that it chose.
        """
        given = self.options
        if not last:
            return self._first(given)
        table = last.requested.get("table", "")
        if ignores_case and table and given.get("table", "").lower() == table.lower():
            given["table"] = table
        same_table = given.get("table", table) == table
        repeats = bool(self.job) or (same_table and not RESHAPING & given.keys())
        job = self._merged(given, last, repeats)
        requested = job.definition()
        # A formula that is given again is read again, since its "." may stand for other columns by now.
        keeps_choice = repeats or not (job.formula or job.features)
        if keeps_choice and _shape(requested) == _shape(last.requested) and not self.flags.get("search"):
            job = _as_settled(job, last, given)
        return job, requested

    def check_same(self, model: str, what: str, before: object, now: object, *options: str) -> None:
        """Dashboards read a model's views, so only its name, or an edit of its job, may change their meaning.

        `options` are those that decide `what`.
        """
        edited = self.job and not self.flags.keys() & set(options)
        if before != now and "name" not in self.flags and not edited:
            raise InputError(
                f"the model {model} has another {what}: {before or 'none'}, not {now or 'none'}. "
                f"Pass --name with a new name to keep both, or --name {model} to replace it."
            )

    def _first(self, given: dict[str, Any]) -> tuple[Job, dict[str, Any]]:
        if not given.keys() & {"table", "query"}:
            raise InputError(
                f'there is no model "{self.name}" to repeat. Name its rows, with --table or --query.'
            )
        job = Job.of(given)
        return job, job.definition()

    def _merged(self, given: dict[str, Any], last: PreviousRun, repeats: bool) -> Job:
        """A repeat inherits all of the last run's options. A new shape inherits its source, or nothing."""
        names_source = bool(given.keys() & {"table", "query"})
        if self.job or (names_source and not repeats):
            return Job.of(given)
        inherited = {
            name: value for name, value in last.requested.items() if repeats or name in _SOURCE_OPTIONS
        }
        try:
            return Job.of(overlay(inherited, given))
        except InputError as error:
            raise InputError(
                f"{error} This run repeats the options of run {last.run_id}; "
                "to start afresh, give --target or --formula."
            ) from None


def _shape(requested: Mapping[str, Any]) -> dict[str, object]:
    """All that the chosen formula and key depend on."""
    shape: dict[str, object] = {name: requested.get(name) for name in (*RESHAPING, "table", "time", "every")}
    return shape | {"forecasts": "horizon" in requested}


def _as_settled(job: Job, last: PreviousRun, given: Mapping[str, Any]) -> Job:
    """With what the last run came to by itself: its key, its formula, and the options that go with that."""
    if job.key == tuple(last.requested.get("key", ())):
        job = replace(job, key=last.job.key)
    if not job.formula and (job.horizon or (job.every and not job.features)):
        # The built-in forecaster chooses anew in each run.
        return replace(job, target=job.target or last.job.target)
    settled = {
        name: getattr(last.job, name)
        for name in last.job.definition().keys() - last.requested.keys() - given.keys() - {"key"}
    }
    if settled.get("floor") == 0:
        # It was chosen because the target was never negative, and holds only as long as that does.
        settled["floor"] = "auto"
    settled |= {"formula": last.job.formula, "target": last.job.target, "features": (), "search": False}
    return replace(job, **settled)
