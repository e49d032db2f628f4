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
from pipeline.model.prediction import Prediction

# A fitted row's kind is NULL, which costs nothing to write.
SCORED, FORECAST = 1, 2
MAX_NOTE = 500
VALUES = ("actual", "predicted", "margin", "margin_below", "kind", "note")
# A prediction counts as negative if it is below zero by more than this share of a typical value.
_ROUNDING = 1e-9


def interval_ends() -> dict[str, pl.Expr]:
    """From the stored margins. A symmetric interval has no `margin_below`."""
    predicted = pl.col("predicted")
    return {
        "predicted_low": predicted - pl.coalesce("margin_below", "margin"),
        "predicted_high": predicted + pl.col("margin"),
    }


def carried_field(position: int) -> str:
    return f"k{position}"


@dataclass(frozen=True)
class Tally:
    """Counts of prediction rows. `longest` is the most characters in each carried column."""

    rows: int
    predicted: int
    negative: int
    notes: Counter[str]
    longest: tuple[int, ...]

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            rows=self.rows + other.rows,
            predicted=self.predicted + other.predicted,
            negative=self.negative + other.negative,
            notes=self.notes + other.notes,
            longest=tuple(map(max, self.longest, other.longest)),
        )


@dataclass(frozen=True)
class Predictions:
    """A run's prediction rows: in the key's order, and then the forecasts."""

    parts: list[Part]
    tally: Tally


def counted(causes: Causes) -> Counter[str]:
    return Counter({cause: int(rows.sum()) for cause, rows in causes.items()})


def prediction_rows(
    batch: Batch,
    carried: Sequence[str],
    *,
    actual: Floats,
    prediction: Prediction,
    notes: Causes,
    kind: Floats,
    symmetric: bool = False,
    typical: float = 0.0,
) -> tuple[pl.DataFrame, Tally]:
    """The `carried` columns of the batch, then `VALUES`. Arrays have one entry a row.

    A `symmetric` interval is stored as one margin. `typical` is a usual value of the target.
    """
    own = [batch.exact(name).alias(carried_field(i)) for i, name in enumerate(carried)]
    numbers = {
        "actual": actual,
        "predicted": prediction.value,
        "margin": prediction.above,
        "margin_below": np.full(batch.height, np.nan) if symmetric else prediction.below,
        "kind": kind,
    }
    frame = pl.DataFrame([*own, *(pl.Series(name, v, nan_to_null=True) for name, v in numbers.items())])
    tally = Tally(
        rows=batch.height,
        predicted=batch.height - frame["predicted"].null_count(),
        negative=int((prediction.value < -_ROUNDING * abs(typical)).sum()),
        notes=counted(notes),
        longest=tuple(map(_longest, own)),
    )
    return frame.with_columns(pl.col("kind").cast(pl.Int8), note=note_column(notes)), tally


def _longest(column: pl.Series) -> int:
    if column.dtype != pl.String:
        return 0
    return int(column.str.len_chars().fill_null(0).to_numpy().max(initial=0))


def kinds(fitted: Mask) -> Floats:
    return np.where(fitted, np.nan, SCORED)


def note_column(notes: Causes) -> pl.Expr:
    if not notes:
        return pl.lit(None, pl.String)
    each = [pl.when(pl.Series(rows)).then(pl.lit(note)) for note, rows in notes.items()]
    return pl.concat_str(each, separator="; ", ignore_nulls=True).replace("", None).str.head(MAX_NOTE)
