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
from pipeline.model.levels import Levels
from pipeline.model.model import Model
from pipeline.model.sample import Lens, Segments

FORMAT = 1

_TYPES = {"solved": np.bool_, "kept": np.bool_, "keys": np.int64}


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
        if document["format"] > FORMAT:
            raise InputError("the model was stored by a newer version of pipeline. Upgrade this one.")
        return _model(document)
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise PipelineError(f"the stored model is damaged ({error!r}). Fit it again, with --force.") from None


def _model(document: dict[str, Any]) -> Model:
    columns = Columns("the model", (Column(**column) for column in document["columns"]))
    formula = bind(document["formula"], columns)
    variables = {variable.text: variable for variable in formula.variables}
    design = Design(
        formula,
        {v: _read_levels(document["levels"][text]) for text, v in variables.items() if v.categorical},
        {v: float(document["centres"][text]) for text, v in variables.items() if not v.categorical},
        float(document["target_centre"]),
        document["absorbed"] and variables[document["absorbed"]],
    )
    if design.names != document["terms"]:
        raise ValueError("its terms are not those of its formula")
    reader = Reader(formula, document["weights"], {k: float(v) for k, v in document["fills"].items()})
    lens = Lens(reader, design, Segments(tuple(document["by"]), _read_levels(document["segments"])))
    segmented = document["segmented"] and _read_fit(document["segmented"], design.width)
    return Model(columns, lens, _read_fit(document["pooled"], design.width), segmented)


def _levels(levels: Levels) -> dict[str, Any]:
    return {"rules": levels.rules, "spellings": levels.spellings}


def _read_levels(document: dict[str, Any]) -> Levels:
    spellings = tuple(tuple(map(tuple, level)) for level in document["spellings"])
    return Levels(tuple(document["rules"]), spellings)


def _arrays(holder: Fit | Cells | None) -> dict[str, Any] | None:
    if holder is None:
        return None
    values = {field.name: getattr(holder, field.name) for field in fields(holder)}
    return {k: _arrays(v) if k == "cells" else np.ascontiguousarray(v) for k, v in values.items()}


def _read_arrays(document: dict[str, Any]) -> dict[str, Any]:
    """JSON's null becomes NaN again."""
    return {k: np.array(v, _TYPES.get(k, np.float64)) for k, v in document.items() if k != "cells"}


def _read_fit(document: dict[str, Any], width: int) -> Fit:
    arrays = _read_arrays(document)
    arrays["factor"] = arrays["factor"].reshape(len(arrays["solved"]), width, width)
    return Fit(**arrays, cells=document["cells"] and Cells(**_read_arrays(document["cells"])))
