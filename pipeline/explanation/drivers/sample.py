"""The rows that drivers are measured on, and which of their inputs go together."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from pipeline.dataset import hashing
from pipeline.dataset.rows import Batch, RowFilter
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
SAMPLE_CELLS = 100_000
MIN_SAMPLE_ROWS = 200
# A factor with more levels than this is told of as fixed effects, and not level by level.
MAX_NAMED_LEVELS = 50
# An input goes with a factor if it never varies within a level, where by chance it would have this often.
_CHANCE_DIFFERENCES = 10
# A number is tied to a factor that explains this share of the variance of its ranks.
_TIED_SHARE = 0.7
# That can be told, and the number varied within the levels, where they have this many rows on average.
_ROWS_A_LEVEL = 3
# Of a factor with more levels, only so many are drawn, so that each has several rows.
_DRAWN_LEVELS = 250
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
    def of(cls, predictor: RegressionPredictor, plan: Plan, among: RowFilter | None = None) -> Self:
        sizes, target = predictor.model.figures.rows, plan.target
        batch = draw_rows(
            plan.rows,
            plan.rows.columns.names([target, *predictor.inputs, *plan.segments.by]),
            key=plan.key,
            segments=plan.segments,
            quota=_quota(sizes, len(predictor.formula.terms)),
            eligible=lambda batch: ~np.isnan(batch.number(target)) & (among(batch) if among else True),
        )
        response = predictor.response(batch)
        usable = np.flatnonzero(np.isfinite(response))
        batch = mixed(batch, usable)
        segment = plan.segments.of(batch)
        _, place, drawn = np.unique(segment, return_inverse=True, return_counts=True)
        return cls(
            predictor=predictor,
            batch=batch,
            segment=segment,
            weight=sizes[segment] / drawn[place],
            response=response[usable],
        )

    def with_repeated_levels(self, plan: Plan) -> Self:
        """This sample; or if it has a row or two of each of many products, one with more rows of fewer."""
        design = self.predictor.encoder.design
        if not design.absorbed or plan.segments.by or self.batch.height >= self.weight.sum():
            return self
        name, share = design.absorbed.column, _DRAWN_LEVELS / len(design.levels[design.absorbed])
        fewer = self.of(
            self.predictor, plan, lambda batch: hashing.quick([batch.raw(name)]) / 2.0**64 < share
        )
        return fewer if fewer.batch.height else self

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
        names = self.predictor.inputs
        ranks, nested = np.array(list(self.ranks.values())), dict[str, str]()
        anyone = _stratified(self.segment, np.zeros(self.batch.height, np.int64), 1)[0]
        for factor in self._factors:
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

    @cached_property
    def tied_to(self) -> dict[str, str]:
        """Each number that has a range of its own in each level of a factor, and that factor.

        No row has milk at the price of coffee. So a price is varied within its product, and goes with it.
        """
        numbers = [n for n in dict.fromkeys(self.predictor.roles.numbers) if n not in self.nested_in]
        tied: dict[str, str] = {}
        for factor in (name for name in self._factors if name not in self.nested_in and name not in numbers):
            level = self.ranks[factor]
            sizes = np.bincount(level)
            if len(level) < _ROWS_A_LEVEL * len(sizes):
                continue
            for name in numbers:
                rank = self.ranks[name]
                within = rank - (np.bincount(level, rank) / sizes)[level]
                if within @ within / (len(level) - len(sizes)) < (1 - _TIED_SHARE) * rank.var():
                    tied.setdefault(name, factor)
        return tied

    def moving_with(self, name: str) -> InputSet:
        """The input, and those that go with it."""
        return frozenset([name, *self._followers.get(name, ())])

    def donors(self, name: str, count: int) -> Ints:
        """Shape (count, rows): for each row, others whose value of the input it could have had."""
        peers = self.ranks[self.tied_to[name]] if name in self.tied_to else self.segment
        return _stratified(peers, self.ranks[name], count)

    @cached_property
    def _followers(self) -> dict[str, list[str]]:
        followers = defaultdict(list)
        for name, factor in (self.nested_in | self.tied_to).items():
            followers[factor].append(name)
        return followers

    @cached_property
    def _factors(self) -> list[str]:
        """The categories that are terms on their own, those with the most levels first."""
        design = self.predictor.encoder.design
        alone = [term.factors[0] for term in design.formula.terms if len(term.powers) == 1 and term.factors]
        by_size = sorted((f for f in alone if not f.of_date), key=lambda factor: -len(design.levels[factor]))
        return [factor.column for factor in by_size]


def _stratified(group: Ints, rank: Ints, count: int) -> Ints:
    """Shape (count, rows): for each row, one from each of `count` stretches of its group, sorted by rank."""
    order = np.argsort(group * len(group) + rank, kind="stable")
    first = np.searchsorted(group[order], group)
    size = np.searchsorted(group[order], group, side="right") - first
    # How far into each stretch a row's donors lie: evenly spread over the rows.
    start = np.arange(1, len(group) + 1) * _GOLDEN_RATIO % 1
    return np.asarray(order[first + ((np.arange(count)[:, None] + start) / count * size).astype(np.int64)])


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
