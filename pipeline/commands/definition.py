"""What a run's options mean, given pipeline.toml and the model's last published run."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from pipeline.errors import InputError
from pipeline.evaluate.analysis import Analysis
from pipeline.monitor import log
from pipeline.options.config import Config
from pipeline.options.job import OPTIONS, SHAPING, Job, overlay
from pipeline.results.history import Run

_SOURCE = [name for name, option in OPTIONS.items() if option.metadata["group"] == "source"]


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

    def resolve(self, last: Run | None, ignores_case: bool) -> tuple[Job, dict[str, Any]]:
        """The job to run, and the options to record as requested."""
        given = self.options
        if not last:
            if not given.keys() & {"table", "query"}:
                raise InputError(
                    f'there is no model "{self.name}" to repeat. Name its rows, with --table or --query.'
                )
            return Job.of(given), Job.of(given).definition()
        table = last.requested.get("table", "")
        if ignores_case and table and given.get("table", "").lower() == table.lower():
            given["table"] = table
        repeats = bool(self.job) or (given.get("table", table) == table and not SHAPING & given.keys())
        job = self._merged(given, last, repeats)
        requested = job.definition()
        if repeats and _shape(requested) == _shape(last.requested) and not self.flags.get("search"):
            job = _as_settled(job, last.job, job.key == tuple(last.requested.get("key", ())))
        return job, requested

    def check_same(self, last: Run, what: str, before: object, now: object, *options: str) -> None:
        """Dashboards read a model's views, so only its name, or an edit of its job, may change their meaning.

        `options` are those that decide `what`.
        """
        edited = self.job and not self.flags.keys() & set(options)
        if before != now and "name" not in self.flags and not edited:
            raise InputError(
                f"the model {last.model} has another {what}: {before or 'none'}, not {now or 'none'}. "
                f"Pass --name with a new name to keep both, or --name {last.model} to replace it."
            )

    def _merged(self, given: dict[str, Any], last: Run, repeats: bool) -> Job:
        if self.job or (not repeats and given.keys() & {"table", "query"}):
            return Job.of(given)
        kept = {name: value for name, value in last.requested.items() if repeats or name in _SOURCE}
        try:
            return Job.of(overlay(kept, given))
        except InputError as error:
            raise InputError(
                f"{error} This run repeats the options of run {last.run_id}; "
                "to start afresh, give --target or --formula."
            ) from None


def continue_from(last: Run, job: Job, analysis: Analysis) -> Analysis:
    """Where the formula is the last run's, so must its columns' types be, and so are the columns left out."""
    if last.summary["formula"] != analysis.summary["formula"]:
        return analysis
    for column, now in analysis.profile.items():
        # A number that has become text would be fitted, without a word, as a level for each value.
        if now.keys() != last.profile.get(column, now).keys() and not job.force:
            kinds = ("numbers", "categories") if "levels" in now else ("categories", "numbers")
            raise InputError(
                f"{column} held {kinds[0]} in run {last.run_id}, and now holds {kinds[1]}. "
                "Correct its type, or pass --force to fit it as it is."
            )
    left_out = (last if job.formula == last.summary["formula"] else analysis).summary["left_out"]
    return replace(analysis, summary=analysis.summary | {"left_out": left_out})


def _shape(requested: Mapping[str, Any]) -> list[object]:
    """All that the default formula and key depend on."""
    timing = [requested.get("time"), requested.get("every"), "horizon" in requested]
    return [*(requested.get(name) for name in sorted(SHAPING)), requested.get("table"), *timing]


def _as_settled(job: Job, settled: Job, same_key: bool) -> Job:
    """With the formula and key that the last run came to. Rows that chose its terms stay out of the test."""
    return replace(
        job,
        formula=settled.formula,
        target=settled.target,
        features=(),
        search=False,
        key=settled.key if same_key else job.key,
        holdout=job.holdout or settled.holdout * job.search,
    )
