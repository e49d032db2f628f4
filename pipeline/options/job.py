"""The options of a run. Each is declared once, as a flag, a key of pipeline.toml and a Python keyword."""

import datetime
import math
import operator
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self

from pipeline.errors import InputError, did_you_mean

METRICS = ("n", "mse", "rmse", "mae", "r2", "wape", "bias", "coverage", "baseline_rmse", "baseline_wape")
MAX_HORIZON = 3660
MAX_ITERATIONS = 10_000_000

_COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
_NAME = re.compile(r"\s*(?:`((?:[^`]|``)+)`\s*(?=,|$)|([^,]+))")


@dataclass(frozen=True)
class Gate:
    """A `require` condition: an overall test metric against a number or another metric."""

    left: str | float
    comparison: str
    right: str | float

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(r"\s*([\w.+-]+)\s*(<=|>=|<|>)\s*([\w.+-]+)\s*", text)
        if not match:
            raise ValueError(
                f"takes a comparison such as 'rmse < baseline_rmse' or 'r2 >= 0.8', not \"{text}\"."
            )
        left, right = cls._operand(match[1]), cls._operand(match[3])
        if not isinstance(left, str) and not isinstance(right, str):
            raise ValueError(f'"{text}" names no metric.')
        return cls(left, match[2], right)

    @staticmethod
    def _operand(word: str) -> str | float:
        if word.lower() in METRICS:
            return word.lower()
        if re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", word):
            return float(word)
        raise ValueError(f'knows no metric "{word}". The metrics are {", ".join(METRICS)}.')

    def failure(self, metrics: Mapping[str, float | None]) -> str | None:
        """The figures that fail the gate. An undefined figure fails it too."""
        sides = (self.left, self.right)
        left, right = (metrics[side] if isinstance(side, str) else side for side in sides)
        if left is not None and right is not None and _COMPARISONS[self.comparison](left, right):
            return None
        figures = {side: metrics[side] for side in sides if isinstance(side, str)}
        return ", ".join(
            f"{k} is {'undefined' if v is None else format(v, '.6g')}" for k, v in figures.items()
        )


def _text(value: object) -> str:
    if isinstance(value, datetime.date | os.PathLike):
        return str(value)
    if not isinstance(value, str) or not value.strip():
        raise ValueError(f"takes text, not {value!r}.")
    if re.search("[\0\ud800-\udfff]", value):
        raise ValueError("holds bytes that are no UTF-8 text.")
    return value


def _moment(value: object) -> str:
    return str(value) if isinstance(value, int | float) else _text(value)


def _names(value: object) -> tuple[str, ...]:
    if isinstance(value, str):
        value = [quoted.replace("``", "`") or bare.strip() for quoted, bare in _NAME.findall(_text(value))]
        if not value:
            raise ValueError("takes column names.")
    if not isinstance(value, Iterable):
        raise ValueError(f"takes column names, not {value!r}.")
    return tuple(dict.fromkeys(map(_text, value)))


def _gates(value: object) -> tuple[str, ...]:
    texts = tuple(map(_text, value if isinstance(value, list | tuple) else [value]))
    for text in texts:
        Gate.parse(text)
    return texts


def _switch(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"takes true or false, not {value!r}.")
    return value


def _choice(*choices: str) -> Callable[[object], str]:
    def read(value: object) -> str:
        if not isinstance(value, str) or value.lower() not in choices:
            raise ValueError(f"is one of {', '.join(choices)}, not {value!r}.")
        return value.lower()

    return read


def _std_errors(value: object) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"classic|robust|cluster:.+", value):
        raise ValueError(f"is classic, robust or cluster:COLUMN, not {value!r}.")
    return value


def _number(wanted: str, allowed: Callable[[float], bool]) -> Callable[[Any], float]:
    def read(value: Any) -> float:
        try:
            number = math.nan if isinstance(value, bool) else float(value)
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if not math.isfinite(number) or not allowed(number):
            raise ValueError(f"takes {wanted}, not {value!r}.")
        return number

    return read


def _whole(low: int, high: int) -> Callable[[Any], int]:
    read = _number(f"a whole number from {low} to {high:,}", lambda n: low <= n <= high and n.is_integer())
    return lambda value: int(read(value))


def _option(
    group: str, read: Callable[[Any], object], metavar: str | None, help: str, default: Any = None
) -> Any:
    """`read` checks a value and gives it its type. An option without a `metavar` is a switch."""
    return field(default=default, metadata={"group": group, "read": read, "metavar": metavar, "help": help})


@dataclass(frozen=True)
class Job:
    table: str | None = _option("source", _text, "T", "the table or view to read")
    query: str | None = _option("source", _text, "SQL", "a SELECT to read instead; needs --name")
    where: str | None = _option("source", _text, "SQL", "a condition on the source's rows")
    key: tuple[str, ...] = _option("source", _names, "A,B", "the columns that identify a row", ())

    name: str | None = _option(
        "model", lambda value: _text(value).strip(), "NAME", "the model's name (default: the table's)"
    )
    target: str | None = _option("model", _text, "COL", "the column to predict")
    features: tuple[str, ...] = _option("model", _names, "A,B", "the columns to predict it from", ())
    formula: str | None = _option("model", _text, "F", "the model, as in 'price ~ quantity * category'")
    search: bool = _option(
        "model", _switch, None, "add the squares and interactions that cut the error", False
    )
    by: tuple[str, ...] = _option("model", _names, "A,B", "fit one model for each segment", ())
    weights: str | None = _option("model", _text, "COL", "precision weights")
    missing: str = _option(
        "model",
        _choice("drop", "mean"),
        "drop|mean",
        "leave out a row with a NULL number, or fill it in",
        "drop",
    )

    solver: str = _option("solver", _choice("ols", "gd"), "ols|gd", "exact, or by gradient descent", "ols")
    learning_rate: float | None = _option(
        "solver", _number("a number above 0", lambda n: n > 0), "R", "gd's step (default: one that is safe)"
    )
    iterations: int | None = _option(
        "solver", _whole(1, MAX_ITERATIONS), "N", "gd's most steps (default: 100000)"
    )
    ridge: float = _option(
        "solver",
        _number("a number from 0", lambda n: 0 <= n < 1e100),
        "L",
        "the penalty on standardised slopes",
        0.0,
    )
    std_errors: str = _option(
        "solver", _std_errors, "classic|robust|cluster:COL", "standard errors", "classic"
    )

    time: str | None = _option("time", _text, "COL", "the date column; tests on the latest periods")
    every: str | None = _option(
        "time",
        _choice("day", "week", "month"),
        "day|week|month",
        "sum the target for each segment and period",
    )
    horizon: int = _option("time", _whole(0, MAX_HORIZON), "N", "forecast this many periods", 0)
    date_format: str | None = _option("time", _text, "FORMAT", "how text dates are written, such as %d/%m/%Y")

    holdout: float = _option(
        "judging",
        _number("a fraction below 1, such as 0.2", lambda n: 0 <= n < 1),
        "SHARE",
        "test on this share of the rows (default: leave-one-out)",
        0.0,
    )
    test_from: str | None = _option("judging", _moment, "DATE", "with --time, test from this date on")
    require: tuple[str, ...] = _option(
        "judging", _gates, "GATE", "publish only if this holds, as in 'rmse < baseline_rmse'; repeatable", ()
    )

    keep_runs: int = _option("running", _whole(1, 1000), "N", "how many runs keep their predictions", 3)
    force: bool = _option("running", _switch, None, "publish even if nothing has changed", False)
    timeout: float | None = _option(
        "running", _number("seconds, above 0", lambda n: 0 < n < 1e9), "SECONDS", "give up after this long"
    )
    workers: int | None = _option("running", _whole(1, 256), "N", "threads and connections (default: 2 to 4)")
    scheduler: str | None = _option("running", _text, "ADDRESS", "work on this Dask cluster; needs --spool")
    spool: str | None = _option(
        "running", _text, "DIR", "where rows are held (default: the temporary folder)"
    )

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
        chosen = (
            (option, getattr(self, option.name)) for option in OPTIONS.values() if option.name in DEFINING
        )
        return {o.name: list(v) if isinstance(v, tuple) else v for o, v in chosen if v != o.default}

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
        if self.ridge and self.std_errors != "classic":
            raise InputError("a --ridge fit has no standard errors. Leave out --std-errors.")


OPTIONS = {option.name: option for option in fields(Job)}
DEFINING = {n for n, option in OPTIONS.items() if option.metadata["group"] != "running"} - {"name", "require"}

# Any of these starts a definition afresh.
SHAPING = {n for n, o in OPTIONS.items() if o.metadata["group"] in ("source", "model")} - {
    "table",
    "key",
    "name",
}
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
    ("scheduler", "spool"),
)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def read_options(options: Mapping[str, Any], label: Callable[[str], str] = flag) -> dict[str, Any]:
    """The options that were given, checked and typed. `label` says how an error names one."""
    values = {}
    for name, value in options.items():
        if name not in OPTIONS:
            raise InputError(f"{label(name)} is not an option.{did_you_mean(name, OPTIONS)}")
        try:
            if value is not None and (read := OPTIONS[name].metadata["read"](value)) != ():
                values[name] = read
        except ValueError as error:
            raise InputError(f"{label(name)} {error}") from None
    return values


def overlay(base: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """`given` on top of `base`, less those of `base` that it replaces by other means. Gates add up."""
    replaced = {
        b for pair in _EXCLUSIVE for a, b in (pair, pair[::-1]) if given.get(a) and b not in ("time", "every")
    }
    if given.get("solver") == "ols":
        replaced |= {"learning_rate", "iterations"}
    kept = {name: value for name, value in base.items() if name not in replaced}
    gates = (
        {"require": (*base["require"], *given["require"])} if "require" in base.keys() & given.keys() else {}
    )
    return {**kept, **given, **gates}
