"""Ratios and moving sums along time, which is the last axis of every array here."""

import numpy as np

from pipeline.linalg.arrays import Floats, Ints

# Running sums leave about this much behind where the exact sum is zero.
_ZERO = 1e-10


def ratio(top: Floats | float, bottom: Floats, default: float = 0.0) -> Floats:
    """top / bottom, and `default` where the bottom is not positive."""
    result = np.full(np.broadcast(top, bottom).shape, default)
    np.divide(top, bottom, out=result, where=bottom > _ZERO)
    return result


def weighted_mean(values: Floats, weights: Floats) -> Floats:
    """The mean over time, which stays as an axis of length one."""
    return ratio((values * weights).sum(-1, keepdims=True), weights.sum(-1, keepdims=True))


def centred_sum(values: Floats, width: int) -> Floats:
    """The sum of `width` periods around each. An even width takes half of the period at either end."""
    periods = values.shape[-1]
    half = width // 2
    running = np.zeros((*values.shape[:-1], periods + 2 * half + 1))
    np.cumsum(values, axis=-1, out=running[..., half + 1 : half + 1 + periods])
    running[..., half + 1 + periods :] = running[..., half + periods, None]
    outer = running[..., 2 * half + 1 :] - running[..., :periods]
    if width % 2:
        return outer
    inner = running[..., 2 * half : -1] - running[..., 1 : periods + 1]
    return np.asarray((outer + inner) / 2)


def local_level(sales: Floats, exposure: Floats, width: int) -> Floats:
    """Sales for each unit of exposure, in the `width` periods around each."""
    return ratio(centred_sum(sales, width), centred_sum(exposure, width))


def decayed_sums(values: Floats, half_lives: Floats, origins: Ints, *, by_age: bool = False) -> Floats:
    """At each of the ascending origins t, the sum over s <= t of values[s] * 0.5 ** ((t - s) / half-life).

    With `by_age`, each term is multiplied by t - s too. (..., periods) gives (..., origins, half-lives).
    """
    flat = values.reshape(-1, values.shape[-1])
    sums = np.zeros((len(flat), len(origins), len(half_lives)))
    # One product serves a run of origins, and what came before the run is carried over as one sum.
    run_length = 16
    carried = np.zeros((len(flat), 1, len(half_lives)))
    carried_by_age = carried
    done = -1
    for start in range(0, len(origins), run_length):
        run = origins[start : start + run_length]
        age = (run - np.arange(done + 1, run[-1] + 1)[:, None])[..., None]
        # Subnormal weights would slow the product down a hundredfold.
        weights = np.where(age >= 0, np.exp2(-np.clip(age / half_lives, 0, 200)), 0.0)
        gap = (run - done)[:, None]
        decay = np.exp2(-np.minimum(gap / half_lives, 200))
        fresh = flat[:, done + 1 : run[-1] + 1]
        result = plain = np.tensordot(fresh, weights, 1) + carried * decay
        if by_age:
            result = np.tensordot(fresh, weights * age, 1) + (carried_by_age + carried * gap) * decay
            carried_by_age = result[:, -1:]
        carried = plain[:, -1:]
        sums[:, start : start + run_length] = result
        done = run[-1]
    return sums.reshape(*values.shape[:-1], len(origins), len(half_lives))
