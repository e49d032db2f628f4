"""From a column's values to the numbers of their levels, and from those to a segment."""

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from pipeline.export.sql.dialect import Constant, Dialect
from pipeline.export.sql.expressions import by_interval, case, lookup, lookup_codes
from pipeline.model.levels import Levels
from pipeline.model.model import Model


@dataclass(frozen=True)
class Coder:
    """For the `levels` of one column. `found` are the values that the source holds now.

    No database folds text as the fit does. It folds what it can, and every other spelling is listed.
    """

    dialect: Dialect
    levels: Levels
    found: Iterable[Constant | None]

    def key(self, value: str) -> str:
        templates = {"number": "{0}", "exact": self.dialect.as_is, "folded": self.dialect.folded}
        return templates[self._rule].format(value)

    def code(self, key: str) -> str:
        """NULL for a level that was not fitted."""
        values = {value for spellings in self.levels.spellings for (value,) in spellings} | {*self.found}
        if self._rule == "folded":
            cased = (label for label in self.levels.labels if not label.isascii())
            values |= {form for label in cased for form in (label.lower(), label.upper(), label.title())}
        if self._rule != "number":
            values.add("")
        codes = {value: self.levels.code((value,)) for value in values if value is not None}
        table = {self._compared(value): str(code) for value, code in codes.items() if code >= 0}
        search, missing = lookup(key, table, spell=self.dialect.constant), self.levels.code((None,))
        return search if missing < 0 else case([(f"{key} IS NULL", str(missing))], search)

    def nearest_code(self, key: str, stand_in: float | None) -> str:
        """`code`, but a number that was not fitted takes the nearest level, and NULL that of `stand_in`."""
        limits = [self.dialect.constant(midpoint) for midpoint in self.levels.midpoints.tolist()]
        nearest = by_interval(key, limits, [str(code) for code in self.levels.numbers])
        of_null = None if stand_in is None else str(self.levels.nearest(np.array([stand_in]))[0])
        return f"COALESCE({self.code(key)}, {case([(f'{key} IS NOT NULL', nearest)], of_null)})"

    @property
    def _rule(self) -> str:
        return self.levels.rules[0]

    def _compared(self, value: Constant) -> Constant:
        if not isinstance(value, str) or self._rule == "exact":
            return value
        return Decimal(value) if self._rule == "number" else self.dialect.fold(value)


def by_column(segments: Levels) -> list[Levels]:
    """The levels of each column that names segments, by itself."""
    values = [value for spellings in segments.spellings for value in spellings]
    return [
        Levels.of([rule], Counter((value[i],) for value in values)) for i, rule in enumerate(segments.rules)
    ]


def segment(model: Model, columns: Sequence[Levels], codes: Sequence[str], among: Container[int]) -> str:
    """The number of the row's segment, if it is one of `among`, and else NULL."""
    table = {
        tuple(levels.code((part,)) for levels, part in zip(columns, spellings[0], strict=True)): str(number)
        for number, spellings in enumerate(model.encoder.segments.levels.spellings)
        if number in among
    }
    return lookup_codes(codes, table, None)
