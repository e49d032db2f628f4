"""What an explanation needs of a model, whether that is a regression or the built-in forecaster."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from pipeline.dataset.rows import Batch
from pipeline.forecast.model import AnyModel
from pipeline.linalg.arrays import Floats, Ints, run_starts
from pipeline.model.encoder import Segments
from pipeline.model.inputs import Causes
from pipeline.model.prediction import Prediction
from pipeline.model.roles import ColumnRoles, roles_of

# The columns that one term of a model reads.
InputSet = frozenset[str]


@dataclass(frozen=True)
class SparseSums:
    """Sums of vectors by a group of rows and by a `unit` of the model, such as a segment's fit.

    Only the pairs that occur are held, sorted by unit. `values` has the shape (pairs, k).
    """

    unit: Ints
    group: Ints
    values: Floats

    @classmethod
    def of(cls, unit: Ints, group: Ints, values: Floats) -> Self:
        key = unit * (group.max(initial=0) + 1) + group
        order = np.argsort(key, kind="stable")
        starts = run_starts(key[order])
        return cls(unit[order[starts]], group[order[starts]], np.add.reduceat(values[order], starts))

    def __add__(self, other: "SparseSums") -> "SparseSums":
        return SparseSums.of(
            np.concatenate([self.unit, other.unit]),
            np.concatenate([self.group, other.group]),
            np.concatenate([self.values, other.values]),
        )


@dataclass(frozen=True)
class Gradient:
    """How each group's total of predictions moves with the model's estimates, by the kind of estimate."""

    sums: Mapping[str, SparseSums]

    def __add__(self, other: "Gradient") -> "Gradient":
        both = {name: sums + other.sums[name] for name, sums in self.sums.items() if name in other.sums}
        return Gradient({**self.sums, **other.sums, **both})

    def pooled(self) -> "Gradient":
        """With all groups as one."""
        return Gradient(
            {
                name: SparseSums.of(sums.unit, np.zeros_like(sums.group), sums.values)
                for name, sums in self.sums.items()
            }
        )

    def times(self, factor: Floats) -> "Gradient":
        """`factor` has an entry for each group."""
        return Gradient(
            {
                name: SparseSums(sums.unit, sums.group, sums.values * factor[sums.group, None])
                for name, sums in self.sums.items()
            }
        )


@dataclass(frozen=True)
class Linearised:
    """A batch's predictions. `gradient` takes each row's group and weight, and leaves out a weight of 0."""

    prediction: Prediction
    notes: Causes
    gradient: Callable[[Ints, Floats], Gradient]


class Predictor(ABC):
    """A prediction is max(floor, response), or if `is_log`, max(floor, exp(response) - offset).

    The response is a sum of terms, each of which reads one of `input_sets`, beside the row's segment.
    """

    model: AnyModel
    why_no_interval: str | None  # a sentence, if `margin` gives none

    @cached_property
    def roles(self) -> ColumnRoles:
        return roles_of(self.model)

    @property
    def target(self) -> str:
        return self.roles.target

    @property
    def segments(self) -> Segments:
        return self.roles.segments

    @property
    @abstractmethod
    def inputs(self) -> tuple[str, ...]:
        """The columns that can be changed."""

    @property
    @abstractmethod
    def input_sets(self) -> Sequence[InputSet]: ...

    @property
    @abstractmethod
    def ranges(self) -> Mapping[str, tuple[float, float]]:
        """The lowest and the highest fitted value of each number, where the model has recorded them."""

    @property
    @abstractmethod
    def is_log(self) -> bool: ...

    @abstractmethod
    def response(self, batch: Batch) -> Floats: ...

    @abstractmethod
    def offset(self, batch: Batch) -> Floats: ...

    @abstractmethod
    def linearise(self, batch: Batch) -> Linearised: ...

    @abstractmethod
    def margin(self, gradient: Gradient, groups: int) -> Floats:
        """Half the width of each group's 95% interval, by the delta method: t √(g' V g)."""

    def on_target_scale(self, response: Floats, offset: Floats, floored: bool = True) -> Floats:
        value = np.exp(response) - offset if self.is_log else response
        return np.maximum(value, self.model.floor) if floored and self.model.floor is not None else value
