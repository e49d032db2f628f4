"""A source's rows in the spool, and one partition of them as numbers, dates and text."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Self, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.dataset import dates, instants
from pipeline.dataset.columns import Column, Columns, Storage
from pipeline.dataset.spool import Part, Spool, derive, partition_rows

R = TypeVar("R")

DTYPES: dict[Storage, type[pl.DataType]] = {
    "int": pl.Int64,
    "uint": pl.UInt64,
    "float": pl.Float64,
    "text": pl.String,
}
_MICROSECONDS_A_DAY = 86_400e6


def field(position: int) -> str:
    """Users' column names never reach polars, which reads some names as patterns."""
    return f"c{position}"


def frame_of(columns: Iterable[pl.Series]) -> pl.DataFrame:
    return pl.DataFrame([column.alias(field(i)) for i, column in enumerate(columns)])


class Batch:
    """One partition, or a frame in memory that holds `columns` in order."""

    def __init__(self, columns: Columns, part: Part | pl.DataFrame) -> None:
        self.columns = columns
        self.height = part.height
        frame = part.read() if isinstance(part, Part) else part
        self._raw = dict(zip((column.name for column in columns), frame, strict=True))
        self._dates: dict[str, pl.Series] = {}

    def raw(self, name: str) -> pl.Series:
        """The values as the source shows them."""
        held = self._held(name)
        return instants.local(held) if self.columns[name].kind == "date" else held

    def exact(self, name: str) -> pl.Series:
        """The values as they identify a row, and are stored with its prediction: an instant is in UTC."""
        return instants.utc(self._held(name)) if self.columns[name].is_instant else self.raw(name)

    def _held(self, name: str) -> pl.Series:
        column = self.columns[name]
        return self._raw[column.name].cast(DTYPES[column.storage])

    def frame(self, names: Iterable[str]) -> pl.DataFrame:
        return frame_of(map(self.raw, names))

    @property
    def whole(self) -> pl.DataFrame:
        return frame_of(self._held(column.name) for column in self.columns)

    def number(self, name: str) -> NDArray[np.float64]:
        """NaN where there is no finite value."""
        values = self.raw(name).cast(pl.Float64).to_numpy()
        infinite = np.isinf(values)
        return np.where(infinite, np.nan, values) if infinite.any() else values

    def date(self, name: str) -> pl.Series:
        if name not in self._dates:
            text = self.raw(name).cast(pl.String)
            distinct = text.unique()
            parsed = dates.parse(distinct, self.columns[name].date_format or dates.ISO)
            self._dates[name] = text.replace_strict(distinct, parsed, return_dtype=parsed.dtype)
        return self._dates[name]

    def days(self, name: str) -> NDArray[np.float64]:
        """A date as days since 1970-01-01; a number as it is."""
        if not self.columns[name].date_format:
            return self.number(name)
        return np.asarray(self.date(name).to_physical().cast(pl.Float64).to_numpy() / _MICROSECONDS_A_DAY)


# Says which rows of a partition count: those that a fit may see, for one.
RowFilter = Callable[[Batch], NDArray[np.bool_]]


@dataclass(frozen=True)
class Dataset:
    """Functions passed to these methods may run on another machine, so they must be pure and picklable."""

    columns: Columns
    parts: Sequence[Part]
    spool: Spool

    @classmethod
    def of(cls, columns: Columns, frames: Iterable[pl.DataFrame], spool: Spool) -> Self:
        """From frames that hold `columns` in order."""
        slices = (rows for frame in frames for rows in frame.iter_slices(partition_rows(frame.width)))
        return cls(columns, [Part.write(spool.folder, frame_of(rows)) for rows in slices], spool)

    @property
    def height(self) -> int:
        return sum(part.height for part in self.parts)

    def first(self) -> Batch:
        return Batch(self.columns, self.parts[0])

    def map(self, function: Callable[[Batch], R]) -> Iterator[R]:
        return self.spool.executor.map(partial(_on_batch, function, self.columns), self.parts)

    def map_reduce(self, function: Callable[[Batch], R], merge: Callable[[R, R], R]) -> R:
        return reduce(merge, self.map(function))

    def derive(self, function: Callable[[Batch], pl.DataFrame]) -> list[Part]:
        return [part for part in self.map(partial(derive, self.spool.folder, function)) if part.height]

    def in_parts_of(self, most_rows: int) -> Self:
        """The same rows in the same order, in smaller partitions: for work that makes each row far wider."""
        if all(part.height <= most_rows for part in self.parts):
            return self
        folder = self.spool.folder

        def pieces(batch: Batch) -> list[Part]:
            return [Part.write(folder, rows) for rows in batch.whole.iter_slices(most_rows)]

        return replace(self, parts=[part for parts in self.map(pieces) for part in parts])

    def where(self, kept: RowFilter) -> Self:
        return replace(self, parts=self.derive(lambda batch: batch.whole.filter(kept(batch))))

    def blanking(self, name: str, rows: RowFilter) -> Self:
        """With NULL in this column of these rows."""
        blanked = field([column.name for column in self.columns].index(name))

        def of_batch(batch: Batch) -> pl.DataFrame:
            return batch.whole.with_columns(pl.when(~pl.Series(rows(batch))).then(blanked).alias(blanked))

        return replace(self, parts=self.derive(of_batch))

    def describing(self, changed: Iterable[Column]) -> Self:
        """The same rows, with more known about some columns."""
        news = {column.name: column for column in changed}
        return replace(self, columns=Columns(self.columns.owner, (news.get(c.name, c) for c in self.columns)))


def _on_batch(function: Callable[[Batch], R], columns: Columns, part: Part) -> R:
    # NaN stands for a missing value throughout, so arithmetic on it is no news.
    with np.errstate(all="ignore"):
        return function(Batch(columns, part))
