"""Rows as a fit takes them: a design matrix, arranged by the group that each row is fitted in."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.dataset.columns import Column, Columns
from pipeline.dataset.rows import Batch
from pipeline.formula.binding import bind
from pipeline.formula.terms import Variable
from pipeline.linalg.arrays import Floats, Ints, Mask, order_by
from pipeline.linalg.matrix import Matrix
from pipeline.model.design import Design
from pipeline.model.inputs import Causes, InputReader, Inputs, flag
from pipeline.model.levels import MAX_LEVELS, Levels, require
from pipeline.model.ranges import FittedRange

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
    codes: dict[Variable, Ints]  # each category's level, or -1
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
            rows=rows,
            matrix=whole.matrix.take(rows, group, groups),
            level=None if whole.level is None else whole.level[rows],
            response=whole.response[rows],
            weight=None if whole.weight is None else whole.weight[rows],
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
    """All that turns a partition into samples. `nearest` is whether `--unseen nearest` was given."""

    reader: InputReader
    design: Design
    segments: Segments
    nearest: bool = False

    def encode(self, batch: Batch) -> EncodedBatch:
        design = self.design
        inputs = self.reader.read(batch, design.ranges if self.nearest else None)
        codes = {factor: self._codes(factor, inputs) for factor in inputs.categories}
        everything = RegressionData(
            rows=None,
            matrix=design.matrix(inputs.numbers, codes, batch.height),
            level=codes[design.absorbed] if design.absorbed else None,
            response=inputs.response - design.target_centre,
            weight=inputs.weight,
        )
        return EncodedBatch(
            inputs=inputs,
            segment=self.segments.of(batch),
            segments=len(self.segments),
            codes=codes,
            _all=everything,
        )

    def notes(self, encoded: EncodedBatch) -> Causes:
        """What to know of a row that does get a prediction: a stand-in, or an input far out of range."""
        notes = dict(encoded.inputs.stand_ins)
        for name, values in encoded.inputs.arguments.items():
            if fitted := self.design.ranges.get(name):
                flag(notes, f"{name} is outside its fitted range, {fitted}", fitted.is_far_from(values))
        return notes

    def _codes(self, factor: Variable, inputs: Inputs) -> Ints:
        """Each row's level. Rows whose level was not fitted are flagged in `inputs`."""
        levels, values = self.design.levels[factor], inputs.categories[factor]
        codes = levels.encode(values)
        unseen = codes < 0
        if not unseen.any():
            return codes
        if factor.of_date:
            no_date = values.to_series().is_null().to_numpy()
            unseen &= ~no_date
            if self.nearest:
                codes = np.where(no_date, 0, codes)
                flag(inputs.stand_ins, f"{factor.column} is missing: the first level stands in", no_date)
        cause = f"{factor.label} has a level that was not fitted"
        if self.nearest and levels.numbers:
            numbers = values.to_series().cast(pl.Float64, strict=False).to_numpy()
            numbers = np.where(np.isfinite(numbers), numbers, self.reader.fills.get(factor.column, np.nan))
            codes = np.where(unseen, levels.nearest(numbers), codes)
            flag(inputs.stand_ins, f"{cause}: the nearest stands in", unseen & (codes >= 0))
            unseen &= codes < 0
        # A NULL that another term has already reported is no second fault.
        if (missing := inputs.faults.get(f"{factor.column} is missing")) is not None:
            unseen &= ~missing
        flag(inputs.faults, cause, unseen)
        return codes

    def to_document(self, columns: Columns) -> dict[str, Any]:
        """Its share of a stored model, with the `columns` that it reads. The keys are a stored format."""
        reader, design = self.reader, self.design
        return {
            "formula": design.formula.text,
            "columns": [column.to_document() for column in columns],
            "weights": reader.weights,
            "fills": reader.fills,
            "unseen": "nearest" if self.nearest else "null",
            "learned": design.formula.learned,
            "ranges": {name: [fitted.low, fitted.high] for name, fitted in design.ranges.items()},
            "levels": {factor.text: levels.to_document() for factor, levels in design.levels.items()},
            "centres": {variable.text: centre for variable, centre in design.centres.items()},
            "target_centre": design.target_centre,
            "absorbed": design.absorbed and design.absorbed.text,
            "terms": design.names,
            "by": self.segments.by,
            "segments": self.segments.levels.to_document(),
        }

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> Self:
        """A damaged document raises InputError, or a built-in error such as ValueError or KeyError."""
        columns = Columns("the model", map(Column.from_document, document["columns"]))
        design = _read_design(document, columns)
        reader = InputReader(
            formula=design.formula,
            weights=None if document["weights"] is None else columns[document["weights"]].name,
            fills={name: float(fill) for name, fill in document["fills"].items()},
        )
        by = columns.names(document["by"])
        segments = Segments(by, Levels.from_document(document["segments"], len(by)))
        require(bool(by) == bool(segments), "segments")
        return cls(reader, design, segments, nearest=document.get("unseen") == "nearest")


def _read_design(document: Mapping[str, Any], columns: Columns) -> Design:
    formula = bind(document["formula"], columns).with_learned(document.get("learned", {}))
    factors = {variable.text: variable for variable in formula.variables if variable.categorical}
    numbers = [variable for variable in formula.variables if not variable.categorical]
    design = Design(
        formula=formula,
        levels={
            factor: Levels.from_document(document["levels"][text], 1) for text, factor in factors.items()
        },
        centres={variable: float(document["centres"][variable.text]) for variable in numbers},
        target_centre=float(document["target_centre"]),
        absorbed=None if document["absorbed"] is None else factors[document["absorbed"]],
        ranges={
            columns[name].name: FittedRange(float(low), float(high))
            for name, (low, high) in document.get("ranges", {}).items()
        },
    )
    # The width comes first, since a few levels can multiply into more names than memory holds.
    require(design.width == len(document["terms"]) and design.names == document["terms"], "terms")
    require(all(design.levels.values()), "levels")
    return design
