"""The inputs known ahead, as the columns on which the forecaster measures their effects."""

from dataclasses import dataclass
from functools import partial
from typing import Literal, Self

import numpy as np

from pipeline.dataset.rows import Batch, Dataset
from pipeline.errors import InputError
from pipeline.linalg.arrays import Floats
from pipeline.model.levels import Levels, add_tallies, rule_for, tally

MAX_COLUMNS = 50

Form = Literal["nonzero", "log", "linear", "level"]


@dataclass(frozen=True, kw_only=True)
class InputColumn:
    """One column that an input makes.

    A number that is never negative makes `nonzero` if it is ever 0, and `log` if it has several other
    values: so a flag has one effect, and a price an elasticity. Any other number is `linear`.
    """

    input: str
    form: Form
    typical: float = 1.0  # a `log` is of the value over this, and is 0 for 0
    level: int = 0  # of a category


@dataclass(frozen=True, kw_only=True)
class KnownInputs:
    names: tuple[str, ...]
    columns: tuple[InputColumn, ...]
    levels: dict[str, Levels]  # of each category
    ranges: dict[str, tuple[float, float]]  # of each number, in the history

    @classmethod
    def of(cls, rows: Dataset, names: tuple[str, ...], target: str) -> Self:
        columns: list[InputColumn] = []
        levels = {}
        ranges = {}
        for name in names:
            if rows.columns[name].is_numeric:
                survey = rows.map_reduce(partial(_Survey.of, name, target), _Survey.__add__)
                columns += survey.columns(name)
                if survey.lowest <= survey.highest:
                    ranges[name] = (survey.lowest, survey.highest)
            else:
                levels[name] = _levels(rows, name)
                columns += [
                    InputColumn(input=name, form="level", level=i) for i in range(1, len(levels[name]))
                ]
            if len(columns) > MAX_COLUMNS:
                raise InputError(
                    f"with {name}, the inputs known ahead make {len(columns):,} columns, and the forecaster "
                    f"takes {MAX_COLUMNS}. Name fewer in --features, or move a category to --by."
                )
        return cls(names=names, columns=tuple(columns), levels=levels, ranges=ranges)

    def encode(self, batch: Batch) -> Floats:
        """(columns, rows), with NaN for a NULL number or a level that is not known."""
        codes = {name: levels.encode(batch.frame([name])) for name, levels in self.levels.items()}
        encoded = np.empty((len(self.columns), batch.height))
        for values, column in zip(encoded, self.columns, strict=True):
            if column.form == "level":
                code = codes[column.input]
                values[:] = np.where(code < 0, np.nan, code == column.level)
                continue
            number = batch.number(column.input)
            if column.form == "nonzero":
                values[:] = np.sign(np.maximum(number, 0))
            elif column.form == "log":
                values[:] = np.log(np.where(number <= 0, 1, number / column.typical))
            else:
                values[:] = number
        return encoded

    def columns_of(self, name: str) -> list[int]:
        return [i for i, column in enumerate(self.columns) if column.input == name]

    def label(self, column: InputColumn) -> str:
        if column.form == "level":
            return f"{column.input}[{self.levels[column.input].labels[column.level]}]"
        return {"nonzero": "{} > 0", "log": "log({})", "linear": "{}"}[column.form].format(column.input)


def _levels(rows: Dataset, name: str) -> Levels:
    counts = rows.map_reduce(lambda batch: tally(batch.frame([name])), partial(add_tallies, name))
    return Levels.of([rule_for(rows.columns[name])], counts)


@dataclass(frozen=True, kw_only=True)
class _Survey:
    """The values that a number has in the rows with a known target."""

    lowest: float
    highest: float
    lowest_positive: float
    positives: int
    log_sum: float  # of the positive values

    @classmethod
    def of(cls, name: str, target: str, batch: Batch) -> Self:
        values = batch.number(name)
        values = values[~np.isnan(values + batch.number(target))]
        positive = values[values > 0]
        return cls(
            lowest=float(values.min(initial=np.inf)),
            highest=float(values.max(initial=-np.inf)),
            lowest_positive=float(positive.min(initial=np.inf)),
            positives=len(positive),
            log_sum=float(np.log(positive).sum()),
        )

    def __add__(self, other: "_Survey") -> "_Survey":
        return _Survey(
            lowest=min(self.lowest, other.lowest),
            highest=max(self.highest, other.highest),
            lowest_positive=min(self.lowest_positive, other.lowest_positive),
            positives=self.positives + other.positives,
            log_sum=self.log_sum + other.log_sum,
        )

    def columns(self, name: str) -> list[InputColumn]:
        """None for a number that never varied."""
        if not self.lowest < self.highest:
            return []
        if self.lowest < 0:
            return [InputColumn(input=name, form="linear")]
        columns = []
        if self.lowest == 0:
            columns.append(InputColumn(input=name, form="nonzero"))
        if self.lowest_positive < self.highest:
            # Rounded, so that the order of the sum does not show.
            typical = float(f"{np.exp(self.log_sum / self.positives):.6g}")
            columns.append(InputColumn(input=name, form="log", typical=typical))
        return columns
