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
from pipeline.model.ranges import FittedRange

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


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """A row with a `fault` cannot be predicted. One that is `unfit` can, but takes no part in the fit.

    `arguments` has each numeric column that `numbers` come from, before any function.
    `stand_ins` says where a fitted value took the place of the row's own.
    """

    arguments: dict[str, Floats]
    numbers: dict[Variable, Floats]
    categories: dict[Variable, pl.DataFrame]
    actual: Floats
    response: Floats
    weight: Floats | None
    faults: Causes
    unfit: Causes
    stand_ins: Causes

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

    def read(self, batch: Batch, nearest: Mapping[str, FittedRange] | None = None) -> Inputs:
        """`nearest` has the fitted ranges under `--unseen nearest`, when some faults get a stand-in."""
        numbers, categories = {}, {}
        arguments: dict[str, Floats] = {}
        days: dict[str, Floats] = {}
        faults: Causes = {}
        unfit: Causes = {}
        stand_ins: Causes = {}
        for variable in self.formula.variables:
            name = variable.column
            if variable.categorical:
                values = variable.categories(batch)
                categories[variable] = frame_of([values])
                if variable.of_date:
                    flag(
                        faults if nearest is None else unfit,
                        f"{name} is missing",
                        values.is_null().to_numpy(),
                    )
                continue
            # The stretches of a spline share one column.
            read = days if variable.of_date else arguments
            if name not in read:
                read[name] = self._argument(variable, batch, faults)
            numbers[variable] = variable.transform(read[name])
            undefined = _undefined(variable, read[name], numbers[variable])
            if undefined is None:
                continue
            if nearest and name in nearest and not variable.of_date:
                inside = np.clip(read[name], nearest[name].low, nearest[name].high)
                numbers[variable] = np.where(undefined, variable.transform(inside), numbers[variable])
                flag(unfit, f"{variable.label} is undefined", undefined)
                flag(
                    stand_ins, f"{variable.label} is undefined: the nearest fitted value stands in", undefined
                )
                undefined = _undefined(variable, inside, numbers[variable])
            if undefined is not None:
                flag(faults, f"{variable.label} is undefined", undefined)

        target = self.formula.target
        actual = _optional(batch, target.column)
        response = target.transform(actual)
        flag(unfit, f"{target.column} is missing", np.isnan(actual))
        if (undefined := _undefined(target, actual, response)) is not None:
            flag(unfit, f"{target.label} is undefined", undefined)
        return Inputs(
            arguments=arguments,
            numbers=numbers,
            categories=categories,
            actual=actual,
            response=response,
            weight=self._weight(batch, unfit),
            faults=faults,
            unfit=unfit,
            stand_ins=stand_ins,
        )

    def _argument(self, variable: Variable, batch: Batch, faults: Causes) -> Floats:
        argument = variable.argument(batch)
        missing = np.isnan(argument)
        if not variable.of_date and variable.column in self.fills:
            return np.where(missing, self.fills[variable.column], argument)
        flag(faults, f"{variable.column} is missing", missing)
        return argument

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


def _undefined(variable: Variable, argument: Floats, values: Floats) -> Mask | None:
    """The rows whose argument lies outside the function's domain, or None if there are none."""
    if variable.defined_everywhere:
        return None
    undefined = np.isnan(values) & ~np.isnan(argument)
    return undefined if undefined.any() else None
