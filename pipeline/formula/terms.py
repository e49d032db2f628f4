"""Variables, and the terms that are their products. A function has its array and SQL forms side by side."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
import polars as pl

from pipeline.dataset.rows import Batch
from pipeline.formula.syntax import quoted
from pipeline.linalg.arrays import Floats


@dataclass(frozen=True)
class Transform:
    """A function of a number, NaN or NULL outside its domain."""

    array: Callable[[Floats], Floats]
    sql: str


@dataclass(frozen=True)
class DatePart:
    array: Callable[[pl.Series], pl.Series]
    mysql: str
    sqlite: str


TRANSFORMS = {
    "log": Transform(lambda x: np.log(np.where(x > 0, x, np.nan)), "CASE WHEN {0} > 0 THEN LN({0}) END"),
    "sqrt": Transform(np.sqrt, "CASE WHEN {0} >= 0 THEN SQRT({0}) END"),
}
DATE_PARTS = {
    "year": DatePart(lambda d: d.dt.year(), "YEAR({0})", "CAST(strftime('%Y', {0}) AS INTEGER)"),
    "month": DatePart(lambda d: d.dt.month(), "MONTH({0})", "CAST(strftime('%m', {0}) AS INTEGER)"),
    # An ISO week takes its number from its Thursday.
    "week": DatePart(
        lambda d: d.dt.week(),
        "WEEK({0}, 3)",
        "((strftime('%j', date({0}, '-3 days', 'weekday 4')) - 1) / 7 + 1)",
    ),
    "weekday": DatePart(
        lambda d: d.dt.weekday(), "(WEEKDAY({0}) + 1)", "((strftime('%w', {0}) + 6) % 7 + 1)"
    ),
    "hour": DatePart(lambda d: d.dt.hour(), "HOUR({0})", "CAST(strftime('%H', {0}) AS INTEGER)"),
}
# Days since 1970-01-01, as in R. The array form is `Batch.days`.
TREND_SQL = {
    "mysql": "(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', {0}) / 864e8)",
    "sqlite": "((strftime('%s', {0}) + strftime('%f', {0}) - strftime('%S', {0})) / 86400.0)",
}
FUNCTIONS = (*TRANSFORMS, "C", "trend", *DATE_PARTS)


@dataclass(frozen=True)
class Variable:
    """A column, or one of `FUNCTIONS` of it. A text column is always `C` of itself."""

    column: str
    function: str = ""

    @property
    def categorical(self) -> bool:
        return self.function == "C" or self.function in DATE_PARTS

    @property
    def of_date(self) -> bool:
        return self.function == "trend" or self.function in DATE_PARTS

    @property
    def label(self) -> str:
        return self.column if self.function in ("", "C") else f"{self.function}({self.column})"

    @property
    def text(self) -> str:
        """As a formula spells it."""
        return f"{self.function}({quoted(self.column)})" if self.function else quoted(self.column)

    def argument(self, batch: Batch) -> Floats:
        """A numeric variable's column, before its transform."""
        return batch.days(self.column) if self.of_date else batch.number(self.column)

    def transform(self, argument: Floats) -> Floats:
        return TRANSFORMS[self.function].array(argument) if self.function in TRANSFORMS else argument

    def categories(self, batch: Batch) -> pl.Series:
        if self.of_date:
            return DATE_PARTS[self.function].array(batch.date(self.column))
        return batch.raw(self.column)


@dataclass(frozen=True)
class Term:
    """A product of variables, each to a power. The intercept is the empty product."""

    powers: tuple[tuple[Variable, int], ...] = ()

    @property
    def numbers(self) -> dict[Variable, int]:
        return {variable: power for variable, power in self.powers if not variable.categorical}

    @property
    def factors(self) -> tuple[Variable, ...]:
        return tuple(variable for variable, _ in self.powers if variable.categorical)

    @property
    def label(self) -> str:
        return self.column_name({})

    def lower(self) -> Iterator["Term"]:
        """The other terms that appear when this one's variables are shifted and multiplied out."""
        for powers in product(*(range(power + 1) for _, power in self.powers)):
            pairs = tuple((v, power) for (v, _), power in zip(self.powers, powers, strict=True) if power)
            if pairs != self.powers:
                yield Term(pairs)

    def without(self, variable: Variable) -> "Term":
        """With one power fewer of `variable`."""
        powers = ((v, power - (v == variable)) for v, power in self.powers)
        return Term(tuple((v, power) for v, power in powers if power))

    def column_name(self, levels: dict[Variable, str]) -> str:
        parts = (
            variable.label
            + (f"[{levels[variable]}]" if variable in levels else f"^{power}" if power > 1 else "")
            for variable, power in self.powers
        )
        return ":".join(parts) or "Intercept"


INTERCEPT = Term()
