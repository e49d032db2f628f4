"""A model as JSON, which docs/model-format.md describes. Reading one runs none of it.

Every stored key is spelled out here, so that renaming an attribute changes nothing that is stored.
"""

from typing import Any

import numpy as np
import orjson
from numpy.typing import DTypeLike, NDArray

from pipeline.dataset.columns import Column, Columns
from pipeline.errors import InputError, PipelineError
from pipeline.model.design import Design
from pipeline.model.encoder import Encoder
from pipeline.model.fit import Fit, FixedEffects
from pipeline.model.levels import require
from pipeline.model.model import Model

FORMAT = 1


def to_json(model: Model) -> str:
    document = {
        "format": FORMAT,
        **model.encoder.to_document(model.columns),
        "pooled": _fit_document(model.pooled),
        "segmented": model.segmented and _fit_document(model.segmented),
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
    columns = Columns("the model", map(Column.from_document, document["columns"]))
    encoder = Encoder.from_document(document)
    design, segments = encoder.design, encoder.segments
    return Model(
        columns,
        encoder,
        _read_fit(document["pooled"], design, 1),
        _read_fit(document["segmented"], design, len(segments)) if segments.by else None,
    )


def _fit_document(fit: Fit) -> dict[str, Any]:
    arrays: dict[str, NDArray[Any]] = {
        "solved": fit.solved,
        "coefficients": fit.coefficients,
        "factor": fit.inverse_root,
        "kept": fit.estimable,
        "rows": fit.rows,
        "weight": fit.weight,
        "mean": fit.mean,
        "freedom": fit.df_resid,
        "variance": fit.variance,
        "smearing": fit.smearing,
    }
    return {**_contiguous(arrays), "cells": fit.fixed_effects and _cells_document(fit.fixed_effects)}


def _cells_document(cells: FixedEffects) -> dict[str, Any]:
    return _contiguous(
        {"keys": cells.keys, "effect": cells.effect, "leverage": cells.leverage, "offset": cells.offset}
    )


def _contiguous(arrays: dict[str, NDArray[Any]]) -> dict[str, Any]:
    """orjson writes no other arrays."""
    return {key: np.ascontiguousarray(array) for key, array in arrays.items()}


def _array(values: object, *shape: int, dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Of this shape, or a ValueError. JSON's null becomes NaN again."""
    return np.array(values, dtype).reshape(shape)


def _read_fit(document: dict[str, Any], design: Design, groups: int) -> Fit:
    width = design.width
    return Fit(
        solved=_array(document["solved"], groups, dtype=np.bool_),
        coefficients=_array(document["coefficients"], groups, width),
        inverse_root=_array(document["factor"], groups, width, width),
        estimable=_array(document["kept"], groups, width, dtype=np.bool_),
        rows=_array(document["rows"], groups),
        weight=_array(document["weight"], groups),
        mean=_array(document["mean"], groups),
        df_resid=_array(document["freedom"], groups),
        variance=_array(document["variance"], groups),
        smearing=_array(document["smearing"], groups),
        fixed_effects=_read_cells(document["cells"], groups, width) if design.absorbed else None,
    )


def _read_cells(document: dict[str, Any], groups: int, width: int) -> FixedEffects:
    count = len(document["keys"])
    cells = FixedEffects(
        keys=_array(document["keys"], count, dtype=np.int64),
        effect=_array(document["effect"], count),
        leverage=_array(document["leverage"], count),
        offset=_array(document["offset"], count, width),
    )
    inside = cells.keys[0] >= 0 and cells.group[-1] < groups
    require(inside and (np.diff(cells.keys) > 0).all(), "cells")
    return cells
