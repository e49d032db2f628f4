"""The shape of a table of predictions, and the SELECT that shows it under the public names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import orjson

from pipeline.dataset.columns import Column
from pipeline.db.database import quote
from pipeline.score.predictions import FORECAST, MAX_NOTE, SCORED, carried_field

NUMBER = "n"
PUBLIC = ("run_id", "actual", "predicted", "residual", "predicted_low", "predicted_high", "kind", "note")

# InnoDB's limits on an index, in characters of four bytes; and a count of VARCHARs that always fits a row.
_INDEX_CHARACTERS, _INDEX_PARTS, _VARCHARS = 730, 16, 40
_USUAL_LENGTH = 255
_SQLITE_TYPES = {"int": "INTEGER", "uint": "INTEGER", "float": "REAL", "text": "TEXT"}


@dataclass(frozen=True)
class Layout:
    """The first `key` of `columns` have a unique index. A `numbered` table's primary key is a row number."""

    columns: tuple[Column, ...]
    key: int
    numbered: bool
    is_log: bool

    @classmethod
    def of(
        cls, columns: Sequence[Column], key: int, longest: Sequence[int], is_log: bool, numbered: bool
    ) -> Self:
        """`longest` is the most characters in each column."""
        share = min(_USUAL_LENGTH, _INDEX_CHARACTERS // (sum(map(_has_length, columns[:key])) or 1))
        room = [min(share, _cheap_length(*pair)) for pair in zip(columns[:key], longest, strict=False)]
        sized = list(map(_sized, columns, longest, room + [_USUAL_LENGTH] * len(columns)))
        if key > _INDEX_PARTS or sum(column.length or 0 for column in sized[:key]) > _INDEX_CHARACTERS:
            key = 0
        return cls(tuple(sized), key, numbered or not key, is_log)

    @classmethod
    def from_json(cls, text: str) -> Self:
        document = orjson.loads(text)
        return cls(
            columns=tuple(map(Column.from_document, document["columns"])),
            key=document["key"],
            numbered=document["numbered"],
            is_log=document["is_log"],
        )

    def to_json(self) -> str:
        document = {
            "columns": [column.to_document() for column in self.columns],
            "key": self.key,
            "numbered": self.numbered,
            "is_log": self.is_log,
        }
        return orjson.dumps(document).decode()

    @property
    def names(self) -> list[str]:
        """Of the carried columns. One that a result column has, becomes `source_NAME`."""
        taken, names = {*PUBLIC, *(column.name.lower() for column in self.columns)}, []
        for name in (column.name for column in self.columns):
            if name.lower() in PUBLIC:
                while name.lower() in taken:
                    name = f"source_{name}"
            names.append(name)
        return names

    def widened(self, longest: Sequence[int]) -> Self:
        """With room for values of these lengths."""
        return replace(
            self, columns=tuple(map(_sized, self.columns, longest, (c.length or 0 for c in self.columns)))
        )

    def without_collations(self) -> Self:
        return replace(self, columns=tuple(replace(column, collation=None) for column in self.columns))

    def definition(self, position: int, sqlite: bool) -> str:
        column, in_key = self.columns[position], position < self.key
        kind = _sqlite_type(column) if sqlite else _mysql_type(column, in_key, position < _VARCHARS)
        return f"{carried_field(position)} {kind}{' NOT NULL' * (in_key and not self.numbered)}"

    def create(self, table: str, sqlite: bool) -> str:
        key = ", ".join(map(carried_field, range(self.key)))
        lines = [f"{NUMBER} {'INTEGER' if sqlite else 'BIGINT'} NOT NULL"] * self.numbered
        lines += [self.definition(i, sqlite) for i in range(len(self.columns))]
        lines += [
            f"{name} DOUBLE" for name in ("actual", "predicted", "margin", *["margin_below"] * self.is_log)
        ]
        # An ENUM takes `SCORED` and `FORECAST` by number, and compares with text in any session's collation.
        lines.append("kind INTEGER" if sqlite else "kind ENUM('scored', 'forecast')")
        lines += [f"note VARCHAR({MAX_NOTE})", f"PRIMARY KEY ({NUMBER if self.numbered else key})"]
        lines += [f"UNIQUE ({key})"] * bool(self.numbered and self.key)
        by_rowid = self.numbered or (self.key == 1 and _sqlite_type(self.columns[0]) == "INTEGER")
        options = (
            "WITHOUT ROWID" * (not by_rowid) if sqlite else "ENGINE=InnoDB ROW_FORMAT=DYNAMIC CHARSET=utf8mb4"
        )
        return f"CREATE TABLE IF NOT EXISTS {table} ({', '.join(lines)}) {options}"

    def listing(self, run_id: int, sqlite: bool) -> str:
        kind = (
            f"CASE kind WHEN {SCORED} THEN 'scored' WHEN {FORECAST} THEN 'forecast' END" if sqlite else "kind"
        )
        carried = (f"{carried_field(i)} AS {quote(name)}, " for i, name in enumerate(self.names))
        return (
            f"{run_id} AS run_id, {''.join(carried)}actual, predicted, actual - predicted AS residual, "
            f"predicted - {'margin_below' if self.is_log else 'margin'} AS predicted_low, "
            f"predicted + margin AS predicted_high, COALESCE({kind}, 'fitted') AS kind, note"
        )


def _has_length(column: Column) -> bool:
    return column.sql_type in ("VARCHAR", "VARBINARY")


def _cheap_length(column: Column, longest: int) -> int:
    """For its binary log, MySQL hashes each key padded to the column's length. Under the older Unicode
    collations, a VARCHAR(255) then takes 1.6 times as long to write as a short one."""
    pads_slowly = column.collation and not re.search("_0900_|_general_|_bin$", column.collation)
    return max(16, longest + longest // 2) if pads_slowly else _USUAL_LENGTH


def _sized(column: Column, longest: int, room: int) -> Column:
    """The source's own length if there is `room`, and never less than the rows need."""
    needed = longest // 2 if column.kind == "binary" else longest
    return (
        replace(column, length=max(min(column.length or room, room), needed))
        if _has_length(column)
        else column
    )


def _sqlite_type(column: Column) -> str:
    return "BLOB" if column.kind == "binary" else _SQLITE_TYPES[column.storage]


def _mysql_type(column: Column, in_key: bool, has_room: bool) -> str:
    """A key column keeps the source's type and collation, or a join on it could not use the index."""
    if not _has_length(column):
        return column.sql_type
    short = in_key or (has_room and (column.length or 0) <= _USUAL_LENGTH)
    if column.kind == "binary":
        return f"VARBINARY({column.length})" if short else "LONGBLOB"
    collation = column.collation if re.fullmatch(r"\w+", column.collation or "") else "utf8mb4_bin"
    return f"{f'VARCHAR({column.length})' if short else 'LONGTEXT'} COLLATE {collation}"
