"""The shape of a table of predictions, and the columns that show it under the public names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import orjson
import sqlalchemy as sa

from pipeline.dataset.columns import Column
from pipeline.db.backend import Backend
from pipeline.score.predictions import MAX_NOTE, carried_field

NUMBER = "n"
PUBLIC = ("run_id", "actual", "predicted", "residual", "predicted_low", "predicted_high", "kind", "note")
# In the order of their numbers, `SCORED` and `FORECAST`. A fitted row's kind is NULL.
_KINDS = ("scored", "forecast")

# InnoDB's limits on an index, in characters of four bytes and in columns, beside the slot.
_INDEX_CHARACTERS = 730
INDEX_COLUMNS = 15
# So many VARCHARs of the usual length always fit a row.
_MAX_VARCHARS = 40
_USUAL_LENGTH = 255
_SHORTEST_LENGTH = 16


@dataclass(frozen=True, kw_only=True)
class Layout:
    """`columns` are carried over from the source. The first `key` of them are indexed.

    They are the primary key, unless the table is `numbered`: then a row number is.
    """

    columns: tuple[Column, ...]
    key: int
    numbered: bool

    @classmethod
    def of(cls, columns: Sequence[Column], *, key: int, longest: Sequence[int], numbered: bool) -> Self:
        """`longest` is the most characters in each column."""
        texts_in_key = sum(map(_has_length, columns[:key]))
        share_of_index = _INDEX_CHARACTERS // max(texts_in_key, 1)
        sized = []
        for position, (column, characters) in enumerate(zip(columns, longest, strict=True)):
            room = min(share_of_index, _fast_length(column, characters)) if position < key else _USUAL_LENGTH
            sized.append(_sized(column, characters, room))
        if key > INDEX_COLUMNS or sum(column.length or 0 for column in sized[:key]) > _INDEX_CHARACTERS:
            key = 0
        return cls(columns=tuple(sized), key=key, numbered=numbered or not key)

    @classmethod
    def from_json(cls, text: str) -> Self:
        document = orjson.loads(text)
        return cls(
            columns=tuple(map(Column.from_document, document["columns"])),
            key=document["key"],
            numbered=document["numbered"],
        )

    def to_json(self) -> str:
        document = {
            "columns": [column.to_document() for column in self.columns],
            "key": self.key,
            "numbered": self.numbered,
        }
        return orjson.dumps(document).decode()

    @property
    def fields(self) -> list[str]:
        """The carried columns' names in the table."""
        return [carried_field(position) for position in range(len(self.columns))]

    @property
    def names(self) -> list[str]:
        """The carried columns' names in the view."""
        return public_names(self.columns, PUBLIC)

    @property
    def primary_key(self) -> list[str]:
        return ["slot", NUMBER] if self.numbered else ["slot", *self.fields[: self.key]]

    def widened(self, longest: Sequence[int]) -> Self:
        """With room for values of these lengths."""
        pairs = zip(self.columns, longest, strict=True)
        wider = (_sized(column, characters, column.length or 0) for column, characters in pairs)
        return replace(self, columns=tuple(wider))

    def has_room(self, longest: Sequence[int], backend: Backend) -> bool:
        """Whether a table of this layout takes values of these lengths as it is."""
        now, wider = self.carried(backend), self.widened(longest).carried(backend)
        return [str(column.type) for column in now] == [str(column.type) for column in wider]

    def serves(self, wanted: Self) -> bool:
        """Whether this is the `wanted` layout, but for lengths, and collations that a server lacks."""
        return self._without_lengths() in (
            wanted._without_lengths(),
            wanted.without_collations()._without_lengths(),
        )

    def _without_lengths(self) -> Self:
        return replace(self, columns=tuple(replace(column, length=None) for column in self.columns))

    def without_collations(self) -> Self:
        return replace(self, columns=tuple(replace(column, collation=None) for column in self.columns))

    def carried(self, backend: Backend) -> list[sa.Column[Any]]:
        """The carried columns as a table holds them."""
        stored = []
        for position, column in enumerate(self.columns):
            fits_row = position < _MAX_VARCHARS and (column.length or 0) <= _USUAL_LENGTH
            sql_type = backend.column_type(column, short=position < self.key or fits_row)
            stored.append(sa.Column(carried_field(position), sql_type))
        return stored

    def table(self, name: str, backend: Backend) -> sa.Table:
        """Each slot holds the rows of one run, which `NUMBER` counts in the order of their writing."""
        key = self.fields[: self.key]
        # Being unique makes a server prefer this index to a scan of the slot, whatever its statistics.
        indexes = [sa.UniqueConstraint("slot", *key)] if self.numbered and key else []
        return sa.Table(
            name,
            sa.MetaData(),
            sa.Column("slot", sa.SmallInteger),
            sa.Column(NUMBER, backend.counter_type),
            *self.carried(backend),
            sa.Column("run_id", sa.Integer, nullable=False),
            sa.Column("actual", sa.Double),
            sa.Column("predicted", sa.Double),
            sa.Column("margin", sa.Double),
            sa.Column("margin_below", sa.Double),
            sa.Column("kind", backend.label_type(_KINDS)),
            sa.Column("note", sa.String(MAX_NOTE)),
            sa.PrimaryKeyConstraint(*self.primary_key),
            *indexes,
        )

    def labelled(self, rows: sa.FromClause, names: Sequence[str]) -> list[sa.Label[Any]]:
        """The carried columns of `rows`, under these names."""
        pairs = zip(self.fields, names, strict=True)
        return [rows.c[field].label(sa.quoted_name(name, quote=True)) for field, name in pairs]

    def public_columns(self, rows: sa.FromClause, backend: Backend) -> list[sa.ColumnElement[Any]]:
        """The view's columns. An interval without a `margin_below` is symmetric."""
        predicted, margin = rows.c.predicted, rows.c.margin
        below = sa.func.coalesce(rows.c.margin_below, margin)
        return [
            rows.c.run_id,
            *self.labelled(rows, self.names),
            rows.c.actual,
            predicted,
            (rows.c.actual - predicted).label("residual"),
            (predicted - below).label("predicted_low"),
            (predicted + margin).label("predicted_high"),
            sa.func.coalesce(backend.label_text(rows.c.kind, _KINDS), "fitted").label("kind"),
            rows.c.note,
        ]


def public_names(columns: Sequence[Column], reserved: Sequence[str]) -> list[str]:
    """A column that is named like one of a view's own becomes `source_NAME`."""
    taken = {*reserved, *(column.name.lower() for column in columns)}
    names = []
    for column in columns:
        name = column.name
        if name.lower() in reserved:
            while name.lower() in taken:
                name = f"source_{name}"
        names.append(name)
    return names


def _has_length(column: Column) -> bool:
    return column.sql_type in ("VARCHAR", "VARBINARY")


def _fast_length(column: Column, longest: int) -> int:
    """The length up to which a key column is written at full speed.

    For its binary log, MySQL hashes each key padded to the column's length. Under the older Unicode
    collations, a VARCHAR(255) then takes 1.6 times as long to write as a short one.
    """
    pads_slowly = column.collation and not re.search("_0900_|_general_|_bin$", column.collation)
    if not pads_slowly:
        return _USUAL_LENGTH
    return min(_USUAL_LENGTH, max(_SHORTEST_LENGTH, longest + longest // 2))


def _sized(column: Column, longest: int, room: int) -> Column:
    """With the source's own length if there is `room`, and never less than the rows need."""
    if not _has_length(column):
        return column
    # Bytes are spooled as hex, two characters to each.
    needed = longest // 2 if column.kind == "binary" else longest
    return replace(column, length=max(needed, min(column.length or room, room)))
