"""Prediction rows as they are stored: few columns, from which a view derives the rest."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from pipeline.dataset.rows import Batch
from pipeline.dataset.spool import Part
from pipeline.linalg.arrays import Floats, Mask
from pipeline.model.inputs import Causes
from pipeline.model.model import Model, Scores

# A fitted row's kind is NULL, which costs nothing to write.
SCORED, FORECAST = 1, 2
MAX_NOTE = 500
VALUES = ("actual", "predicted", "margin", "margin_below", "kind", "note")


def carried_field(position: int) -> str:
    return f"k{position}"


@dataclass(frozen=True)
class Tally:
    """`longest` is the most characters in each carried column."""

    rows: int
    predicted: int
    negative: int
    notes: Counter[str]
    longest: tuple[int, ...]

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.rows + other.rows,
            self.predicted + other.predicted,
            self.negative + other.negative,
            self.notes + other.notes,
            tuple(map(max, self.longest, other.longest)),
        )


@dataclass(frozen=True)
class Predictions:
    """A run's prediction rows: in the key's order, and then the forecasts."""

    parts: list[Part]
    tally: Tally


def counted(causes: Causes) -> Counter[str]:
    return Counter({cause: int(rows.sum()) for cause, rows in causes.items()})


def prediction_rows(
    model: Model, batch: Batch, carried: Sequence[str], actual: Floats, scores: Scores, kind: Floats
) -> tuple[pl.DataFrame, Tally]:
    prediction = scores.prediction
    own = [batch.raw(name).alias(carried_field(i)) for i, name in enumerate(carried)]
    below = prediction.below if model.is_log else np.full(batch.height, np.nan)
    numbers = zip(VALUES, (actual, prediction.value, prediction.above, below, kind), strict=False)
    frame = pl.DataFrame([*own, *(pl.Series(name, values, nan_to_null=True) for name, values in numbers)])
    tally = Tally(
        batch.height,
        batch.height - frame["predicted"].null_count(),
        int((prediction.value < -1e-9 * abs(model.pooled.mean[0])).sum()),
        counted(scores.notes),
        tuple(column.str.len_chars().max() or 0 if column.dtype == pl.String else 0 for column in own),  # type: ignore[misc]
    )
    return frame.with_columns(pl.col("kind").cast(pl.Int8), note=_notes(scores.notes)), tally


def kinds(fitted: Mask) -> Floats:
    return np.where(fitted, np.nan, SCORED)


def _notes(notes: Causes) -> pl.Expr:
    if not notes:
        return pl.lit(None, pl.String)
    each = [pl.when(pl.Series(rows)).then(pl.lit(note)) for note, rows in notes.items()]
    return pl.concat_str(each, separator="; ", ignore_nulls=True).replace("", None).str.head(MAX_NOTE)
