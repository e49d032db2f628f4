"""A fit's robust or clustered covariance, kept with the run so that a what-if can use it later."""

import base64
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pipeline.evaluate.inference import Inference
from pipeline.linalg.arrays import Floats
from pipeline.model.per_fit import PerFit
from pipeline.model.stored import read_array


@dataclass(frozen=True, kw_only=True)
class Sandwich:
    """`Meat`'s sums, and `Inference`'s small-sample factor and degrees of freedom."""

    scores: Floats
    cell_squares: Floats
    cell_scores: Floats
    correction: Floats
    df_resid: Floats

    @classmethod
    def of(cls, inference: Inference) -> Self:
        assert inference.meat
        return cls(
            scores=inference.meat.scores,
            cell_squares=inference.meat.cell_squares,
            cell_scores=inference.meat.cell_scores,
            correction=inference.correction,
            df_resid=inference.df_resid,
        )


def to_document(sandwiches: PerFit[Sandwich]) -> dict[str, Any]:
    """The keys are a stored format."""

    def of_fit(sandwich: Sandwich) -> dict[str, Any]:
        return {
            "scores_triangle": _packed(_triangle(sandwich.scores)),
            "cell_squares": _packed(sandwich.cell_squares),
            "cell_scores": _packed(sandwich.cell_scores),
            "correction": _packed(sandwich.correction),
            "df_resid": _packed(sandwich.df_resid),
        }

    documents = sandwiches.map(of_fit)
    return {"pooled": documents.pooled, "segmented": documents.segmented}


def from_document(document: Mapping[str, Any]) -> PerFit[Sandwich]:
    def of_fit(stored: Mapping[str, Any]) -> Sandwich:
        return Sandwich(
            scores=_symmetric(_unpacked(stored["scores_triangle"])),
            cell_squares=_unpacked(stored["cell_squares"]),
            cell_scores=_unpacked(stored["cell_scores"]),
            correction=_unpacked(stored["correction"]),
            df_resid=_unpacked(stored["df_resid"]),
        )

    return PerFit(document["pooled"], document["segmented"]).map(of_fit)


def _triangle(matrices: Floats) -> Floats:
    rows, columns = np.triu_indices(matrices.shape[1])
    return matrices[:, rows, columns]


def _symmetric(triangles: Floats) -> Floats:
    # A triangle of this width has width · (width + 1) / 2 entries.
    width = math.isqrt(2 * triangles.shape[1])
    rows, columns = np.triu_indices(width)
    matrices = np.empty((len(triangles), width, width))
    matrices[:, rows, columns] = matrices[:, columns, rows] = triangles
    return matrices


def _packed(array: Floats) -> dict[str, Any]:
    return {
        "shape": list(array.shape),
        "doubles": base64.b64encode(np.ascontiguousarray(array, "<f8").ravel().data).decode(),
    }


def _unpacked(stored: Mapping[str, Any]) -> Floats:
    return read_array(stored["doubles"], *stored["shape"])
