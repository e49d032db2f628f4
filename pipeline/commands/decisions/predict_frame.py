"""`predict(frame)`: a model's predictions for the rows of a frame, in their order."""

from functools import partial

import polars as pl

from pipeline.commands.decisions.selection import read_rows
from pipeline.commands.decisions.subject import Subject
from pipeline.dataset.rows import Batch
from pipeline.errors import InputError
from pipeline.explanation.predictor import Predictor
from pipeline.extract.frame import FrameSource
from pipeline.score.predictions import note_column

_SCHEMA = {
    "predicted": pl.Float64,
    "predicted_low": pl.Float64,
    "predicted_high": pl.Float64,
    "note": pl.String,
}


def predict_frame(subject: Subject, frame: FrameSource) -> pl.DataFrame:
    # A model without inputs reads no column, and the rows must still be counted.
    readable = [column.name for column in frame.columns if column.kind != "other"]
    if not readable:
        raise InputError("the frame has no column of numbers, text or dates.")
    rows = read_rows(subject, frame, readable[:1])
    return pl.concat([pl.DataFrame(schema=_SCHEMA), *rows.map(partial(_predicted, subject.predictor))])


def _predicted(predictor: Predictor, batch: Batch) -> pl.DataFrame:
    linearised = predictor.linearise(batch)
    value, above, below = (
        linearised.prediction.value,
        linearised.prediction.above,
        linearised.prediction.below,
    )
    values = {"predicted": value, "predicted_low": value - below, "predicted_high": value + above}
    return pl.DataFrame(values, nan_to_null=True).with_columns(note=note_column(linearised.notes))
