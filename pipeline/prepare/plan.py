"""Settles what a job leaves open: the columns to read, the target, the features, the key, the dates."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import orjson
import polars as pl

from pipeline.dataset import dates, hashing
from pipeline.dataset.columns import Columns
from pipeline.dataset.rows import Batch, Dataset
from pipeline.errors import InputError
from pipeline.formula.binding import Formula, Outline, bind, compose, expand_dot, outline
from pipeline.options.job import Job
from pipeline.prepare import defaults
from pipeline.prepare.keys import Key, carried_columns, declared_key, find_key, may_identify
from pipeline.prepare.profile import date_formats, holds_dates, settle_dates
from pipeline.version import VERSION

SEARCH_HOLDOUT = 0.2


@dataclass(frozen=True)
class SourcePlan:
    """A job checked against the source's columns, before any row is read."""

    job: Job
    columns: Columns
    unique: Sequence[Key]
    outline: Outline

    @property
    def is_series(self) -> bool:
        """Whether the formula is to be a trend and seasons."""
        return not self.job.formula and bool(self.job.every or self.job.horizon)

    @property
    def needs_features(self) -> bool:
        return self.outline.has_dot or not (self.job.formula or self.is_series)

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


@dataclass(frozen=True)
class Plan:
    """`job` has its key, and its formula unless it is a series. Predictions hold the `carried` columns."""

    job: Job
    rows: Dataset
    target: str
    carried: tuple[str, ...]
    excluded_columns: dict[str, str]
    remarks: list[str]

    @property
    def used(self) -> tuple[str, ...]:
        job = self.job
        inputs = bind(job.formula, self.rows.columns).inputs if job.formula else ()
        return self.rows.columns.names([self.target, *inputs, *self.carried, job.weights, job.cluster])

    def fingerprint(self, definition: Mapping[str, Any]) -> str:
        """Of the rows, in any order, and of all else that decides a result."""
        used = self.used

        def sums(batch: Batch) -> tuple[int, int]:
            hashes = hashing.quick(map(batch.raw, used))
            return int(hashes.sum()), int(hashing.mix(hashes).sum())

        totals = self.rows.map_reduce(sums, lambda a, b: ((a[0] + b[0]) % 2**64, (a[1] + b[1]) % 2**64))
        facts = [
            VERSION,
            pl.__version__,
            self.rows.height,
            totals,
            [self.rows.columns[name] for name in used],
        ]
        return hashlib.sha256(orjson.dumps([*facts, definition])).hexdigest()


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
        holdout=job.holdout or SEARCH_HOLDOUT * (job.search and not job.time),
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
        if features:
            job = replace(job, target=None, formula=compose(target, features))
    found = outline(job.formula or compose(job.target or "", ()), columns)
    if found.target in (*job.by, job.time):
        raise InputError(f"{found.target} is the target, so it cannot be --by or --time too.")
    if not found.has_dot and job.formula:
        # Text may yet turn out to hold dates. Anything else that is wrong is wrong whatever the rows hold.
        hopeful = (replace(c, date_format=dates.ISO) if c.name in found.dates else c for c in columns)
        _check_known(job, bind(job.formula, Columns(columns.owner, hopeful)))
    return SourcePlan(job, columns, unique, found)


def plan(asked: SourcePlan, rows: Dataset) -> Plan:
    job, found = asked.job, asked.outline
    if not rows.height:
        raise InputError(f"{rows.columns.owner} has no rows{' that match --where' * bool(job.where)}.")
    dated = rows.columns.names([*found.dates, job.time])
    rows = settle_dates(rows, dated, job.date_format)
    remarks = [
        f"{column.name} is read as {column.date_format}."
        for column in (rows.columns[name] for name in dated)
        if column.date_format and not asked.columns[column.name].date_format
    ]
    # Marked, a column of dates is refused as a plain feature, where it would be a factor of a level a day.
    bare = (rows.columns[name] for name in found.bare)
    rows = rows.describing(
        replace(c, date_format=next(iter(date_formats(rows, c)), dates.ISO))
        for c in bare
        if holds_dates(rows, c)
    )
    by_and_time = (*job.by, job.time) if job.time else ()
    key = () if job.every else find_key(rows, job.key, asked.unique, by_and_time, found.target)
    excluded_columns: dict[str, str] = {}
    if asked.needs_features:
        roles = {job.cluster: "the clusters", job.weights: "the weights", job.time: "the time"}
        named = {name: role for name, role in roles.items() if name} | dict.fromkeys(key, "the key")
        named |= dict.fromkeys(job.by, "the segments") | {found.target: "target"}
        features, excluded_columns = defaults.choose_features(rows, asked.columns, named, not job.every)
        formula = expand_dot(job.formula, features) if job.formula else compose(found.target, features)
        job = replace(job, formula=formula, target=None)
    inputs: tuple[str, ...] = ()
    if job.formula:
        bound = bind(job.formula, rows.columns)
        _check_known(job, bound)
        inputs = bound.inputs
    carried = by_and_time if job.every else carried_columns(rows, key, by_and_time or job.by, inputs)
    return Plan(replace(job, key=key), rows, found.target, carried, excluded_columns, remarks)


def _check_known(job: Job, formula: Formula) -> None:
    """A period has only averages of numbers, and the future only its dates and segments."""
    others = [v for v in formula.variables if v.column not in (*job.by, job.time)]
    if job.horizon and others:
        raise InputError(
            f"--horizon cannot forecast with {others[0].column}, which is not known for the future. "
            "Leave it out of the formula; or leave out --horizon, put the planned values in a table, "
            f"and run `pipeline predict {job.model_name} --from TABLE`."
        )
    stray = [v.column for v in others if v.categorical or v.of_date]
    stray += [job.cluster] if job.cluster and job.cluster not in (*job.by, job.time) else []
    if job.every and stray:
        raise InputError(
            f"--every averages numbers, and a period has no one {stray[0]}. Put it in --by, or leave it out."
        )
