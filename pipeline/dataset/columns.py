"""What is known of a source's columns, whichever database they come from."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from pipeline.errors import InputError, did_you_mean

Kind = Literal["integer", "number", "text", "date", "binary", "other"]

# How a value is held in the spool. Dates, long decimals and bytes (as hex) are text, and so stay exact.
Storage = Literal["int", "uint", "float", "text"]

# Between an instant's local time and its seconds since 1970. See `dataset.instants`.
INSTANT_MARK = "|"

# A whole number whose name ends in one of these labels a thing, and its order means nothing.
_LABEL_WORDS = {
    *("id", "no", "code", "sku", "zip", "zipcode", "postcode", "store", "shop", "branch", "outlet", "dept"),
    *("department", "region", "category", "type", "class", "group", "brand", "product", "item", "status"),
}


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    storage: Storage
    # The MySQL type that holds the column again; for text and bytes, without its length.
    sql_type: str
    length: int | None = None
    collation: str | None = None
    # Set for a date, and for text once it is found to hold dates.
    date_format: str | None = None

    def to_document(self) -> dict[str, Any]:
        """As stored models and layouts hold it. The keys are a stored format."""
        return {
            "name": self.name,
            "kind": self.kind,
            "storage": self.storage,
            "sql_type": self.sql_type,
            "length": self.length,
            "collation": self.collation,
            "date_format": self.date_format,
        }

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> Self:
        return cls(
            name=document["name"],
            kind=document["kind"],
            storage=document["storage"],
            sql_type=document["sql_type"],
            length=document["length"],
            collation=document["collation"],
            date_format=document["date_format"],
        )

    @property
    def is_numeric(self) -> bool:
        return self.kind in ("integer", "number")

    @property
    def is_instant(self) -> bool:
        return self.sql_type.startswith("TIMESTAMP")

    def in_local_time(self) -> Self:
        """An instant as the time on the server's clock, which a calendar counts in. Others are unchanged."""
        return replace(self, sql_type=self.sql_type.replace("TIMESTAMP", "DATETIME"))

    @property
    def case_sensitive(self) -> bool:
        return self.kind == "binary" or bool(self.collation and re.search(r"_bin$|_cs(_|$)", self.collation))

    @property
    def rounding(self) -> float:
        """The relative error that storing a value may have caused, with a margin."""
        return 0.0 if self.kind == "integer" else 6e-8 if self.sql_type == "FLOAT" else 1e-15

    @property
    def words(self) -> list[str]:
        """`Weekly_Sales`, `weekly sales` and `weeklySales` all have the words weekly and sales."""
        return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", self.name).lower())

    @property
    def named_like_id(self) -> bool:
        words = self.words
        return bool(words) and (words[-1] in ("id", "uuid") or (words[-1] == "no" and len(words) > 1))

    @property
    def is_label(self) -> bool:
        """Whether it is a whole number that names a thing, as `store` does."""
        return self.kind == "integer" and bool(_LABEL_WORDS & set(self.words[-1:]))


class Columns:
    """The columns of one source, found by name without regard to case."""

    def __init__(self, owner: str, columns: Iterable[Column]) -> None:
        self.owner = owner
        self._exact = {column.name: column for column in columns}
        self._loose = {fold(column.name): column for column in reversed(self._exact.values())}

    def __iter__(self) -> Iterator[Column]:
        return iter(self._exact.values())

    def __len__(self) -> int:
        return len(self._exact)

    def get(self, name: str) -> Column | None:
        return self._exact.get(name) or self._loose.get(fold(name))

    def __getitem__(self, name: str) -> Column:
        if column := self.get(name):
            return column
        hint = did_you_mean(name, self._exact) or f" It has {listed(self._exact)}."
        raise InputError(f'{self.owner} has no column "{name}".{hint}')

    def names(self, wanted: Iterable[str | None]) -> tuple[str, ...]:
        """The stored spellings, each once."""
        return tuple(dict.fromkeys(self[name].name for name in wanted if name))


def fold(text: str) -> str:
    """One spelling for all that differ only in case, outer spaces or Unicode form."""
    text = text.strip()
    return (
        text.lower()
        if text.isascii()
        else unicodedata.normalize("NFC", unicodedata.normalize("NFD", text).lower())
    )


def listed(names: Iterable[str], most: int = 12) -> str:
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
