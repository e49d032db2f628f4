"""A change to one input, as `--set` spells it, and the rows that result from it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import polars as pl

from pipeline.dataset import dates
from pipeline.dataset.columns import Column, Columns, listed
from pipeline.dataset.rows import Batch, frame_of
from pipeline.errors import InputError, did_you_mean
from pipeline.explanation.predictor import Predictor


@dataclass(frozen=True)
class Change:
    """`amount` is a factor, a number to add, or the new value."""

    column: str
    how: Literal["times", "plus", "to"]
    amount: float | str

    @classmethod
    def read(cls, predictor: Predictor, name: str, given: str | float) -> Self:
        """Text that begins with + or - moves a number. Anything else is the new value, and so is "=-5"."""
        column = _input(predictor, name)
        text = given.strip() if isinstance(given, str) else f"={given!r}".removesuffix(".0")
        is_step, value = text.startswith(("+", "-")), text.removeprefix("=")
        if column.name in predictor.roles.dates:
            if dates.parse(pl.Series([value]), dates.ISO).has_nulls():
                raise InputError(f'--set {column.name} takes a date like 2024-12-31, not "{text}".')
            return cls(column.name, "to", value)
        if not column.is_numeric:
            return cls(column.name, "to", value)
        if not is_step:
            return cls(column.name, "to", _number(column, value, text))
        if text.endswith("%"):
            return cls(column.name, "times", 1 + _number(column, text[:-1], text) / 100)
        return cls(column.name, "plus", _number(column, text, text))

    @property
    def text(self) -> str:
        if isinstance(self.amount, str):
            return f"{self.column} = {self.amount}"
        if self.how == "times":
            return f"{self.column} {100 * (self.amount - 1):+.10g}%"
        return (
            f"{self.column} {self.amount:+.10g}"
            if self.how == "plus"
            else f"{self.column} = {self.amount:.10g}"
        )

    def applied(self, batch: Batch) -> tuple[Column, pl.Series]:
        column = batch.columns[self.column]
        if isinstance(self.amount, str):
            column = replace(column, storage="text", date_format=column.date_format and dates.ISO)
            return column, pl.repeat(self.amount, batch.height, eager=True)
        column = replace(column, kind="number", storage="float")
        if self.how == "to":
            return column, pl.repeat(self.amount, batch.height, dtype=pl.Float64, eager=True)
        values = batch.raw(self.column).cast(pl.Float64)
        return column, values * self.amount if self.how == "times" else values + self.amount


def with_changes(batch: Batch, changes: Sequence[Change]) -> Batch:
    described = {column.name: (column, batch.raw(column.name)) for column in batch.columns}
    for change in changes:
        described[batch.columns[change.column].name] = change.applied(batch)
    columns = Columns(batch.columns.owner, (column for column, _ in described.values()))
    return Batch(columns, frame_of(values for _, values in described.values()))


def _input(predictor: Predictor, name: str) -> Column:
    column = predictor.roles.columns.get(name)
    if column and column.name in predictor.inputs:
        return column
    if not predictor.inputs:
        raise InputError("this model has no inputs to change. Give it some, with --features or --formula.")
    hint = did_you_mean(name, predictor.inputs) or f" It has {listed(predictor.inputs)}."
    raise InputError(f'the model has no input "{name}".{hint}')


def _number(column: Column, text: str, whole: str) -> float:
    number: float | None = pl.Series([text.strip()]).cast(pl.Float64, strict=False).item()
    if number is None or not math.isfinite(number):
        raise InputError(f'--set {column.name} takes +5%, -0.5 or a number, not "{whole}".')
    return number
