"""Rows as a fit takes them: a design matrix, arranged by the group that each row is fitted in."""

from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from pipeline.dataset.rows import Batch
from pipeline.linalg.arrays import Floats, Ints, Mask, order_by
from pipeline.linalg.matrix import Matrix
from pipeline.model.design import Design
from pipeline.model.inputs import InputReader, Inputs, flag
from pipeline.model.levels import MAX_LEVELS, Levels

A = TypeVar("A", bound=NDArray[Any])


@dataclass(frozen=True)
class RegressionData:
    """`rows` says where in the partition each row is, and is None for all rows in their order."""

    rows: Ints | None
    matrix: Matrix
    level: Ints | None  # of the absorbed factor
    response: Floats  # less the design's centre
    weight: Floats | None

    @property
    def group(self) -> Ints:
        return self.matrix.group

    @property
    def cell_keys(self) -> Ints | None:
        return None if self.level is None else cell_key(self.group, self.level)

    def take(self, values: A) -> A:
        return values if self.rows is None else values[self.rows]  # type: ignore[return-value]

    def put(self, into: NDArray[Any], values: NDArray[Any]) -> None:
        into[slice(None) if self.rows is None else self.rows] = values

    def weighted(self, values: Floats) -> Floats:
        return values if self.weight is None else values * self.weight

    def unweighted(self) -> Self:
        return replace(self, weight=None)


def cell_key(group: Ints, level: Ints) -> Ints:
    return group * MAX_LEVELS + level


@dataclass(frozen=True)
class EncodedBatch:
    inputs: Inputs
    segment: Ints  # -1 for one that is not known
    segments: int
    _all: RegressionData

    def sample(self, chosen: Mask, by_segment: bool) -> RegressionData:
        """The chosen rows, in one group or in one for each segment."""
        whole = self._all
        if not by_segment and chosen.all():
            return whole
        rows = np.flatnonzero(chosen)
        if by_segment:
            rows = rows[order_by(self.segment[rows], self.segments)]
        group, groups = (self.segment[rows], self.segments) if by_segment else (np.zeros_like(rows), 1)
        return RegressionData(
            rows,
            whole.matrix.take(rows, group, groups),
            None if whole.level is None else whole.level[rows],
            whole.response[rows],
            None if whole.weight is None else whole.weight[rows],
        )


@dataclass(frozen=True)
class Segments:
    """The values of the `--by` columns. Without any, there are no segments."""

    by: tuple[str, ...] = ()
    levels: Levels = Levels((), ())  # noqa: RUF009

    def __len__(self) -> int:
        return len(self.levels)

    def of(self, batch: Batch) -> Ints:
        return self.levels.encode(batch.frame(self.by)) if self.by else np.full(batch.height, -1)


@dataclass(frozen=True)
class Encoder:
    """All that turns a partition into samples."""

    reader: InputReader
    design: Design
    segments: Segments

    def encode(self, batch: Batch) -> EncodedBatch:
        inputs, design = self.reader.read(batch), self.design
        codes = {factor: design.levels[factor].encode(values) for factor, values in inputs.categories.items()}
        for factor, code in codes.items():
            unseen = code < 0
            if factor.of_date:
                unseen &= inputs.categories[factor].to_series().is_not_null().to_numpy()
            flag(inputs.faults, f"{factor.label} has a level that was not fitted", unseen)
        everything = RegressionData(
            None,
            design.matrix(inputs.numbers, codes, batch.height),
            codes[design.absorbed] if design.absorbed else None,
            inputs.response - design.target_centre,
            inputs.weight,
        )
        return EncodedBatch(inputs, self.segments.of(batch), len(self.segments), everything)
