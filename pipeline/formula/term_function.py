"""What every function in a formula has: its arguments, what it learns, and its array, SQL and cell forms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import polars as pl

from pipeline.errors import InputError
from pipeline.formula.quantiles import Quantiles
from pipeline.linalg.arrays import Floats

# What a function has learned from the fitted rows. It is stored with the model as it is, so it is JSON.
State = Mapping[str, Any]


class SqlDialect(Protocol):
    """What a function's SQL form may ask of the database that it is written for."""

    @property
    def name(self) -> str:
        """`mysql` or `sqlite`."""

    @property
    def floor(self) -> str:
        """A template for the whole number at or below {0}."""

    def clip(self, value: str, low: float, high: float) -> str:
        """The value, held between two numbers."""

    def number(self, value: float) -> str:
        """A floating-point literal."""


@dataclass(frozen=True)
class Count:
    """A whole number that may follow the column, as in `spline(x, 6)`."""

    meaning: str
    most: int


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """What a function may learn from."""

    quantiles: Quantiles  # of its column in the fitted rows; of a date, as days since 1970-01-01
    count: int | None  # as the formula gives it
    holidays: str | None  # this and the next are the options of the same name
    every: str | None


class TermFunction:
    """One function of one column. Subclass `NumberFunction` or `CategoryFunction`; see FUNCTIONS."""

    name: str
    takes: Literal["number", "date", "anything"]
    count: Count | None = None
    # Whether `learn` and `parts` apply. It costs a fit one more pass over the rows.
    learns = False
    # Whether its columns can add up to any function of its argument.
    spans_any_curve = False

    def label(self, column: str) -> str:
        """Its name among the coefficients."""
        return f"{self.name}({column})"

    def key(self, column: str) -> str:
        """For a part: its name in a stored model, which no other part may share."""
        return self.label(column)

    def learn(self, evidence: Evidence) -> State:
        raise NotImplementedError

    def parts(self, state: State) -> Sequence["TermFunction"]:
        """The functions that take its place once it has learned. Each becomes a variable of its own."""
        raise NotImplementedError

    def is_implied_by(self, other: "TermFunction") -> bool:
        """Whether a model with `other` of the same column has this one's effect in it already."""
        return False

    def sql(self, x: str, dialect: SqlDialect) -> str:
        """`apply` in SQL, where `x` is the SQL for its argument. NULL outside the function's domain."""
        raise InputError(f"{self.name}() cannot be written in SQL. Use `pipeline predict` to score new rows.")

    def spreadsheet(self, x: str) -> str:
        """`apply` in a cell, where `x` is the formula for its argument."""
        raise InputError(f"a workbook has no formula for {self.name}(). Use --format sql or csv.")


class NumberFunction(TermFunction):
    """Gives a number. In each of its forms, a date comes as days since 1970-01-01."""

    takes: Literal["number", "date", "anything"] = "number"
    # Saying so spares a check of each row.
    defined_everywhere = False

    def apply(self, x: Floats) -> Floats:
        """NaN outside the function's domain, and for NaN."""
        raise NotImplementedError


class CategoryFunction(TermFunction):
    """Gives a category, which makes a column for each level."""

    # How its values are told apart (see `model.levels`), or None to follow the column's own type.
    level_rule: str | None = None

    def apply(self, values: pl.Series) -> pl.Series:
        """A date comes as a Datetime, and anything else as the source holds it."""
        raise NotImplementedError
