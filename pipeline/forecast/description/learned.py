"""The figures of a fit that are reported, gathered from all blocks of series."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from pipeline.forecast.description.drivers import driver_effects
from pipeline.forecast.inputs import KnownInputs
from pipeline.forecast.method.blend import LEVELS, TRENDS
from pipeline.forecast.method.fit import PanelFit
from pipeline.forecast.method.panel import Panel
from pipeline.linalg.arrays import Floats, Mask


@dataclass(frozen=True, kw_only=True)
class Learned:
    """Every array has a row for each series. `volume` is its say in a mean over all of them."""

    volume: Floats
    levels: dict[str, Floats]  # the blend's weight on each level and trend
    variants: dict[str, Floats]  # and on each variant of the seasons
    cycles: dict[str, Floats]
    holidays: dict[str, Floats]
    input_coefficients: Floats
    input_errors: Floats
    stepped: Mask
    drivers: dict[str, Floats]

    @classmethod
    def of(cls, fit: PanelFit, panel: Panel, inputs: KnownInputs) -> Self:
        effects = fit.effects
        return cls(
            volume=np.nansum(np.abs(panel.sales), axis=1),
            levels=dict(zip(LEVELS + TRENDS, fit.weights.sum(1).T, strict=True)),
            variants=dict(zip(fit.variants, fit.weights.sum(2).T, strict=True)),
            cycles=fit.cycles,
            holidays=dict(zip(effects.holiday_names, effects.holiday_coefficients.T, strict=True)),
            input_coefficients=effects.input_coefficients,
            input_errors=effects.input_errors,
            stepped=fit.stepped,
            drivers=driver_effects(fit, panel, inputs),
        )

    @classmethod
    def joined(cls, blocks: Sequence[Self]) -> Self:
        def by_name(each: list[dict[str, Floats]]) -> dict[str, Floats]:
            return {name: np.concatenate([block[name] for block in each]) for name in each[0]}

        return cls(
            volume=np.concatenate([block.volume for block in blocks]),
            levels=by_name([block.levels for block in blocks]),
            variants=by_name([block.variants for block in blocks]),
            cycles=by_name([block.cycles for block in blocks]),
            holidays=by_name([block.holidays for block in blocks]),
            input_coefficients=np.concatenate([block.input_coefficients for block in blocks]),
            input_errors=np.concatenate([block.input_errors for block in blocks]),
            stepped=np.concatenate([block.stepped for block in blocks]),
            drivers=by_name([block.drivers for block in blocks]),
        )

    def overall(self, values: Floats) -> float:
        """The mean over the series, in which larger ones count more."""
        return float(np.average(values, weights=self.volume if self.volume.any() else None))
