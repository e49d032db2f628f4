"""A model as JSON, which docs/model-format.md describes. Reading one runs none of it."""

from dataclasses import asdict, fields
from typing import Any

import numpy as np
import orjson

from pipeline.data.columns import Column, Columns
from pipeline.errors import InputError, PipelineError
from pipeline.model.design import Design
from pipeline.model.fit import Cells, Fit
from pipeline.model.formula import bind
from pipeline.model.inputs import Reader
from pipeline.model.levels import RULES, Levels
from pipeline.model.model import Model
from pipeline.model.sample import Lens, Segments

FORMAT = 1

_TYPES = {"solved": np.bool_, "kept": np.bool_, "keys": np.int64}
# How many of an array's axes run over the design's columns.
_AXES = {"coefficients": 1, "kept": 1, "offset": 1, "factor": 2}


def to_json(model: Model) -> str:
    reader, design, segments = model.lens.reader, model.lens.design, model.lens.segments
    document = {
        "format": FORMAT,
        "formula": design.formula.text,
        "columns": [asdict(column) for column in model.columns],
        "weights": reader.weights,
        "fills": reader.fills,
        "levels": {factor.text: _levels(levels) for factor, levels in design.levels.items()},
        "centres": {variable.text: centre for variable, centre in design.centres.items()},
        "target_centre": design.target_centre,
        "absorbed": design.absorbed and design.absorbed.text,
        "terms": design.names,
        "by": segments.by,
        "segments": _levels(segments.levels),
        "pooled": _arrays(model.pooled),
        "segmented": _arrays(model.segmented),
    }
    return orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY).decode()


def from_json(text: str) -> Model:
    try:
        document = orjson.loads(text)
        if document["format"] <= FORMAT:
            return _model(document)
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, InputError) as error:
        problem = f"{type(error).__name__}: {str(error)[:200]}"
        raise PipelineError(f"the stored model is damaged ({problem}). Fit it again, with --force.") from None
    raise InputError("the model was stored by a newer version of pipeline. Upgrade this one.")


def _model(document: dict[str, Any]) -> Model:
    columns = Columns("the model", (Column(**column) for column in document["columns"]))
    formula = bind(document["formula"], columns)
    variables = {variable.text: variable for variable in formula.variables}
    design = Design(
        formula,
        {v: _read_levels(document["levels"][text], 1) for text, v in variables.items() if v.categorical},
        {v: float(document["centres"][text]) for text, v in variables.items() if not v.categorical},
        float(document["target_centre"]),
        None if document["absorbed"] is None else variables[document["absorbed"]],
    )
    # The width comes first, since a few levels can multiply into more names than memory holds.
    _require(design.width == len(document["terms"]) and design.names == document["terms"], "terms")
    _require(all(design.levels.values()) and design.absorbed in (None, *design.levels), "levels")
    weights = None if document["weights"] is None else columns[document["weights"]].name
    reader = Reader(formula, weights, {k: float(v) for k, v in document["fills"].items()})
    by = columns.names(document["by"])
    segments = Segments(by, _read_levels(document["segments"], len(by)))
    _require(bool(by) == bool(segments), "segments")
    return Model(
        columns,
        Lens(reader, design, segments),
        _read_fit(document["pooled"], design, 1),
        _read_fit(document["segmented"], design, len(segments)) if by else None,
    )


def _require(holds: object, what: str) -> None:
    if not holds:
        raise ValueError(f"its {what} do not agree with the rest")


def _levels(levels: Levels) -> dict[str, Any]:
    return {"rules": levels.rules, "spellings": levels.spellings}


def _read_levels(document: dict[str, Any], columns: int) -> Levels:
    spellings = tuple(tuple(map(tuple, level)) for level in document["spellings"])
    levels = Levels(tuple(document["rules"]), spellings)
    _require(len(levels.rules) == columns and set(levels.rules) <= set(RULES), "rules")
    _require({len(value) for value in set().union(*spellings)} <= {columns}, "spellings")
    _require(len(levels.keys) == len(levels), "levels")
    return levels


def _arrays(holder: Fit | Cells | None) -> dict[str, Any] | None:
    if holder is None:
        return None
    values = {field.name: getattr(holder, field.name) for field in fields(holder)}
    return {k: _arrays(v) if k == "cells" else np.ascontiguousarray(v) for k, v in values.items()}


def _read_arrays(document: dict[str, Any], count: int, width: int) -> dict[str, Any]:
    """Each of its proper shape, or a ValueError. JSON's null becomes NaN again."""
    return {
        name: np.array(values, _TYPES.get(name, np.float64)).reshape(count, *[width] * _AXES.get(name, 0))
        for name, values in document.items()
        if name != "cells"
    }


def _read_fit(document: dict[str, Any], design: Design, groups: int) -> Fit:
    cells = None
    if design.absorbed:
        cells = Cells(**_read_arrays(document["cells"], len(document["cells"]["keys"]), design.width))
        inside = cells.keys[0] >= 0 and cells.group[-1] < groups
        _require(inside and (np.diff(cells.keys) > 0).all(), "cells")
    return Fit(**_read_arrays(document, groups, design.width), cells=cells)
