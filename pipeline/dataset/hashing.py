"""64-bit hashes of rows, which depend on neither row order nor partitioning."""

from collections.abc import Iterable

import numpy as np
import polars as pl
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def mix(values: Hashes) -> Hashes:
    """SplitMix64's output function."""
    values = values + _GOLDEN
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values ^= values >> np.uint64(shift)
        values *= np.uint64(factor)
    return values ^ (values >> np.uint64(31))


def quick(columns: Iterable[pl.Series]) -> Hashes:
    """Comparable only under one version of polars."""
    hashes = np.zeros(1, np.uint64)
    for column in columns:
        hashes = (hashes ^ (hashes >> np.uint64(32))) * _GOLDEN ^ column.hash().to_numpy()
    return mix(hashes)


def stable(columns: Iterable[pl.Series]) -> Hashes:
    """The same in every release and from every database, so that a held-out row stays held out."""
    hashes = np.zeros(1, np.uint64)
    for column in columns:
        hashes = mix(hashes ^ _bits(column))
    return hashes


def _bits(column: pl.Series) -> Hashes:
    if column.dtype != pl.String:
        return column.fill_null(0).to_numpy().view(np.uint64)
    text = column.fill_null("") + "."
    lengths = text.str.len_bytes().to_numpy().astype(np.intp)
    starts = np.cumsum(lengths) - lengths
    letters = np.frombuffer(text.str.join("").item().encode(), np.uint8)
    places = np.arange(len(letters)) - np.repeat(starts, lengths)
    return np.add.reduceat(mix(np.arange(lengths.max(), dtype=np.uint64))[places] * letters, starts)


def comparable(column: pl.Series, case_sensitive: bool) -> pl.Series:
    """Values that are one level made equal: the array form of `fold`."""
    if column.dtype != pl.String:
        return column
    column = column.fill_null("")
    return column if case_sensitive else column.str.strip_chars().str.normalize("NFC").str.to_lowercase()
