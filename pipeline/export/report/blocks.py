"""What a page is made of."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from markupsafe import Markup

from pipeline.export.report.canvas import HEIGHT, WHOLE, Drawing, svg


@dataclass(frozen=True)
class Chart:
    """A chart across the page has a `wide` form too, since on a phone that one's text would be too small."""

    title: str
    caption: str
    picture: Markup
    wide: Markup | None = None
    kind = "chart"

    @classmethod
    def of(
        cls, title: str, caption: str, drawing: Drawing, height: int = HEIGHT, wide_height: int = 0
    ) -> Self:
        wide = svg(f"{title} wide", drawing, WHOLE, wide_height) if wide_height else None
        return cls(title=title, caption=caption, picture=svg(title, drawing, height=height), wide=wide)


@dataclass(frozen=True, kw_only=True)
class Table:
    """`alignment` has a < or a > for each column. A `folded` table opens on a click."""

    title: str
    caption: str
    head: Sequence[str]
    rows: Sequence[Sequence[str]]
    alignment: str
    folded: bool = False
    kind = "table"


@dataclass(frozen=True)
class Remarks:
    title: str
    caption: str
    sentences: Sequence[str]
    kind = "remarks"


Block = Chart | Table | Remarks


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]
