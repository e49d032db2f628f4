"""`--require`: conditions on the test metrics that a run must meet to be published."""

import operator
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

METRICS = ("n", "mse", "rmse", "mae", "r2", "wape", "bias", "coverage", "baseline_rmse", "baseline_wape")

_COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}


@dataclass(frozen=True)
class Gate:
    """A `require` condition: an overall test metric against a number or another metric."""

    left: str | float
    comparison: str
    right: str | float

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(r"\s*([\w.+-]+)\s*(<=|>=|<|>)\s*([\w.+-]+)\s*", text)
        if not match:
            raise ValueError(
                f"takes a comparison such as 'rmse < baseline_rmse' or 'r2 >= 0.8', not \"{text}\"."
            )
        left, right = cls._operand(match[1]), cls._operand(match[3])
        if not isinstance(left, str) and not isinstance(right, str):
            raise ValueError(f'"{text}" names no metric.')
        return cls(left, match[2], right)

    @staticmethod
    def _operand(word: str) -> str | float:
        if word.lower() in METRICS:
            return word.lower()
        if re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", word):
            return float(word)
        raise ValueError(f'knows no metric "{word}". The metrics are {", ".join(METRICS)}.')

    def failure(self, metrics: Mapping[str, float | None]) -> str | None:
        """The figures that fail the gate. An undefined figure fails it too."""
        sides = (self.left, self.right)
        left, right = (metrics[side] if isinstance(side, str) else side for side in sides)
        if left is not None and right is not None and _COMPARISONS[self.comparison](left, right):
            return None
        figures = {side: metrics[side] for side in sides if isinstance(side, str)}
        return ", ".join(
            f"{k} is {'undefined' if v is None else format(v, '.6g')}" for k, v in figures.items()
        )


def failed_gates(gates: Iterable[str], metrics: Mapping[str, float | None]) -> str | None:
    """A sentence for each of `gates` that these metrics fail, or None if all hold."""
    failures = {text: Gate.parse(text).failure(metrics) for text in gates}
    return " ".join(f'"{text}" fails: {why}.' for text, why in failures.items() if why) or None
