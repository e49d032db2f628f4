"""Variables, and the terms that are their products."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import polars as pl

from pipeline.dataset.rows import Batch
from pipeline.formula.functions import FUNCTIONS, IDENTITY, DatePart, Logarithm
from pipeline.formula.syntax import quoted
from pipeline.formula.term_function import CategoryFunction, NumberFunction, State, TermFunction
from pipeline.linalg.arrays import Floats

DATE_PARTS = {name: function for name, function in FUNCTIONS.items() if isinstance(function, DatePart)}


@dataclass(frozen=True)
class Variable:
    """A column, or one of `FUNCTIONS` of it, by name. A text column is always `C` of itself.

    A function that learns stands in a fitted model as its parts: one variable for each, with `part` set.
    """

    column: str
    function: str = ""
    count: int | None = None  # the number after the column, where the formula gives one
    part: TermFunction | None = None

    @property
    def definition(self) -> TermFunction:
        return self.part or (FUNCTIONS[self.function] if self.function else IDENTITY)

    @property
    def categorical(self) -> bool:
        return isinstance(self.definition, CategoryFunction)

    @property
    def of_date(self) -> bool:
        return self.definition.takes == "date"

    @property
    def defined_everywhere(self) -> bool:
        function = self.definition
        return not isinstance(function, NumberFunction) or function.defined_everywhere

    @property
    def label(self) -> str:
        return self.definition.label(self.column)

    @property
    def text(self) -> str:
        """As a formula spells it; for a part, its key. It is also the variable's key in a stored model."""
        column = quoted(self.column)
        if self.part:
            return self.part.key(column)
        if self.count is not None:
            return f"{self.function}({column}, {self.count})"
        return f"{self.function}({column})" if self.function else column

    def parts(self, state: State) -> list["Variable"]:
        """The variables that take this one's place once its function has learned `state`."""
        return [Variable(self.column, self.function, part=part) for part in self.definition.parts(state)]

    def implies(self, other: "Variable") -> bool:
        """Whether a model with this variable has the effect of `other` in it already."""
        return self.column == other.column and (
            self == other or other.definition.is_implied_by(self.definition)
        )

    def argument(self, batch: Batch) -> Floats:
        """The column as numbers, before the function. A date is days since 1970-01-01."""
        return batch.days(self.column) if self.of_date else batch.number(self.column)

    def transform(self, argument: Floats) -> Floats:
        function = self.definition
        assert isinstance(function, NumberFunction)
        return function.apply(argument)

    def categories(self, batch: Batch) -> pl.Series:
        function = self.definition
        assert isinstance(function, CategoryFunction)
        return function.apply(batch.date(self.column) if self.of_date else batch.raw(self.column))

    @property
    def is_log(self) -> bool:
        return isinstance(self.definition, Logarithm)

    @property
    def offset(self) -> int:
        """What a logarithm adds to its column first."""
        function = self.definition
        return function.offset if isinstance(function, Logarithm) else 0

    def inverse(self, values: Floats) -> Floats:
        """For a target: from the scale that is fitted back to the column's own."""
        function = self.definition
        return function.inverse(values) if isinstance(function, Logarithm) else values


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
        powers = ((v, power - 1 if v == variable else power) for v, power in self.powers)
        return Term(tuple((v, power) for v, power in powers if power))

    def covers(self, other: "Term") -> bool:
        """Whether this term's columns add up to those of `other`: it is the same, or has further factors."""
        pairs = [
            (ours, theirs)
            for ours, our_power in self.powers
            for theirs, their_power in other.powers
            if our_power == their_power and ours.implies(theirs)
        ]
        all_of_theirs = len({theirs for _, theirs in pairs}) == len(other.powers)
        return all_of_theirs and set(self.numbers) <= {ours for ours, _ in pairs}

    def column_name(self, levels: dict[Variable, str]) -> str:
        def spelled(variable: Variable, power: int) -> str:
            if variable in levels:
                return f"{variable.label}[{levels[variable]}]"
            return f"{variable.label}^{power}" if power > 1 else variable.label

        return ":".join(spelled(variable, power) for variable, power in self.powers) or "Intercept"


INTERCEPT = Term()
