"""A model as JSON, which docs/model-format.md describes. Reading one runs none of it.

Every stored key is spelled out here, so that renaming an attribute changes nothing that is stored.
"""

import base64
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np
import orjson
from numpy.typing import DTypeLike, NDArray

from pipeline.dataset.columns import Column, Columns
from pipeline.errors import InputError, PipelineError
from pipeline.linalg.arrays import Floats, Mask
from pipeline.model.calibrated import CalibratedInterval
from pipeline.model.design import Design
from pipeline.model.encoder import Encoder
from pipeline.model.fit import Fit, FixedEffects
from pipeline.model.intervals import ClassicInterval
from pipeline.model.levels import require
from pipeline.model.model import Model

T = TypeVar("T")

FORMAT = 2
KIND = "regression"
# An array of more numbers than this is stored as base64. As decimals, it would be slow and take much memory.
PACKED_NUMBERS = 100_000


def dumps(kind: str, document: Mapping[str, Any]) -> str:
    """A model of any kind. `document` may hold contiguous arrays."""
    whole = {"format": FORMAT, "kind": kind, **document}
    return orjson.dumps(whole, option=orjson.OPT_SERIALIZE_NUMPY).decode()


def loads(text: str, readers: Mapping[str, Callable[[dict[str, Any]], T]]) -> T:
    """The model that the reader of its kind makes of it. A reader's built-in errors mean damage."""
    try:
        document = orjson.loads(text)
        if document["format"] <= FORMAT:
            # Format 1 had one kind.
            return readers[document.get("kind", KIND)](document)
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, InputError) as error:
        problem = f"{type(error).__name__}: {str(error)[:200]}"
        raise PipelineError(f"the stored model is damaged ({problem}). Fit it again, with --force.") from None
    raise InputError("the model was stored by a newer version of pipeline. Upgrade this one.")


def to_json(model: Model) -> str:
    return dumps(KIND, to_document(model))


def from_json(text: str) -> Model:
    return loads(text, {KIND: from_document})


def to_document(model: Model) -> dict[str, Any]:
    interval = model.interval
    return {
        **model.encoder.to_document(model.columns),
        "floor": model.floor,
        "calibration": interval.to_document() if isinstance(interval, CalibratedInterval) else None,
        "smearing_share": model.smearing_share,
        "pooled": _fit_document(model.pooled),
        "segmented": model.segmented and _fit_document(model.segmented),
    }


def from_document(document: dict[str, Any]) -> Model:
    """Format 1 lacks the keys that are read with `get`."""
    encoder = Encoder.from_document(document)
    design, segments = encoder.design, encoder.segments
    floor, share = document.get("floor"), document.get("smearing_share")
    calibration = document.get("calibration")
    return Model(
        columns=Columns("the model", map(Column.from_document, document["columns"])),
        encoder=encoder,
        pooled=_read_fit(document["pooled"], design, 1),
        segmented=_read_fit(document["segmented"], design, len(segments)) if segments.by else None,
        interval=CalibratedInterval.from_document(calibration, encoder) if calibration else ClassicInterval(),
        floor=None if floor is None else float(floor),
        smearing_share=None if share is None else read_array(share, len(segments) + 1),
    )


def _fit_document(fit: Fit) -> dict[str, Any]:
    arrays: dict[str, NDArray[Any]] = {
        "solved": fit.solved,
        "coefficients": fit.coefficients,
        "kept": fit.estimable,
        "rows": fit.rows,
        "weight": fit.weight,
        "mean": fit.mean,
        "freedom": fit.df_resid,
        "variance": fit.variance,
        "smearing": fit.smearing,
    }
    return {
        **_contiguous(arrays),
        "factor": _factor_document(fit.inverse_root),
        "cells": fit.fixed_effects and _cells_document(fit.fixed_effects),
    }


def _factor_document(factor: Floats) -> Floats | str:
    if factor.size <= PACKED_NUMBERS:
        return np.ascontiguousarray(factor)
    return _packed(factor[:, _upper_triangle(factor.shape[1])])


def _read_factor(values: object, groups: int, width: int) -> Floats:
    if not isinstance(values, str):
        return read_array(values, groups, width, width)
    upper = _upper_triangle(width)
    entries = read_array(values, groups, int(upper.sum()))
    factor = np.zeros((groups, width, width))
    factor[:, upper] = entries
    return factor


def _upper_triangle(width: int) -> Mask:
    return np.triu(np.ones((width, width), bool))


def _packed(values: Floats) -> str:
    return base64.b64encode(np.ascontiguousarray(values, "<f8").data).decode()


def _cells_document(cells: FixedEffects) -> dict[str, Any]:
    is_large = cells.offset.size > PACKED_NUMBERS
    return {
        **_contiguous({"keys": cells.keys, "effect": cells.effect, "leverage": cells.leverage}),
        "offset": _packed(cells.offset) if is_large else np.ascontiguousarray(cells.offset),
    }


def _contiguous(arrays: dict[str, NDArray[Any]]) -> dict[str, Any]:
    """orjson writes no other arrays."""
    return {key: np.ascontiguousarray(array) for key, array in arrays.items()}


def read_array(values: object, *shape: int, dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Of this shape, or a ValueError. JSON's null becomes NaN again, and text is packed doubles."""
    if isinstance(values, str):
        values = np.frombuffer(base64.b64decode(values, validate=True), "<f8")
    return np.array(values, dtype).reshape(shape)


def _read_fit(document: dict[str, Any], design: Design, groups: int) -> Fit:
    width = design.width
    return Fit(
        solved=read_array(document["solved"], groups, dtype=np.bool_),
        coefficients=read_array(document["coefficients"], groups, width),
        inverse_root=_read_factor(document["factor"], groups, width),
        estimable=read_array(document["kept"], groups, width, dtype=np.bool_),
        rows=read_array(document["rows"], groups),
        weight=read_array(document["weight"], groups),
        mean=read_array(document["mean"], groups),
        df_resid=read_array(document["freedom"], groups),
        variance=read_array(document["variance"], groups),
        smearing=read_array(document["smearing"], groups),
        fixed_effects=_read_cells(document["cells"], groups, width) if design.absorbed else None,
    )


def _read_cells(document: dict[str, Any], groups: int, width: int) -> FixedEffects:
    count = len(document["keys"])
    cells = FixedEffects(
        keys=read_array(document["keys"], count, dtype=np.int64),
        effect=read_array(document["effect"], count),
        leverage=read_array(document["leverage"], count),
        offset=read_array(document["offset"], count, width),
    )
    inside = cells.keys[0] >= 0 and cells.group[-1] < groups
    require(inside and (np.diff(cells.keys) > 0).all(), "cells")
    return cells
