"""Intervals that follow the size and skew of the out-of-sample errors of similar rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from pipeline.linalg.arrays import Floats
from pipeline.model.encoder import EncodedBatch, Encoder
from pipeline.model.intervals import ClassicInterval, Margins, RowEstimates
from pipeline.model.levels import require

# A trait is something that rows can be alike in. These names are a stored format.
PREDICTION = "prediction"
WEIGHT = "weight"
SEGMENT = "segment"
NUMBER = "number:"
LEVEL = "level:"


def traits(encoded: EncodedBatch, estimate: RowEstimates) -> dict[str, NDArray[Any]]:
    """Each trait's value in each row: a number, or the code of a level, which is -1 if it is unknown."""
    inputs = encoded.inputs
    dates = {variable.column: values for variable, values in inputs.numbers.items() if variable.of_date}
    return {
        PREDICTION: estimate.position,
        SEGMENT: encoded.segment,
        **{LEVEL + factor.text: codes for factor, codes in encoded.codes.items()},
        WEIGHT: np.broadcast_to(estimate.weight, encoded.segment.shape),
        **{NUMBER + column: values for column, values in (inputs.arguments | dates).items()},
    }


def level_counts(encoder: Encoder) -> dict[str, int]:
    """How many levels each trait has that is no number."""
    factors = {LEVEL + factor.text: len(levels) for factor, levels in encoder.design.levels.items()}
    return {SEGMENT: len(encoder.segments), **factors}


def look_up(table: Floats, knots: Floats | None, values: NDArray[Any]) -> Floats:
    """A level's entry, or 0 for an unknown one. With `knots`: linear between them, and flat beyond."""
    return np.append(table, 0.0).take(values) if knots is None else np.interp(values, knots, table)


@dataclass(frozen=True, kw_only=True)
class Adjustment:
    """The logarithms of the factors that one trait puts on the two margins: for each level, or each knot."""

    trait: str
    knots: Floats | None
    below: Floats
    above: Floats

    def at(self, values: NDArray[Any]) -> tuple[Floats, Floats]:
        """For each row: below, and above."""
        if self.knots is None:
            return look_up(self.below, None, values), look_up(self.above, None, values)
        # As the two parts of a complex table, both sides share one search for the knots.
        both = np.interp(values, self.knots, self.below + 1j * self.above)
        return both.real, both.imag


@dataclass(frozen=True, kw_only=True)
class CalibratedInterval:
    """On each side, margin = the classic margin * exp(that side's constant + Σ adjustments).

    That factor is at most the side's `widest`, if it has one.
    Where the fitted response is under `lowest`, which is the floor, the margins are measured from that.
    """

    name: ClassVar[str] = "calibrated"
    symmetric: ClassVar[bool] = False
    # More would be false precision, and digits are what makes writing a row slow.
    digits: ClassVar[int | None] = 4

    below: float = 0.0
    above: float = 0.0
    adjustments: tuple[Adjustment, ...] = ()
    widest_below: float | None = None
    widest_above: float | None = None
    lowest: float | None = None

    def margins(self, encoded: EncodedBatch, estimate: RowEstimates) -> Margins:
        values = traits(encoded, estimate)
        log_below: Floats | float = self.below
        log_above: Floats | float = self.above
        for adjustment in self.adjustments:
            own_below, own_above = adjustment.at(values[adjustment.trait])
            log_below += own_below
            log_above += own_above
        classic = ClassicInterval().margins(encoded, estimate).above
        below = np.maximum(classic * _factor(log_below, self.widest_below), estimate.rounding)
        above = np.maximum(classic * _factor(log_above, self.widest_above), estimate.rounding)
        if self.lowest is not None:
            above += np.maximum(self.lowest - estimate.centred, 0)
        return Margins(below=below, above=above)

    def to_document(self) -> dict[str, Any]:
        """The keys are a stored format."""
        adjustments = [
            {"trait": each.trait, "knots": each.knots, "below": each.below, "above": each.above}
            for each in self.adjustments
        ]
        return {
            "below": self.below,
            "above": self.above,
            "widest_below": self.widest_below,
            "widest_above": self.widest_above,
            "lowest": self.lowest,
            "adjustments": adjustments,
        }

    @classmethod
    def from_document(cls, document: Mapping[str, Any], encoder: Encoder) -> Self:
        return cls(
            below=float(document["below"]),
            above=float(document["above"]),
            adjustments=tuple(_read_adjustment(each, encoder) for each in document["adjustments"]),
            widest_below=_optional(document.get("widest_below")),
            widest_above=_optional(document.get("widest_above")),
            lowest=_optional(document["lowest"]),
        )


def _factor(logarithm: Floats | float, widest: float | None) -> Floats:
    return np.asarray(np.exp(logarithm if widest is None else np.minimum(logarithm, np.log(widest))))


def _optional(number: float | None) -> float | None:
    return None if number is None else float(number)


def _read_adjustment(document: Mapping[str, Any], encoder: Encoder) -> Adjustment:
    trait, knots = document["trait"], None
    size = level_counts(encoder).get(trait)
    if size is None:
        numbers = [NUMBER + v.column for v in encoder.design.formula.variables if not v.categorical]
        size = len(document["knots"])
        require(size and trait in (PREDICTION, WEIGHT, *numbers), "adjustments")
        knots = np.array(document["knots"], np.float64).reshape(size)
    return Adjustment(
        trait=trait,
        knots=knots,
        below=np.array(document["below"], np.float64).reshape(size),
        above=np.array(document["above"], np.float64).reshape(size),
    )
