"""The functions that a formula may use. docs/adding-a-term.md says how to add one."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from pipeline.formula.calendars import Holiday
from pipeline.formula.spline import Spline
from pipeline.formula.term_function import CategoryFunction, NumberFunction, SqlDialect, TermFunction
from pipeline.linalg.arrays import Floats


class Identity(NumberFunction):
    """What a numeric column is by itself."""

    name = ""
    defined_everywhere = True

    def label(self, column: str) -> str:
        return column

    def apply(self, x: Floats) -> Floats:
        return x

    def sql(self, x: str, dialect: SqlDialect) -> str:
        return x

    def spreadsheet(self, x: str) -> str:
        return x


class Logarithm(NumberFunction):
    """z = ln(x + offset). Only these may be the target, since the way back to its mean is Duan's smearing."""

    offset: int

    def inverse(self, z: Floats) -> Floats:
        """x = exp(z) - offset."""
        raise NotImplementedError


class Log(Logarithm):
    name = "log"
    offset = 0

    def apply(self, x: Floats) -> Floats:
        return np.log(np.where(x > 0, x, np.nan))

    def inverse(self, z: Floats) -> Floats:
        return np.exp(z)

    def sql(self, x: str, dialect: SqlDialect) -> str:
        return f"CASE WHEN {x} > 0 THEN LN({x}) END"

    def spreadsheet(self, x: str) -> str:
        return f"LN({x})"


class Log1p(Logarithm):
    name = "log1p"
    offset = 1

    def apply(self, x: Floats) -> Floats:
        return np.log1p(np.where(x > -1, x, np.nan))

    def inverse(self, z: Floats) -> Floats:
        return np.expm1(z)

    def sql(self, x: str, dialect: SqlDialect) -> str:
        return f"CASE WHEN {x} > -1 THEN LN(1 + {x}) END"

    def spreadsheet(self, x: str) -> str:
        return f"LN(1+{x})"


class Sqrt(NumberFunction):
    name = "sqrt"

    def apply(self, x: Floats) -> Floats:
        return np.sqrt(x)

    def sql(self, x: str, dialect: SqlDialect) -> str:
        return f"CASE WHEN {x} >= 0 THEN SQRT({x}) END"

    def spreadsheet(self, x: str) -> str:
        return f"SQRT({x})"


class AsCategory(CategoryFunction):
    """`C(x)`, which is also what a text column is by itself."""

    name = "C"
    takes = "anything"
    spans_any_curve = True

    def label(self, column: str) -> str:
        return column

    def apply(self, values: pl.Series) -> pl.Series:
        return values

    def sql(self, x: str, dialect: SqlDialect) -> str:
        return x

    def spreadsheet(self, x: str) -> str:
        return x


class Trend(NumberFunction):
    """Days since 1970-01-01, as in R."""

    name = "trend"
    takes = "date"
    defined_everywhere = True

    def apply(self, x: Floats) -> Floats:
        return x

    def sql(self, x: str, dialect: SqlDialect) -> str:
        return x

    def spreadsheet(self, x: str) -> str:
        return x


@dataclass(frozen=True, kw_only=True)
class DatePart(CategoryFunction):
    """A whole number from the calendar or the clock. The three texts are templates for the date, {x}."""

    name: str
    array: Callable[[pl.Series], pl.Series]
    mysql: str
    sqlite: str
    cell: str

    takes = "date"
    level_rule = "number"

    def apply(self, values: pl.Series) -> pl.Series:
        return self.array(values)

    def sql(self, x: str, dialect: SqlDialect) -> str:
        return (self.sqlite if dialect.name == "sqlite" else self.mysql).format(x=x)

    def spreadsheet(self, x: str) -> str:
        return self.cell.format(x=x)


_DATE_PARTS = (
    DatePart(
        name="year",
        array=lambda dates: dates.dt.year(),
        mysql="YEAR({x})",
        sqlite="CAST(strftime('%Y', {x}) AS INTEGER)",
        cell="YEAR({x})",
    ),
    DatePart(
        name="month",
        array=lambda dates: dates.dt.month(),
        mysql="MONTH({x})",
        sqlite="CAST(strftime('%m', {x}) AS INTEGER)",
        cell="MONTH({x})",
    ),
    DatePart(
        name="week",
        array=lambda dates: dates.dt.week(),
        mysql="WEEK({x}, 3)",
        # An ISO week takes its number from its Thursday.
        sqlite="((strftime('%j', date({x}, '-3 days', 'weekday 4')) - 1) / 7 + 1)",
        cell="_xlfn.ISOWEEKNUM({x})",
    ),
    DatePart(
        name="weekday",
        array=lambda dates: dates.dt.weekday(),
        mysql="(WEEKDAY({x}) + 1)",
        sqlite="((strftime('%w', {x}) + 6) % 7 + 1)",
        cell="WEEKDAY({x},2)",
    ),
    DatePart(
        name="hour",
        array=lambda dates: dates.dt.hour(),
        mysql="HOUR({x})",
        sqlite="CAST(strftime('%H', {x}) AS INTEGER)",
        cell="HOUR({x})",
    ),
)

IDENTITY = Identity()
FUNCTIONS: dict[str, TermFunction] = {
    function.name: function
    for function in (
        Log(),
        Log1p(),
        Sqrt(),
        Spline(),
        AsCategory(),
        Trend(),
        *_DATE_PARTS,
        Holiday(),
    )
}
