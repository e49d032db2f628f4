"""MySQL's TIMESTAMP, which is an instant that the server shows in its own time zone.

A model wants the local time: its hour, its weekday. A key wants the instant, since the hour in which summer
time ends comes twice. So the spool holds both, as in `2024-10-27 02:30:00|1729989000`.
"""

import polars as pl

from pipeline.dataset.columns import INSTANT_MARK

_WHOLE_SECONDS = len("2024-10-27 02:30:00")


def local(held: pl.Series) -> pl.Series:
    """The time as the server shows it. Other dates stay as they are."""
    return _halves(held)[0] if _has_instants(held) else held


def utc(held: pl.Series) -> pl.Series:
    """The same instant in UTC, with as many decimals. Text without an instant is in UTC already."""
    if not _has_instants(held):
        return held
    shown, since_1970 = _halves(held)
    seconds = since_1970.str.replace(r"\..*", "").cast(pl.Int64)
    moment = (seconds * 1000).cast(pl.Datetime("ms")).dt.to_string("%Y-%m-%d %H:%M:%S")
    # 0000-00-00 is no instant, and reads the same in every zone.
    return (moment + shown.str.slice(_WHOLE_SECONDS)).zip_with(seconds > 0, shown).alias(held.name)


def _has_instants(held: pl.Series) -> bool:
    """All of a column's values are held alike, so the first tells."""
    first = held.drop_nulls().head(1).cast(pl.String)
    return first.str.contains(rf"^[-\d :.]+[{INSTANT_MARK}][\d.]+$").any()


def _halves(held: pl.Series) -> tuple[pl.Series, pl.Series]:
    shown, since_1970 = held.str.split_exact(INSTANT_MARK, 1).struct.unnest()
    return shown.alias(held.name), since_1970
