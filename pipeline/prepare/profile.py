"""What the rows say about a column: enough to choose features and a key, and to read its dates."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from pipeline.dataset import dates
from pipeline.dataset.columns import Column
from pipeline.dataset.hashing import comparable
from pipeline.dataset.rows import Batch, Dataset
from pipeline.errors import InputError

MAX_DEFAULT_LEVELS = 50


@dataclass(frozen=True)
class Profile:
    """`levels` is None for numbers, and for text with more than `MAX_DEFAULT_LEVELS`."""

    missing: int
    low: float
    high: float
    levels: frozenset[str] | None

    def __add__(self, other: "Profile") -> "Profile":
        levels = None if self.levels is None or other.levels is None else self.levels | other.levels
        return Profile(
            missing=self.missing + other.missing,
            low=min(self.low, other.low),
            high=max(self.high, other.high),
            levels=levels if levels and len(levels) <= MAX_DEFAULT_LEVELS else None,
        )


def profile(rows: Dataset, columns: Iterable[Column]) -> dict[str, Profile]:
    chosen = list(columns)
    return rows.map_reduce(
        lambda batch: {column.name: _profile(batch, column) for column in chosen},
        lambda a, b: {name: a[name] + b[name] for name in a},
    )


def _profile(batch: Batch, column: Column) -> Profile:
    if column.is_numeric:
        values = batch.number(column.name)
        low, high = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
        return Profile(missing=int(np.isnan(values).sum()), low=float(low), high=float(high), levels=None)
    text, levels = batch.raw(column.name), None
    for part in (text.head(1000), text):
        levels = comparable(part.unique(), column.case_sensitive).unique()
        if len(levels) > MAX_DEFAULT_LEVELS:
            return Profile(missing=text.null_count(), low=0, high=0, levels=None)
    return Profile(
        missing=text.null_count(), low=0, high=0, levels=frozenset(() if levels is None else levels)
    )


def date_formats(rows: Dataset, column: Column) -> list[str]:
    """The formats that the column's first values suggest; none if it holds no dates."""
    if column.date_format or column.kind not in ("text", "date", "integer"):
        return [column.date_format] if column.date_format else []
    for part in rows.parts:
        text = Batch(rows.columns, part).raw(column.name).drop_nulls().head(10_000).cast(pl.String)
        if len(text := text.filter(text != "")):
            return dates.candidates(text)
    return []


def holds_dates(rows: Dataset, column: Column) -> bool:
    return column.kind == "date" or (column.kind == "text" and bool(date_formats(rows, column)))


def settle_dates(
    rows: Dataset, names: Iterable[str], given: str | None, known: Mapping[str, str | None] = {}
) -> Dataset:
    """Give each of these columns its one date format, if it holds dates.

    A format that is `known` from the fit is kept where it reads every value.
    """
    if given:
        dates.check_format(given)
    settled = []
    for column in (rows.columns[name] for name in names):
        if column.date_format or column.kind == "number":
            continue
        patterns, earlier = date_formats(rows, column), known.get(column.name)
        if not patterns and _holds_compact_months(rows, column):
            patterns = [dates.COMPACT_MONTH]
        if given and (patterns or column.kind != "integer") and patterns != [dates.ISO]:
            patterns = [given]
        if earlier and not any(trial.failed for trial in rows.map(partial(_try, column.name, [earlier]))):
            settled.append(replace(column, date_format=earlier))
        elif patterns:
            trials = rows.map(partial(_try, column.name, patterns))
            settled.append(replace(column, date_format=dates.choose_format(column.name, patterns, trials)))
        elif column.kind != "integer" or earlier:
            example = next(iter(rows.first().raw(column.name).drop_nulls()), "")
            raise InputError(
                f'{column.name} holds no dates in a known format ("{str(example)[:40]}"). Pass --date-format.'
            )
    return rows.describing(settled)


def _holds_compact_months(rows: Dataset, column: Column) -> bool:
    def all_match(batch: Batch) -> bool:
        text = batch.raw(column.name).unique().cast(pl.String)
        return text.str.contains(r"^(19|20)\d\d(0[1-9]|1[0-2])$").all()

    return rows.map_reduce(all_match, min)


def _try(name: str, patterns: list[str], batch: Batch) -> dates.Trial:
    return dates.try_formats(batch.raw(name).cast(pl.String), patterns)
