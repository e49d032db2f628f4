"""The levels of a category, or of several columns that name a segment together."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from pipeline.dataset.columns import Column, fold
from pipeline.errors import InputError
from pipeline.linalg.arrays import Floats, Ints

MAX_LEVELS = 100_000
MISSING = "(missing)"
RULES = ("number", "exact", "folded")

# One value for each column, as the source holds it.
Value = tuple[Any, ...]
Key = tuple[str, ...]


def require(holds: object, what: str) -> None:
    """For reading a stored model, whose parts must agree."""
    if not holds:
        raise ValueError(f"its {what} do not agree with the rest")


def tally(frame: pl.DataFrame) -> Counter[Value]:
    counts = frame.group_by(frame.columns).len()
    return Counter(dict(zip(counts.drop("len").iter_rows(), counts["len"].to_list(), strict=True)))


def rule_for(column: Column) -> str:
    """How values are told apart: as `number`, `exact` text or `folded` text."""
    if column.is_numeric:
        return "number"
    return "exact" if column.case_sensitive else "folded"


@dataclass(frozen=True)
class Levels:
    """In sorted order, so the first is the reference. Each has the spellings seen, the commonest first."""

    rules: tuple[str, ...]
    spellings: tuple[tuple[Value, ...], ...]

    @classmethod
    def of(cls, rules: Sequence[str], counts: Counter[Value]) -> Self:
        groups: dict[Key, list[Value]] = {}
        for value in counts:
            groups.setdefault(_key(rules, value), []).append(value)
        for values in groups.values():
            if len(values) > 1:
                values.sort(key=lambda value: (-counts[value], repr(value)))
        order = sorted(groups, key=lambda key: tuple(map(_rank, rules, key)))
        return cls(tuple(rules), tuple(tuple(groups[key]) for key in order))

    def to_document(self) -> dict[str, Any]:
        """As a stored model holds it. The keys are a stored format."""
        return {"rules": self.rules, "spellings": self.spellings}

    @classmethod
    def from_document(cls, document: Mapping[str, Any], columns: int) -> Self:
        """Of that many columns, or a ValueError."""
        spellings = tuple(tuple(map(tuple, level)) for level in document["spellings"])
        levels = cls(tuple(document["rules"]), spellings)
        require(len(levels.rules) == columns and set(levels.rules) <= set(RULES), "rules")
        require({len(value) for value in set().union(*spellings)} <= {columns}, "spellings")
        require(len(levels.keys) == len(levels), "levels")
        return levels

    def __len__(self) -> int:
        return len(self.spellings)

    @cached_property
    def labels(self) -> list[str]:
        return [" / ".join(map(_label, self.rules, spellings[0])) for spellings in self.spellings]

    @cached_property
    def keys(self) -> dict[Key, int]:
        return {_key(self.rules, spellings[0]): code for code, spellings in enumerate(self.spellings)}

    @cached_property
    def _seen(self) -> dict[Value, int]:
        return {value: code for code, spellings in enumerate(self.spellings) for value in spellings}

    def code(self, value: Value) -> int:
        code = self._seen.get(value)
        return self.keys.get(_key(self.rules, value), -1) if code is None else code

    def encode(self, frame: pl.DataFrame) -> Ints:
        """Each row's level, or -1 for one that is not known."""
        if self._spelled and frame.dtypes == [pl.String]:
            # Most rows spell a level as the fit saw it, and one look-up finds those.
            spellings, codes = self._spelled
            found = frame.to_series().cast(spellings, strict=False)
            if not found.has_nulls():
                return np.asarray(codes[found.to_physical().to_numpy()])
        distinct = frame.unique()
        coded = distinct.with_columns(code=np.fromiter(map(self.code, distinct.iter_rows()), np.int64))
        joined = frame.join(coded, on=frame.columns, how="left", nulls_equal=True, maintain_order="left")
        return joined["code"].to_numpy()

    @cached_property
    def numbers(self) -> dict[int, float]:
        """Each level's value, by its code and in ascending order, if the levels are numbers."""
        if self.rules != ("number",):
            return {}
        return {code: float(key) for (key,), code in self.keys.items() if key}

    @cached_property
    def midpoints(self) -> Floats:
        """Halfway from each of `numbers` to the next."""
        values: Floats = np.array(list(self.numbers.values()))
        return values[:-1] / 2 + values[1:] / 2

    def nearest(self, values: Floats) -> Ints:
        """The code of the level nearest to each value, the lower one in a tie. It is -1 for NaN."""
        codes = np.array(list(self.numbers), np.int64)
        return np.where(np.isnan(values), -1, codes[np.searchsorted(self.midpoints, values)])

    @cached_property
    def _spelled(self) -> tuple[pl.Enum, Ints] | None:
        if not self._seen or not all(len(value) == 1 and isinstance(value[0], str) for value in self._seen):
            return None
        return pl.Enum([text for (text,) in self._seen]), np.fromiter(self._seen.values(), np.int64)


def add_tallies(name: str, counts: Counter[Value], more: Counter[Value]) -> Counter[Value]:
    """Merge the tallies of two partitions. `name` is for the error, where there are too many values."""
    counts.update(more)
    # Several spellings may yet come to one level.
    if len(counts) > 3 * MAX_LEVELS:
        raise _too_many(name)
    return counts


def levels_within_limit(name: str, rules: list[str], counts: Counter[Value]) -> Levels:
    levels = Levels.of(rules, counts)
    if len(levels) > MAX_LEVELS:
        raise _too_many(name)
    return levels


def _too_many(name: str) -> InputError:
    return InputError(f"{name} has more than {MAX_LEVELS:,} levels, which is the limit.")


def _key(rules: Sequence[str], value: Value) -> Key:
    return tuple(map(_canonical, rules, value))


def _canonical(rule: str, value: Any) -> str:
    """The same text for 3, 3.0 and the DECIMAL 3.00, since another table may use another type."""
    if value is None:
        return ""
    if not isinstance(value, str):
        return str(int(value)) if float(value).is_integer() else format(Decimal(repr(value)), "f")
    if rule == "number" and "." in value:
        return value.rstrip("0").rstrip(".")
    return value if rule == "exact" else fold(value)


def _rank(rule: str, key: str) -> tuple[float | str, str]:
    return (float(key or "-inf") if rule == "number" else fold(key)), key


def _label(rule: str, value: Any) -> str:
    return (
        value.strip() if rule == "folded" and isinstance(value, str) else _canonical(rule, value)
    ) or MISSING
