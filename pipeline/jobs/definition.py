"""What a run's options mean, given the model's last published run."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pipeline.errors import InputError
from pipeline.results.history import Run
from pipeline.spec import DEFINING, OPTIONS, Job, overlay

_SHAPING = {n for n, option in OPTIONS.items() if option.metadata["group"] in ("source", "model")} - {
    "table",
    "name",
}
# The default formula and key depend on these.
_TIMING = ("time", "every", "horizon")


@dataclass(frozen=True)
class Order:
    """`options` are checked, and hold the `flags` on top of the job in pipeline.toml, if there is one."""

    options: Mapping[str, Any]
    flags: Mapping[str, Any]

    @property
    def name(self) -> str:
        if not (name := self.options.get("name") or self.options.get("table")):
            # This raises the error that says what is missing.
            return Job.of(self.options).model_name
        return str(name)

    def resolve(self, last: Run | None) -> tuple[Job, dict[str, Any]]:
        """The job to run, and the options to record as requested."""
        given = dict(self.options)
        if last:
            given.setdefault("keep_runs", last.keep_runs)
        if last and self._is_bare(last):
            requested = Job.of(overlay(last.requested, given))
            if any(bool(getattr(requested, name)) != (name in last.requested) for name in _TIMING):
                return requested, requested.definition()
            return Job.of(overlay(last.definition, given)), requested.definition()
        job = Job.of(given)
        if (
            last
            and self._is_configured
            and job.definition() == last.requested
            and not self.flags.get("search")
        ):
            running = {name: value for name, value in given.items() if name not in DEFINING}
            return Job.of(last.definition | running), last.requested
        return job, job.definition()

    def check_same(self, last: Run | None, what: str, before: object, now: object) -> None:
        """Dashboards read a model's views, so only a name given on purpose may change what they mean."""
        if last and "name" not in self.options and before != now:
            raise InputError(
                f"the model {last.model} has another {what}: {before or 'none'}, not {now or 'none'}. "
                f"Pass --name with a new name to keep both, or --name {last.model} to replace it."
            )

    @property
    def _is_configured(self) -> bool:
        return self.options != self.flags

    def _is_bare(self, last: Run) -> bool:
        table = str(last.definition.get("table"))
        same_table = str(self.options.get("table", table)).lower() == table.lower()
        return same_table and not self._is_configured and not _SHAPING & set(self.options)
