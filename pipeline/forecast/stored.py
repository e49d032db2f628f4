"""Either kind of model as JSON. docs/forecasting.md describes the forecaster's keys."""

from collections.abc import Callable
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from pipeline.dataset.columns import Column, Columns
from pipeline.forecast.blocks import SeriesGrid
from pipeline.forecast.inputs import Form, InputColumn, KnownInputs
from pipeline.forecast.model import AnyModel, Forecaster
from pipeline.linalg.arrays import Floats
from pipeline.model import stored
from pipeline.model.encoder import Segments
from pipeline.model.levels import Levels
from pipeline.model.prediction import Prediction, SegmentCentres
from pipeline.model.stored import read_array

KIND = "forecaster"


def to_json(model: AnyModel) -> str:
    if isinstance(model, Forecaster):
        return stored.dumps(KIND, _to_document(model))
    return stored.dumps(stored.KIND, stored.to_document(model))


def from_json(text: str) -> AnyModel:
    readers: dict[str, Callable[[dict[str, Any]], AnyModel]] = {
        stored.KIND: stored.from_document,
        KIND: _from_document,
    }
    return stored.loads(text, readers)


def _to_document(model: Forecaster) -> dict[str, Any]:
    inputs = model.inputs
    arrays: dict[str, NDArray[Any]] = {
        "means": model.centres.values,
        "predicted": model.forecasts.value,
        # Seven digits are plenty for a margin, and a third of the whole text is saved.
        "margin_above": model.forecasts.above.astype(np.float32),
        "margin_below": model.forecasts.below.astype(np.float32),
        "planned": model.planned,
        "coefficients": model.coefficients,
        "std_errors": model.standard_errors,
        "lift": model.lift,
    }
    return {
        "columns": [column.to_document() for column in model.columns],
        "target": model.target,
        "time": model.time,
        "by": model.segments.by,
        "segments": model.segments.levels.to_document(),
        "dates": model.grid.days.astype("datetime64[D]").astype(str).tolist(),
        "floor": model.floor,
        "inputs": inputs.names,
        "levels": {name: levels.to_document() for name, levels in inputs.levels.items()},
        "ranges": inputs.ranges,
        "terms": [
            {"input": column.input, "form": column.form, "typical": column.typical, "level": column.level}
            for column in inputs.columns
        ],
        "ended": model.ended.tolist(),
        **{key: np.ascontiguousarray(array) for key, array in arrays.items()},
    }


def _from_document(document: dict[str, Any]) -> Forecaster:
    columns = Columns("the model", map(Column.from_document, document["columns"]))
    by = columns.names(document["by"])
    segments = Segments(by, Levels.from_document(document["segments"], len(by)))
    days = np.array(document["dates"], "datetime64[D]").astype(np.int64)
    grid = SeriesGrid(segments=segments, time=columns[document["time"]].name, days=days)
    inputs = _read_inputs(document, columns)
    if not len(days) or (np.diff(days) <= 0).any():
        raise ValueError("its dates are not in order")

    def by_series(key: str, *shape: int) -> Floats:
        return read_array(document[key], grid.series, *shape)

    width = len(inputs.columns)
    return Forecaster(
        columns=columns,
        target=columns[document["target"]].name,
        grid=grid,
        inputs=inputs,
        centres=SegmentCentres(
            labels=segments.levels.labels, values=read_array(document["means"], len(segments) + 1)
        ),
        floor=None if document["floor"] is None else float(document["floor"]),
        forecasts=Prediction(
            value=by_series("predicted", len(days)),
            above=by_series("margin_above", len(days)),
            below=by_series("margin_below", len(days)),
        ),
        planned=by_series("planned", len(days), width),
        coefficients=by_series("coefficients", width),
        standard_errors=by_series("std_errors", width),
        lift=by_series("lift"),
        ended=read_array(document["ended"], grid.series, dtype=np.bool_),
    )


def _read_inputs(document: dict[str, Any], columns: Columns) -> KnownInputs:
    inputs = KnownInputs(
        names=columns.names(document["inputs"]),
        columns=tuple(
            InputColumn(
                input=term["input"],
                form=term["form"],
                typical=float(term["typical"]),
                level=int(term["level"]),
            )
            for term in document["terms"]
        ),
        levels={name: Levels.from_document(levels, 1) for name, levels in document["levels"].items()},
        ranges={name: (float(low), float(high)) for name, (low, high) in document["ranges"].items()},
    )
    for column in inputs.columns:
        is_known = column.input in inputs.names and column.form in get_args(Form)
        if not is_known or (column.form == "level") != (column.input in inputs.levels):
            raise ValueError("its terms do not agree with its inputs")
    return inputs
