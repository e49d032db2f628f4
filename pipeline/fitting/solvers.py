"""The ways of finding the coefficients: the values of `--solver`. docs/adding-a-solver.md has the recipe."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from pipeline.errors import InputError
from pipeline.linalg.arrays import Floats, Mask
from pipeline.linalg.descent import descend
from pipeline.linalg.double import Double
from pipeline.linalg.eliminate import centred
from pipeline.model.spec import ModelSpec

# The fields of `ModelSpec` that only some solvers take.
_SETTINGS = ("ridge", "learning_rate", "iterations")


@dataclass(frozen=True, kw_only=True)
class Minimum:
    """Where the squared error is least."""

    coefficients: Double  # shape (groups, width)
    squared_error: Floats  # shape (groups,): Σw e², with any penalty
    costs: list[tuple[int, float]] = field(default_factory=list)  # an iterative solver's, by step


@dataclass(frozen=True, kw_only=True)
class NormalEquations:
    """X'WX b = X'Wy for each group. Fixed effects are already taken out, and any ridge penalty is added.

    Finding the collinear columns gives the `exact` solution on the way, so every solver may consult it.
    """

    products: Double  # shape (groups, width + 1, width + 1): [X y]'W[X y]
    estimable: Mask  # shape (groups, width): the other columns' coefficients must be zero
    solved: Mask  # shape (groups,): false for a group with too few rows, whose estimate is not used
    weight: Floats  # shape (groups,): Σw
    has_intercept: bool  # whether column 0 is all ones
    exact: Minimum


class Solver(ABC):
    """Defining a subclass adds it to `SOLVERS`."""

    name: ClassVar[str]  # the value of --solver
    description: ClassVar[str]  # as in "fitted by ..."
    supports: ClassVar[tuple[str, ...]]  # which of `_SETTINGS` it takes

    def __init_subclass__(cls) -> None:
        SOLVERS[cls.name] = cls

    @abstractmethod
    def estimate(self, equations: NormalEquations, spec: ModelSpec) -> Minimum: ...


SOLVERS: dict[str, type[Solver]] = {}


def solver_for(spec: ModelSpec) -> Solver:
    solver = SOLVERS[spec.solver]
    for setting in _SETTINGS:
        if getattr(spec, setting) and setting not in solver.supports:
            able = " or ".join(name for name, other in SOLVERS.items() if setting in other.supports)
            raise InputError(f"--{setting.replace('_', '-')} needs --solver {able}.")
    return solver()


class ExactSolver(Solver):
    name = "ols"
    description = "least squares"
    supports = ("ridge",)

    def estimate(self, equations: NormalEquations, spec: ModelSpec) -> Minimum:
        return equations.exact


class GradientDescent(Solver):
    """Descends on the slopes, with the columns centred. The intercept then follows from the means."""

    name = "gd"
    description = "gradient descent"
    supports = ("ridge", "learning_rate", "iterations")

    def estimate(self, equations: NormalEquations, spec: ModelSpec) -> Minimum:
        products, solved = equations.products, equations.solved
        free = equations.estimable & solved[:, None]
        slope_products = products.hi
        if equations.has_intercept:
            slope_products = centred(products, sums=products[:, 0], weight=products[:, 0, 0])
            free[:, 0] = False
        exact = equations.exact.coefficients.hi
        least_error = np.where(solved, equations.exact.squared_error, 0.0)
        descent = descend(
            products=slope_products,
            free=free,
            weight=np.where(solved, equations.weight, 0.0),
            best_slopes=exact,
            least_error=least_error,
            learning_rate=spec.learning_rate,
            iterations=spec.iterations,
        )
        difference = (descent.slopes - exact) * free
        if equations.has_intercept:
            # intercept = mean(y) - Σ slope · mean(x), so it differs by -Σ difference · mean(x).
            column_sums = products.hi[:, 0, :-1]
            weight = np.where(solved, products.hi[:, 0, 0], 1)
            difference[:, 0] = -(difference * column_sums).sum(axis=1) / weight
        return Minimum(
            coefficients=Double.of(exact + difference),
            # An exact fit stays one, though the descent stops a rounding error short of it.
            squared_error=np.where(least_error > 0, least_error + descent.excess, 0.0),
            costs=descent.costs,
        )
