"""The options of a run. Each is declared once, as a flag, a key of pipeline.toml and a Python keyword."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from enum import Enum
from typing import Any, Self

from pipeline.errors import InputError, did_you_mean
from pipeline.options import values

MAX_HORIZON = 3660
MAX_ITERATIONS = 10_000_000
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


class Role(Enum):
    """What an option means for a model's later runs."""

    DEFINES = "decides the results, and later runs repeat it"
    RESHAPES = "decides the results, and giving it starts the model's definition afresh"
    RUNS = "says how this one run goes, and changes no result"


@dataclass(frozen=True, kw_only=True)
class Option:
    """`read` checks a value and gives it its type. One without a `metavar` is a switch."""

    group: str  # its heading in --help
    role: Role
    read: Callable[[Any], object]
    metavar: str | None
    help: str
    default: Any


def _group(group: str, usual_role: Role) -> Callable[..., Any]:
    """What declares the options under one heading of --help."""

    def declare(
        read: Callable[[Any], object],
        metavar: str | None,
        help: str,
        default: Any = None,
        role: Role = usual_role,
    ) -> Any:
        option = Option(group=group, role=role, read=read, metavar=metavar, help=help, default=default)
        return field(default=default, metadata={"option": option})

    return declare


_source = _group("source", Role.RESHAPES)
_model = _group("model", Role.RESHAPES)
_solver = _group("solver", Role.DEFINES)
_time = _group("time", Role.DEFINES)
_judging = _group("judging", Role.DEFINES)
_running = _group("running", Role.RUNS)


@dataclass(frozen=True)
class Job:
    table: str | None = _source(values.text, "T", "the table or view to read", role=Role.DEFINES)
    query: str | None = _source(values.text, "SQL", "a SELECT to read instead; needs --name")
    where: str | None = _source(values.text, "SQL", "a condition on the source's rows")
    key: tuple[str, ...] = _source(values.names, "A,B", "the columns that identify a row", (), Role.DEFINES)

    name: str | None = _model(
        lambda value: values.text(value).strip(),
        "NAME",
        "the model's name (default: the table's)",
        role=Role.RUNS,
    )
    target: str | None = _model(values.text, "COL", "the column to predict")
    features: tuple[str, ...] = _model(values.names, "A,B", "the columns to predict it from", ())
    formula: str | None = _model(values.text, "F", "the model, as in 'price ~ quantity * category'")
    search: bool = _model(
        values.switch, None, "choose the terms again, starting from any that are given", False
    )
    by: tuple[str, ...] = _model(values.names, "A,B", "fit one model for each segment", ())
    weights: str | None = _model(values.text, "COL", "precision weights")
    missing: str = _model(
        values.choice("drop", "mean"),
        "drop|mean",
        "leave out a row with a NULL number, or fill it in",
        "drop",
    )
    unseen: str = _model(
        values.choice("null", "nearest"),
        "null|nearest",
        "for a number in C(), or a combination of values, that was not fitted: no prediction, or the nearest",
        "null",
        Role.DEFINES,
    )
    floor: float | str | None = _model(
        values.floor,
        "N|none",
        "predict nothing below this (default: 0 for a chosen model or a forecast of a target that is "
        "never negative)",
        role=Role.DEFINES,
    )

    solver: str = _solver(values.choice("ols", "gd"), "ols|gd", "exact, or by gradient descent", "ols")
    learning_rate: float | None = _solver(
        values.number("a number above 0", lambda n: n > 0), "R", "gd's step (default: one that is safe)"
    )
    iterations: int | None = _solver(
        values.whole(1, MAX_ITERATIONS), "N", "gd's most steps (default: 100000)"
    )
    ridge: float = _solver(
        values.number("a number from 0", lambda n: 0 <= n < 1e100),
        "L",
        "the penalty on standardised slopes",
        0.0,
    )
    std_errors: str = _solver(values.std_errors, "classic|robust|cluster:COL", "standard errors", "classic")
    interval: str | None = _solver(
        values.choice("calibrated", "classic"),
        "calibrated|classic",
        "from the errors of similar rows, or as R does (default: calibrated from 500 rows)",
    )

    time: str | None = _time(values.text, "COL", "the date column; tests on the latest periods")
    every: str | None = _time(
        values.choice("day", "week", "month"),
        "day|week|month",
        "one row for each segment and period",
    )
    aggregate: str = _time(values.choice("sum", "mean"), "sum|mean", "how --every combines the target", "sum")
    week_start: str = _time(values.choice(*WEEKDAYS), "DAY", "for --every week (default: monday)", "monday")
    until: str | None = _time(values.moment, "DATE", "the last date that counts as history")
    holidays: str | None = _time(values.text, "CALENDAR", "a country's holidays, such as VN or US-CA")
    horizon: int = _time(values.whole(0, MAX_HORIZON), "N", "forecast this many periods", 0)
    date_format: str | None = _time(values.text, "FORMAT", "how text dates are written, such as %d/%m/%Y")

    holdout: float = _judging(
        values.number("a fraction below 1, such as 0.2", lambda n: 0 <= n < 1),
        "SHARE",
        "test on this share of the rows (default: leave-one-out)",
        0.0,
    )
    test_from: str | None = _judging(values.moment, "DATE", "with --time, test from this date on")
    require: tuple[str, ...] = _judging(
        values.gates,
        "GATE",
        "publish only if this holds, as in 'rmse < baseline_rmse'; repeatable",
        (),
        Role.RUNS,
    )

    store: str = _running(
        values.choice("all", "scored"),
        "all|scored",
        "keep every row's prediction, or only where the target is unknown",
        "all",
        Role.DEFINES,
    )
    keep_runs: int = _running(values.whole(1, 1000), "N", "how many runs keep their predictions", 3)
    force: bool = _running(values.switch, None, "publish even if nothing has changed", False)
    timeout: float | None = _running(
        values.number("seconds, above 0", lambda n: 0 < n < 1e9), "SECONDS", "give up after this long"
    )
    workers: int | None = _running(values.whole(1, 256), "N", "threads and connections (default: 2 to 4)")
    scheduler: str | None = _running(values.text, "ADDRESS", "work on this Dask cluster; needs --spool")
    spool: str | None = _running(values.text, "DIR", "where rows are held (default: the temporary folder)")

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        job = cls(**read_options(options))
        job._check()
        return job

    @property
    def model_name(self) -> str:
        return self.name or self.table or ""

    @property
    def source_name(self) -> str:
        return self.table or "the query"

    @property
    def cluster(self) -> str | None:
        return self.std_errors.partition(":")[2] or None

    def definition(self) -> dict[str, Any]:
        """The options that decide the results, where they are not at their defaults."""
        chosen = {name: getattr(self, name) for name, option in OPTIONS.items() if option.role != Role.RUNS}
        return {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in chosen.items()
            if value != OPTIONS[name].default
        }

    def _check(self) -> None:
        if not self.table and not self.query:
            raise InputError("name the rows to read, with --table or --query.")
        for a, b in _EXCLUSIVE:
            if getattr(self, a) and getattr(self, b):
                raise InputError(f"{flag(a)} and {flag(b)} do not go together. Leave one out.")
        for a, b in _NEEDS:
            if getattr(self, a) and not getattr(self, b):
                raise InputError(f"{flag(a)} needs {flag(b)}.")
        if self.solver != "gd" and (self.learning_rate or self.iterations):
            raise InputError("--learning-rate and --iterations need --solver gd.")
        if self.aggregate != "sum" and not self.every:
            raise InputError("--aggregate needs --every.")
        if self.week_start != "monday" and self.every != "week":
            raise InputError("--week-start needs --every week.")
        if self.ridge and self.std_errors != "classic":
            raise InputError("a --ridge fit has no standard errors. Leave out --std-errors.")


OPTIONS: dict[str, Option] = {declared.name: declared.metadata["option"] for declared in fields(Job)}
RESHAPING = {name for name, option in OPTIONS.items() if option.role == Role.RESHAPES}
# Those that `predict` takes too.
SCORING = ("name", "key", "where", "date_format", "timeout", "workers", "spool")

_EXCLUSIVE = (
    ("table", "query"),
    ("formula", "target"),
    ("formula", "features"),
    ("holdout", "time"),
    ("every", "key"),
    ("every", "weights"),
)
_NEEDS = (
    ("query", "name"),
    ("every", "time"),
    ("horizon", "time"),
    ("test_from", "time"),
    ("until", "time"),
    ("scheduler", "spool"),
)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def read_options(options: Mapping[str, Any], label: Callable[[str], str] = flag) -> dict[str, Any]:
    """The options that were given, checked and typed. `label` says how an error names one."""
    found = {}
    for name, value in options.items():
        if name not in OPTIONS:
            raise InputError(f"{label(name)} is not an option.{did_you_mean(name, OPTIONS)}")
        try:
            if value is not None and (read := OPTIONS[name].read(value)) != ():
                found[name] = read
        except ValueError as error:
            raise InputError(f"{label(name)} {error}") from None
    return found


def overlay(base: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """`given` on top of `base`, less those of `base` that it replaces by other means. Gates add up."""
    replaced = set()
    for first, second in _EXCLUSIVE:
        if given.get(first):
            replaced.add(second)
        if given.get(second):
            replaced.add(first)
    # These two decide what a row of the results is, so nothing displaces them without a word.
    replaced -= {"time", "every"}
    if given.get("solver") == "ols":
        replaced |= {"learning_rate", "iterations"}
    merged = {name: value for name, value in base.items() if name not in replaced} | dict(given)
    if "require" in base and "require" in given:
        merged["require"] = (*base["require"], *given["require"])
    return merged
