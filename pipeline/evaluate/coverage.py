"""How often the 95% interval held the test rows' actual values: in all, and where it did so least."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pipeline.formatting import percent, short
from pipeline.model.model import Model
from pipeline.score.error_sums import ErrorSums
from pipeline.score.level_coverage import LevelCounts

# The coverage of a level with fewer test rows is mostly chance.
MIN_LEVEL_ROWS = 100
# Coverage is poor when it is under these by more than `_STANDARD_ERRORS`.
POOR_OVERALL = 0.90
POOR_IN_A_LEVEL = 0.85
_STANDARD_ERRORS = 2


@dataclass(frozen=True, kw_only=True)
class LevelCoverage:
    """In one level of a category, or in one segment."""

    column: str
    level: str
    share: float
    rows: int


@dataclass(frozen=True, kw_only=True)
class Coverage:
    interval: str  # as --interval spells it
    share: float
    rows: int
    worst: LevelCoverage | None  # of those with `MIN_LEVEL_ROWS`

    @classmethod
    def of(cls, model: Model, errors: ErrorSums, levels: LevelCounts) -> Self | None:
        """None if no test row has an interval."""
        rows = int(errors.intervals.sum())
        if not rows:
            return None
        segments, factors = model.encoder.segments, model.encoder.design.levels.items()
        counts = [(" / ".join(segments.by), segments.levels, errors.covered[:-1], errors.intervals[:-1])]
        for (factor, its_levels), outside_inside in zip(factors, levels.by_factor, strict=True):
            outside, inside = outside_inside.T.astype(np.float64)
            counts.append((factor.label, its_levels, inside, outside + inside))

        lowest = []
        for column, its_levels, inside, tested in counts:
            large = np.flatnonzero((tested >= MIN_LEVEL_ROWS) & (tested < rows))
            if len(large):
                level = large[np.argmin(inside[large] / tested[large])]
                lowest.append(
                    LevelCoverage(
                        column=column,
                        level=its_levels.labels[level],
                        share=float(inside[level] / tested[level]),
                        rows=int(tested[level]),
                    )
                )
        return cls(
            interval=model.interval.name,
            share=float(errors.covered.sum() / rows),
            rows=rows,
            worst=min(lowest, key=lambda level: level.share, default=None),
        )

    @property
    def is_poor(self) -> bool:
        if self.worst and _is_clearly_under(self.worst.share, self.worst.rows, POOR_IN_A_LEVEL):
            return True
        return _is_clearly_under(self.share, self.rows, POOR_OVERALL)

    @property
    def sentence(self) -> str:
        whole = f"The 95% interval holds {percent(self.share)} of the test rows"
        worst = self.worst
        if worst is None or worst.share > self.share or percent(worst.share) == percent(self.share):
            return f"{whole}."
        return f"{whole}, and at worst {percent(worst.share)}, where {worst.column} is {short(worst.level)}."

    def to_document(self) -> dict[str, Any]:
        """The keys are a stored format, and users read them."""
        worst = self.worst and {
            "column": self.worst.column,
            "level": self.worst.level,
            "share": self.worst.share,
            "rows": self.worst.rows,
        }
        return {"interval": self.interval, "share": self.share, "rows": self.rows, "worst": worst}

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> Self:
        worst = None
        if found := document["worst"]:
            worst = LevelCoverage(
                column=found["column"], level=found["level"], share=found["share"], rows=found["rows"]
            )
        return cls(interval=document["interval"], share=document["share"], rows=document["rows"], worst=worst)


def _is_clearly_under(share: float, rows: int, limit: float) -> bool:
    return bool(share < limit - _STANDARD_ERRORS * np.sqrt(limit * (1 - limit) / rows))
