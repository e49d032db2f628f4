"""How much each input moves a regression's predictions, measured on a sample of its rows.

An input's effect is the mean of |prediction - mean prediction over the input's values in the segment|, with
the row's other inputs as they are. Its importance is its share of all the inputs' effects.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from pipeline.dataset.rows import Batch
from pipeline.explanation.predictor import InputSet
from pipeline.explanation.regression import RegressionPredictor
from pipeline.explanation.sampling import draw_rows, mixed
from pipeline.linalg.arrays import Floats, Ints
from pipeline.prepare.plan import Plan

SAMPLE_ROWS = 2_000
# Under --by, the largest segments have drivers of their own, each from at least so many rows.
MAX_SEGMENTS = 1_000
MIN_SEGMENT_ROWS = 10
SEGMENTED_SAMPLE_ROWS = 10_000
# A wide model gets fewer rows.
SAMPLE_CELLS = 200_000
MIN_SAMPLE_ROWS = 200
# Each row is predicted with this many other values of an input, one from each stretch of its sorted values.
DONORS = 8
# A factor with more levels than this is told of as fixed effects, and not level by level.
MAX_NAMED_LEVELS = 50
# An input goes with a factor if it never varies within a level, where by chance it would have this often.
_CHANCE_DIFFERENCES = 10
# An effect below this share of the largest prediction is rounding.
_ROUNDING = 1e-12
_GOLDEN_RATIO = 0.6180339887498949


@dataclass(frozen=True)
class DriverSample:
    """Fitted rows, sorted by segment. `weight` is how many rows of the table each stands for."""

    predictor: RegressionPredictor
    batch: Batch
    segment: Ints
    weight: Floats
    response: Floats

    @classmethod
    def of(cls, predictor: RegressionPredictor, plan: Plan) -> Self:
        sizes, target = predictor.model.figures.rows, plan.target
        batch = draw_rows(
            plan.rows,
            plan.rows.columns.names([target, *predictor.inputs, *plan.segments.by]),
            key=plan.key,
            segments=plan.segments,
            quota=_quota(sizes, len(predictor.formula.terms)),
            eligible=lambda batch: ~np.isnan(batch.number(target)),
        )
        response = predictor.response(batch)
        usable = np.flatnonzero(np.isfinite(response))
        batch = mixed(batch, usable)
        segment = plan.segments.of(batch)
        _, place, drawn = np.unique(segment, return_inverse=True, return_counts=True)
        return cls(predictor, batch, segment, sizes[segment] / drawn[place], response[usable])

    @cached_property
    def ranks(self) -> dict[str, Ints]:
        """Each row's place among the input's distinct values."""
        design, ranks = self.predictor.encoder.design, {}
        levels = {factor.column: known for factor, known in design.levels.items() if not factor.of_date}
        for name in self.predictor.inputs:
            if name in self.predictor.roles.dates:
                values = self.batch.days(name)
            elif name in levels:
                values = levels[name].encode(self.batch.frame([name])).astype(float)
            else:
                values = self.batch.number(name)
            ranks[name] = np.unique(values, return_inverse=True)[1]
        return ranks

    @cached_property
    def fixed_effects(self) -> set[str]:
        design = self.predictor.encoder.design
        many = (
            f for f, known in design.levels.items() if f == design.absorbed or len(known) > MAX_NAMED_LEVELS
        )
        return {factor.column for factor in many if not factor.of_date}

    @cached_property
    def nested_in(self) -> dict[str, str]:
        """Each input that a factor decides, as a product does its category, and that factor.

        No row shows what such an input does on its own, so it is only ever changed with its factor.
        """
        design, names = self.predictor.encoder.design, self.predictor.inputs
        alone = [term.factors[0] for term in design.formula.terms if len(term.powers) == 1 and term.factors]
        factors = sorted((f for f in alone if not f.of_date), key=lambda factor: -len(design.levels[factor]))
        ranks, nested = np.array(list(self.ranks.values())), dict[str, str]()
        anyone = self.stratified(np.zeros(self.batch.height, np.int64), 1)[0]
        for factor in (factor.column for factor in factors):
            if factor in nested:
                continue
            level = self.segment * self.batch.height + self.ranks[factor]
            order = np.argsort(level, kind="stable")
            repeats = np.diff(level[order]) == 0
            rows, twins = order[1:][repeats], order[:-1][repeats]
            for place in np.flatnonzero((ranks[:, rows] == ranks[:, twins]).all(axis=1)):
                name, own = names[place], ranks[place]
                is_free = name != factor and name not in nested and name not in nested.values()
                if is_free and (own[rows] != own[anyone[rows]]).sum() >= _CHANCE_DIFFERENCES:
                    nested[name] = factor
        return nested

    def moving_with(self, name: str) -> InputSet:
        return frozenset([name, *(inner for inner, outer in self.nested_in.items() if outer == name)])

    def stratified(self, rank: Ints, count: int) -> Ints:
        """Shape (count, rows): for each row, one of its segment's rows from each of `count` stretches."""
        first, size, start = self._strata
        order = np.argsort(self.segment * self.batch.height + rank, kind="stable")
        return np.asarray(
            order[first + ((np.arange(count)[:, None] + start) / count * size).astype(np.int64)]
        )

    @cached_property
    def _strata(self) -> tuple[Ints, Ints, Floats]:
        """Where each row's segment begins, its size, and how far into a stretch the row's donors lie."""
        first = np.searchsorted(self.segment, self.segment)
        size = np.searchsorted(self.segment, self.segment, side="right") - first
        return first, size, np.arange(1, len(first) + 1, dtype=np.float64) * _GOLDEN_RATIO % 1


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


def _quota(sizes: Floats, terms: int) -> Ints:
    """How many rows to draw of each segment. `sizes` ends with the whole table's."""
    segments = len(sizes) - 1
    most = max(SAMPLE_CELLS // terms, MIN_SAMPLE_ROWS)
    if not segments:
        return np.array([min(SAMPLE_ROWS, most)])
    most = min(SEGMENTED_SAMPLE_ROWS, most)
    largest = np.argsort(-sizes[:-1], kind="stable")[: min(MAX_SEGMENTS, most // MIN_SEGMENT_ROWS)]
    quota = np.zeros(segments + 1, np.int64)
    quota[largest] = min(most // len(largest), SAMPLE_ROWS)
    return np.where(sizes > 0, quota, 0)


def _moves(sample: DriverSample) -> Floats:
    """Shape (inputs, rows): how far each input's own value moves each row's prediction."""
    predictor, batch = sample.predictor, sample.batch
    offset, before = predictor.offset(batch), predictor.term_values(batch)
    predicted = predictor.on_target_scale(sample.response, offset)
    terms_of: dict[str, list[InputSet]] = defaultdict(list)
    for inputs in before:
        for name in {sample.nested_in.get(name, name) for name in inputs}:
            terms_of[name].append(inputs)

    moves = dict.fromkeys(predictor.inputs, np.zeros(batch.height))
    for names in _unrelated([name for name in predictor.inputs if name in terms_of], terms_of):
        donors: dict[str, Ints] = {}
        for name in names:
            donors |= dict.fromkeys(
                sample.moving_with(name), sample.stratified(sample.ranks[name], DONORS).ravel()
            )
        after = predictor.term_values(mixed(batch, np.tile(np.arange(batch.height), DONORS), donors))
        for name in names:
            step = sum(after[inputs].reshape(DONORS, -1) - before[inputs] for inputs in terms_of[name])
            others = predictor.on_target_scale(sample.response + step, offset)
            moves[name] = np.abs(predicted - others.mean(axis=0))
    found = np.array(list(moves.values()))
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
