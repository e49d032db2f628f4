"""What a model of any kind takes each of the source's columns for."""

from dataclasses import dataclass
from typing import Protocol

from pipeline.dataset.columns import Columns
from pipeline.model.encoder import Segments
from pipeline.model.model import Model


@dataclass(frozen=True, kw_only=True)
class ColumnRoles:
    columns: Columns  # as the fit saw them
    target: str
    weights: str | None
    inputs: tuple[str, ...]
    numbers: tuple[str, ...]  # the inputs that have to be numeric
    dates: tuple[str, ...]  # the inputs that are read as dates
    segments: Segments


class HasRoles(Protocol):
    @property
    def roles(self) -> ColumnRoles: ...


def roles_of(model: Model | HasRoles) -> ColumnRoles:
    if not isinstance(model, Model):
        return model.roles
    formula = model.encoder.design.formula
    return ColumnRoles(
        columns=model.columns,
        target=formula.target.column,
        weights=model.encoder.reader.weights,
        inputs=tuple(formula.inputs),
        numbers=tuple(v.column for v in formula.variables if not v.categorical and not v.of_date),
        dates=tuple(v.column for v in formula.variables if v.of_date),
        segments=model.encoder.segments,
    )
