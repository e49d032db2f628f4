"""The values that a model takes from a partition, and why a row lacks one."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from pipeline.dataset.rows import Batch, frame_of
from pipeline.errors import InputError
from pipeline.formula.binding import Formula
from pipeline.formula.terms import Variable
from pipeline.linalg.arrays import Floats, Mask

# The rows that each cause holds for, by the words that a note or the summary gives it.
Causes = dict[str, Mask]


def flag(causes: Causes, cause: str, rows: Mask) -> None:
    if rows.any():
        causes[cause] = rows


def none_of(masks: Iterable[Mask], height: int) -> Mask:
    clear = np.ones(height, bool)
    for mask in masks:
        clear &= ~mask
    return clear


@dataclass(frozen=True)
class Inputs:
    """A row with a `fault` cannot be predicted. One that is `unfit` can, but takes no part in the fit."""

    numbers: dict[Variable, Floats]
    categories: dict[Variable, pl.DataFrame]
    actual: Floats
    response: Floats
    weight: Floats | None
    faults: Causes
    unfit: Causes

    @property
    def usable(self) -> Mask:
        return none_of([*self.faults.values(), *self.unfit.values()], len(self.actual))

    @property
    def measured(self) -> Mask:
        """The rows that a prediction can be judged on."""
        known = ~np.isnan(self.actual)
        return known if self.weight is None else known & (self.weight > 0)


@dataclass(frozen=True)
class InputReader:
    """`fills` holds what stands in for a NULL number, by column."""

    formula: Formula
    weights: str | None = None
    fills: Mapping[str, float] = field(default_factory=dict)

    def read(self, batch: Batch) -> Inputs:
        numbers, categories = {}, {}
        faults: Causes = {}
        for variable in self.formula.variables:
            if variable.categorical:
                values = variable.categories(batch)
                categories[variable] = frame_of([values])
                if variable.of_date:
                    flag(faults, f"{variable.column} is missing", values.is_null().to_numpy())
                continue
            argument = variable.argument(batch)
            if not variable.of_date and variable.column in self.fills:
                argument = np.where(np.isnan(argument), self.fills[variable.column], argument)
            numbers[variable] = _transformed(variable, argument, faults)
        unfit: Causes = {}
        actual = _optional(batch, self.formula.target.column)
        response = _transformed(self.formula.target, actual, unfit)
        return Inputs(numbers, categories, actual, response, self._weight(batch, unfit), faults, unfit)

    def _weight(self, batch: Batch, unfit: Causes) -> Floats | None:
        if not self.weights or not batch.columns.get(self.weights):
            return None
        weight = batch.number(self.weights)
        if (weight < 0).any():
            raise InputError(
                f"the weights in {self.weights} cannot be negative, and one is {np.nanmin(weight):g}."
            )
        flag(unfit, f"{self.weights} is zero or missing", ~(weight > 0))
        return weight


def _optional(batch: Batch, name: str) -> Floats:
    """A table that is only scored needs no target."""
    return batch.number(name) if batch.columns.get(name) else np.full(batch.height, np.nan)


def _transformed(variable: Variable, argument: Floats, causes: Causes) -> Floats:
    missing, values = np.isnan(argument), variable.transform(argument)
    flag(causes, f"{variable.column} is missing", missing)
    if values is not argument:
        flag(causes, f"{variable.label} is undefined", np.isnan(values) & ~missing)
    return values
