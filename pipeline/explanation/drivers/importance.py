"""How much each input moves a regression's predictions, measured on a sample of its rows.

An input's effect is the mean of |prediction - mean prediction over the input's values in the segment|, with
the row's other inputs as they are. Its importance is its share of all the inputs' effects.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import polars as pl

from pipeline.explanation.drivers.sample import DriverSample
from pipeline.explanation.predictor import InputSet
from pipeline.explanation.sampling import mixed
from pipeline.linalg.arrays import Floats, Ints

# Each row is predicted with this many other values of an input, one from each stretch of its sorted values.
DONORS = 8
# An effect below this share of the largest prediction is rounding.
_ROUNDING = 1e-12


def find_drivers(sample: DriverSample) -> pl.DataFrame:
    """The rows of `NAME_drivers`: the whole table's, then each segment's; in each the fixed effects last."""
    predictor, inputs = sample.predictor, sample.predictor.inputs
    moves = _moves(sample)
    labels, effects = [""], [moves @ sample.weight / sample.weight.sum()]
    if predictor.segments.by:
        codes, first, size = np.unique(sample.segment, return_index=True, return_counts=True)
        labels += [predictor.segments.levels.labels[code] for code in codes]
        effects += list((np.add.reduceat(moves, first, axis=1) / size).T)
    effect = np.array(effects)
    total = effect.sum(axis=1, keepdims=True)
    # Where no input does anything, none matters more than another.
    importance = np.where(total > 0, effect / total, 1 / len(inputs))
    table = pl.DataFrame(
        {
            "place": np.repeat(np.arange(len(labels)), len(inputs)),
            "input": pl.Series(inputs).gather(np.tile(np.arange(len(inputs)), len(labels))),
            "importance": importance.ravel(),
            "effect": effect.ravel(),
        },
        nan_to_null=True,
    )
    is_fixed = pl.col("input").is_in(list(sample.fixed_effects))
    table = table.sort("place", is_fixed, -pl.col("importance"), maintain_order=True)
    return table.select(pl.Series("segment", labels).gather(table["place"]), "input", "importance", "effect")


def _moves(sample: DriverSample) -> Floats:
    """Shape (inputs, rows): how far each input's own value moves each row's prediction."""
    predictor, batch = sample.predictor, sample.batch
    offset, before = predictor.offset(batch), predictor.term_values(batch)
    predicted = predictor.on_target_scale(sample.response, offset)
    # One product's price under another's slope can be far from any real row, and exp would let it decide all.
    ceiling = sample.response.max() if predictor.is_log else np.inf
    terms_of: dict[str, list[InputSet]] = defaultdict(list)
    for inputs in before:
        movers = {sample.nested_in.get(name, name) for name in inputs}
        for name in movers | {sample.tied_to[name] for name in movers if name in sample.tied_to}:
            terms_of[name].append(inputs)

    moves = dict.fromkeys(predictor.inputs, np.zeros(batch.height))
    for names in _unrelated([name for name in predictor.inputs if name in terms_of], terms_of):
        donors: dict[str, Ints] = {}
        for name in names:
            donors |= dict.fromkeys(sample.moving_with(name), sample.donors(name, DONORS).ravel())
        after = predictor.term_values(mixed(batch, np.tile(np.arange(batch.height), DONORS), donors))
        for name in names:
            step = sum(after[inputs].reshape(DONORS, -1) - before[inputs] for inputs in terms_of[name])
            others = predictor.on_target_scale(np.minimum(sample.response + step, ceiling), offset)
            moves[name] = predicted - others.mean(axis=0)
    for name, factor in sample.tied_to.items():
        # The factor's move has in it the number's move within the level, which is the number's own.
        moves[factor] = moves[factor] - moves[name]
    found = np.abs(list(moves.values()))
    return np.where(found > _ROUNDING * np.abs(predicted).max(), found, 0.0)


def _unrelated(names: Sequence[str], terms_of: dict[str, list[InputSet]]) -> list[list[str]]:
    """The inputs in a few lists, in which no two share a term, so that one prediction serves them all."""
    lists: list[tuple[list[str], set[InputSet]]] = []
    for name in names:
        free = next((entry for entry in lists if entry[1].isdisjoint(terms_of[name])), None)
        if free is None:
            free = ([], set())
            lists.append(free)
        free[0].append(name)
        free[1].update(terms_of[name])
    return [members for members, _ in lists]
