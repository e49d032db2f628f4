"""What can be settled before any row is read: the target, and the columns to read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pipeline.dataset import dates
from pipeline.dataset.columns import Columns
from pipeline.errors import InputError
from pipeline.formula.binding import Formula, Outline, bind, compose, outline
from pipeline.options.job import Job
from pipeline.prepare import defaults
from pipeline.prepare.keys import Key, declared_key, may_identify


@dataclass(frozen=True)
class SourcePlan:
    """A job checked against the source's columns, before any row is read."""

    job: Job
    columns: Columns
    unique: Sequence[Key]
    outline: Outline

    @property
    def is_series(self) -> bool:
        """Whether the built-in forecaster takes the place of a formula."""
        return not self.job.formula and bool(self.job.every or self.job.horizon)

    @property
    def is_open(self) -> bool:
        """Whether the model is left to be chosen."""
        return not self.job.formula and not self.is_series

    @property
    def needs_features(self) -> bool:
        return self.outline.has_dot or self.is_open

    @property
    def key(self) -> Key:
        return () if self.job.every else declared_key(self.job.key, self.unique)

    @property
    def wanted(self) -> tuple[str, ...]:
        """The columns to read, in the source's order."""
        job, keyless = self.job, not self.key and not self.job.every
        named = {
            self.outline.target,
            *self.outline.columns,
            *job.features,
            *self.key,
            *job.by,
            job.time,
            job.weights,
            job.cluster,
        }
        return tuple(
            column.name
            for column in self.columns
            if column.name in named
            or (keyless and may_identify(column))
            or (self.needs_features and column.kind not in ("binary", "other") and not column.named_like_id)
        )


def plan_source(job: Job, columns: Columns, unique: Sequence[Key]) -> SourcePlan:
    def spelled(name: str | None) -> str | None:
        return name and columns[name].name

    job = replace(
        job,
        key=columns.names(job.key),
        by=columns.names(job.by),
        time=spelled(job.time),
        weights=spelled(job.weights),
        std_errors=f"cluster:{spelled(job.cluster)}" if job.cluster else job.std_errors,
    )
    if job.weights and not columns[job.weights].is_numeric:
        raise InputError(
            f"--weights takes a numeric column, and {job.weights} holds {columns[job.weights].kind} values."
        )
    if job.time in job.by:
        raise InputError(f"{job.time} cannot be both --time and --by.")
    if job.date_format:
        dates.check_format(job.date_format)
    if not job.formula:
        features = columns.names(job.features)
        taken = {*features, *job.key, *job.by, *columns.names([job.time, job.weights, job.cluster])}
        target = spelled(job.target) or defaults.choose_target(columns, taken)
        job = replace(job, target=target, features=())
        if job.horizon:
            job = replace(job, features=_known_ahead(job, columns, features))
        elif features:
            job = replace(job, target=None, formula=compose(target, features))
    found = outline(job.formula or compose(job.target or "", ()), columns)
    if found.target in (*job.by, job.time):
        raise InputError(f"{found.target} is the target, so it cannot be --by or --time too.")
    if not found.has_dot and job.formula:
        # Text may yet turn out to hold dates. Anything else that is wrong is wrong whatever the rows hold.
        hopeful = (replace(c, date_format=dates.ISO) if c.name in found.dates else c for c in columns)
        check_known(job, bind(job.formula, Columns(columns.owner, hopeful)))
    return SourcePlan(job=job, columns=columns, unique=unique, outline=found)


def _known_ahead(job: Job, columns: Columns, features: Key) -> Key:
    if job.target in features:
        raise InputError(f"{job.target} is the target, so it cannot be a feature too.")
    inputs = tuple(name for name in features if name not in (*job.by, job.time))
    if job.every:
        _check_averaged([name for name in inputs if not columns[name].is_numeric])
    return inputs


def check_known(job: Job, formula: Formula) -> None:
    """A period has only averages of numbers."""
    if not job.every:
        return
    others = [v for v in formula.variables if v.column not in (*job.by, job.time)]
    stray = [v.column for v in others if v.categorical or v.of_date]
    if job.cluster and job.cluster not in (*job.by, job.time):
        stray.append(job.cluster)
    _check_averaged(stray)


def _check_averaged(no_numbers: list[str]) -> None:
    if no_numbers:
        raise InputError(
            f"--every averages numbers, and a period has no one {no_numbers[0]}. "
            "Put it in --by, or leave it out."
        )
