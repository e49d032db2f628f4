"""Batch gradient descent on J = SSE / 2m. The gradient is X'X b - X'y, so a step reads no rows."""

from dataclasses import dataclass

import numpy as np

from pipeline.errors import InputError
from pipeline.linalg.arrays import Floats, Mask

DEFAULT_ITERATIONS = 100_000

# Distances from the minimum, in standard deviations of the target for a standard deviation of a feature.
_DONE = 1e-13
_CLOSE_ENOUGH = 1e-5


@dataclass(frozen=True)
class Descent:
    slopes: Floats
    excess: Floats  # each group's sum of squared errors beyond the least
    costs: list[tuple[int, float]]  # every early step, then a thinning selection, and the last


def descend(
    *,
    products: Floats,
    free: Mask,
    weight: Floats,
    best_slopes: Floats,
    least_error: Floats,
    learning_rate: float | None,
    iterations: int | None,
) -> Descent:
    """Descend from zero on features scaled to unit variance.

    `products` has shape (groups, k + 1, k + 1), with the target last. Only `free` columns move.
    Convergence is judged by the exact `best_slopes` and their `least_error`, rather than guessed.
    """
    weight = np.where(weight > 0, weight, 1.0)
    spread = np.sqrt(np.maximum(np.diagonal(products, axis1=1, axis2=2), 0) / weight[:, None])
    inverse = np.divide(1.0, spread[:, :-1], out=np.zeros(free.shape), where=free)
    hessian = products[:, :-1, :-1] * inverse[:, :, None] * inverse[:, None, :] / weight[:, None, None]
    pull = (products[:, :-1, -1] * inverse / weight[:, None])[:, :, None]
    goal = (best_slopes * spread[:, :-1] * free)[:, :, None]
    unit = np.where(spread[:, -1] > 0, spread[:, -1], 1.0)[:, None, None]
    curvature = np.linalg.eigvalsh(hessian).max(axis=1, initial=1.0)
    rate = (1 / curvature if learning_rate is None else np.full_like(curvature, learning_rate))[:, None, None]

    def excess(at: Floats) -> Floats:
        return np.asarray(((at - goal) * (hessian @ (at - goal))).sum(axis=(1, 2)) * weight)

    theta = np.zeros_like(pull)
    costs: list[tuple[int, float]] = []
    step, last = 0, iterations or DEFAULT_ITERATIONS
    while True:
        costs.append((step, float((least_error + excess(theta)).sum() / (2 * weight.sum()))))
        distance = float(np.abs((theta - goal) / unit).max(initial=0))
        if not costs[-1][1] <= 2 * costs[0][1] + 1e-300:
            raise InputError(
                f"gradient descent diverged: the cost rose from {costs[0][1]:.4g} within {step} steps. "
                f"Pass a --learning-rate below {2 / curvature.max():.3g}, or none for a safe one."
            )
        if distance <= _DONE or step == last:
            break
        stride = min(1 + step // 20, last - step)
        for _ in range(stride):
            theta -= rate * (hessian @ theta - pull)
        step += stride
    if distance > _CLOSE_ENOUGH:
        raise InputError(
            f"gradient descent stopped far from the minimum: after {step:,} steps a standardised slope is "
            f"still off by {distance:.2g}. Raise --iterations, set --learning-rate near "
            f"{1 / curvature.max():.3g}, or use --solver ols."
        )
    return Descent(theta[:, :, 0] * inverse, excess(theta), costs)
