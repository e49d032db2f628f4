"""Numbers and names as a reader takes them in at a glance. The views have them in full."""

import math
from collections.abc import Sequence


def figure(value: float | None, digits: int = 3) -> str:
    if value is None or not math.isfinite(value):
        return "–"
    if 10 ** (digits - 1) <= abs(value) < 1e13:
        return _signed(f"{value:,.0f}")
    return _signed(f"{value + 0.0:,.{digits}g}")


def aligned(rows: Sequence[Sequence[float | None]]) -> list[list[str]]:
    """Figures in one unit, with the same decimals: as many as give the largest of each column four digits."""
    largest = [max(abs(value or 0) for value in column) for column in zip(*rows, strict=True)]
    size = min(filter(None, largest), default=1.0)
    if size < 1e-4 or max(largest, default=0) >= 1e13:
        return [[figure(value, 4) for value in row] for row in rows]
    decimals = max(3 - math.floor(math.log10(size)), 0)
    return [["–" if value is None else _signed(f"{value:z,.{decimals}f}") for value in row] for row in rows]


def percent(share: float | None) -> str:
    if share is None:
        return "–"
    # Rounding must not pass a good figure off as a perfect one.
    if 0.999 < share < 1:
        return "99.9%"
    return _signed(f"{share:z,.1%}" if abs(share) < 0.1 or 0.99 < share < 1 else f"{share:,.0%}")


def p_value(p: float | None) -> str:
    return "< 0.001" if p is not None and p < 0.001 else figure(p, 2)


def short(value: object, length: int = 60) -> str:
    """Users' text can be of any length, and can hold characters that neither HTML nor SVG allows."""
    text = value.hex() if isinstance(value, bytes) else "–" if value is None else str(value)
    text = " ".join("".join(c if c.isprintable() else " " for c in text[: 4 * length]).split())
    return text if len(text) <= length else text[: length - 1] + "…"


def _signed(text: str) -> str:
    return "−" + text[1:] if text.startswith("-") else text
