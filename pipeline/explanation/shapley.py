"""Exact Shapley values, for a response that is a sum of terms with few inputs each.

A game sets a row against one background row. A coalition S of inputs keeps the row's values, and the others
take the background's. Its response is Σ d(T) over T ⊆ S, and the dividend d(T) is zero unless one term reads
all of T. So a few predictions give the response of all 2ⁿ coalitions.

`Dividends` have an entry for each such T, the empty set too, and each holds an array with one value a game.
"""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import combinations

import numpy as np

from pipeline.explanation.predictor import InputSet
from pipeline.linalg.arrays import Floats

Dividends = dict[InputSet, Floats]
NOBODY: InputSet = frozenset()

# Gauss's rule with this many nodes is exact for twice as many inputs, and good to rounding for more.
MAX_NODES = 32


def coalitions(input_sets: Iterable[InputSet]) -> list[InputSet]:
    """Those that can have a dividend, the smaller first."""
    found = {subset for inputs in (NOBODY, *input_sets) for subset in _subsets(inputs)}
    return sorted(found, key=lambda subset: (len(subset), sorted(subset)))


def dividends_of(responses: dict[InputSet, Floats]) -> Dividends:
    """d(T) = response(T) - Σ d(U) over U ⊂ T. The responses are in the order of `coalitions`."""
    dividends: Dividends = {}
    for coalition, response in responses.items():
        smaller = (dividends[subset] for subset in _subsets(coalition) if subset != coalition)
        dividends[coalition] = response - sum(smaller)
    return dividends


def by_definition(dividends: Dividends, inputs: Sequence[str], value: Callable[[Floats], Floats]) -> Floats:
    """For any `value` of the response, from all 2ⁿ coalitions. Shape (inputs, games).

    φ(i) = Σ |S|! (n - |S| - 1)! / n! · (v(S with i) - v(S)) over the S without i
    """
    count, everyone = len(inputs), np.arange(2 ** len(inputs))
    bit = {name: 1 << place for place, name in enumerate(inputs)}
    masks = np.array([sum(bit[name] for name in coalition) for coalition in dividends])
    contains = (everyone[:, None] & masks) == masks
    values = value(contains.astype(float) @ np.array(list(dividends.values())))
    size = np.bitwise_count(everyone).astype(np.int64)
    share = np.array([1 / (count * math.comb(count - 1, others)) for others in range(count)] + [0.0])
    weights = [np.where(everyone & bit[name], share[size - 1], -share[size]) for name in inputs]
    return np.asarray(np.reshape(weights, (count, len(everyone))) @ (values - values[0]))


def of_sum(dividends: Dividends, inputs: Sequence[str]) -> Floats:
    """For the response itself: each dividend is shared equally by its inputs. Shape (inputs, games)."""
    parts = {name: np.zeros_like(dividends[NOBODY]) for name in inputs}
    for coalition, dividend in dividends.items():
        for name in coalition:
            parts[name] += dividend / len(coalition)
    return np.array(list(parts.values()))


def of_product(dividends: Dividends, inputs: Sequence[str]) -> Floats:
    """For exp(response), by Owen's integral. Shape (inputs, games).

    With each other input in the coalition by chance t, φ(i) = ∫ E[v | i in] - E[v | i out] dt from 0 to 1.
    That is a polynomial of degree n - 1, which Gauss's rule integrates exactly.
    """
    nodes, weights = np.polynomial.legendre.leggauss(min(len(inputs) // 2 + 1, MAX_NODES))
    expected, relative_gains = _expectation(dividends, (nodes[:, None] + 1) / 2)
    return np.array([weights / 2 @ (expected * relative_gains[name]) for name in inputs])


def product_steps(input_sets: Collection[InputSet], most: int) -> int:
    """How many steps `of_product` takes, counted no further than just past `most`."""
    steps = 0
    for component in _components(input_sets):
        pivot = _pivot(component)
        rest = {inputs - {pivot} for inputs in component}
        steps += 1 + 2 * product_steps(rest, (most - steps) // 2) if steps <= most else 1
    return steps


def _expectation(dividends: Dividends, chance: Floats) -> tuple[Floats, dict[str, Floats]]:
    """E[v], and for each input (E[v | in] - E[v | out]) / E[v]. Arrays have the shape (nodes, games).

    Inputs that no term links are independent factors. Within a factor, one input is set in and then out.
    """
    expected, gains = np.exp(dividends.get(NOBODY, 0.0)) * np.ones_like(chance), {}
    for component in _components(dividends):
        pivot = _pivot(component)
        without = {inputs: dividends[inputs] for inputs in component if pivot not in inputs}
        within = dict(without)
        for inputs in component:
            if pivot in inputs:
                within[inputs - {pivot}] = without.get(inputs - {pivot}, 0.0) + dividends[inputs]
        if_in, gains_in = _expectation(within, chance)
        if_out, gains_out = _expectation(without, chance)
        factor = chance * if_in + (1 - chance) * if_out
        share_in = chance * if_in / factor
        gains[pivot] = (if_in - if_out) / factor
        gains |= {name: share_in * gain + (1 - share_in) * gains_out[name] for name, gain in gains_in.items()}
        expected = expected * factor
    return expected, gains


def _components(input_sets: Iterable[InputSet]) -> list[list[InputSet]]:
    """The sets, in groups that share no input."""
    component_of: dict[str, list[InputSet]] = {}
    for inputs in filter(None, input_sets):
        joined = {id(component_of[name]): component_of[name] for name in inputs if name in component_of}
        component = [*(member for other in joined.values() for member in other), inputs]
        component_of |= dict.fromkeys(NOBODY.union(*component), component)
    return list({id(component): component for component in component_of.values()}.values())


def _pivot(component: Sequence[InputSet]) -> str:
    """The input without which the largest group that is still linked is smallest."""
    links = [inputs for inputs in component if len(inputs) > 1]

    def largest_rest(name: str) -> int:
        return max(
            map(len, _components(inputs - {name} for inputs in links if len(inputs - {name}) > 1)), default=0
        )

    return min(sorted(NOBODY.union(*component)), key=largest_rest)


def _subsets(inputs: InputSet) -> Iterator[InputSet]:
    for size in range(len(inputs) + 1):
        yield from map(frozenset, combinations(sorted(inputs), size))
