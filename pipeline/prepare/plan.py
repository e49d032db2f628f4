"""All that is decided before a model is estimated."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import orjson
import polars as pl

from pipeline.dataset import hashing
from pipeline.dataset.rows import Batch, Dataset
from pipeline.formula.binding import bind
from pipeline.linalg.arrays import Mask
from pipeline.model.encoder import Segments
from pipeline.model.spec import ModelSpec
from pipeline.prepare.split import Split, by_hash
from pipeline.prepare.timeline import Timeline
from pipeline.version import VERSION


@dataclass(frozen=True, kw_only=True)
class Plan:
    source: Dataset  # the rows as they were read
    rows: Dataset  # the rows that the model sees: the same, or under `every` one for each segment and period
    target: str
    spec: ModelSpec  # its formula is empty for the built-in forecaster
    search: bool  # whether terms are still to be chosen
    default_features: bool  # whether no option names the features
    plain_formula: str | None = None  # the formula that a search began from, if it came to another
    key: tuple[str, ...]  # what identifies one of `rows`, if anything does
    carried: tuple[str, ...]  # the columns that a prediction row holds, the key first
    identity: tuple[str, ...]  # the columns whose values decide whether a row is held out or sampled
    segments: Segments
    timeline: Timeline | None
    every: str | None
    horizon: int
    known_ahead: tuple[str, ...]  # the inputs of the built-in forecaster
    future: Dataset | None  # a row for each segment and period of the horizon
    ended: Mask  # for each segment, whether its series has come to an end
    test_from: float | None  # the day that the test was told to begin on
    store: str  # which prediction rows are kept: all, or scored
    split: Split | None  # None tests by leaving one row out, or a forecast by backtests
    excluded_columns: Mapping[str, str]  # why each is no feature
    remarks: tuple[str, ...]
    definition: Mapping[str, Any]  # the options as they came to be settled, which a later run repeats

    @property
    def time(self) -> str | None:
        return self.timeline.column if self.timeline else None

    @property
    def date_formats(self) -> dict[str, str]:
        """Those that text and integer columns were found to have."""
        written = (
            column for column in self.source.columns if column.kind != "date" or column.sql_type == "VARCHAR"
        )
        return {column.name: column.date_format for column in written if column.date_format}

    def with_choice(self, formula: str, remark: str, holdout: float = 0.0, **options: Any) -> Self:
        """With the formula that a search came to, which becomes the model's definition.

        `holdout` is the share of rows that it kept out of the choice, where the plan had no split.
        `options` are other fields of the spec that it settled. Each is an option of the same name.
        """
        settled = {"formula": formula, **options}
        if holdout:
            settled["holdout"] = holdout
        return replace(
            self,
            spec=replace(self.spec, formula=formula, **options),
            search=False,
            plain_formula=None if formula == self.spec.formula else self.spec.formula,
            split=by_hash(self.identity, holdout) if holdout else self.split,
            definition={**self.definition, **settled},
            remarks=(*self.remarks, remark) if remark else self.remarks,
        )

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the source's rows, in any order, and of all else that decides a result."""
        columns, formula = self.source.columns, self.definition.get("formula")
        inputs = bind(formula, columns).inputs if formula else self.known_ahead
        used = columns.names([self.target, *inputs, *self.carried, self.spec.weights, self.spec.cluster])
        facts = [
            VERSION,
            pl.__version__,
            self.source.height,
            self.source.map_reduce(partial(_hash_sums, used), _add_wrapping),
            [columns[name].to_document() for name in used],
            self.definition,
        ]
        return hashlib.sha256(orjson.dumps(facts, option=orjson.OPT_SORT_KEYS)).hexdigest()


def _hash_sums(columns: tuple[str, ...], batch: Batch) -> tuple[int, int]:
    hashes = hashing.quick(map(batch.raw, columns))
    return int(hashes.sum()), int(hashing.mix(hashes).sum())


def _add_wrapping(a: tuple[int, int], b: tuple[int, int]) -> tuple[int, int]:
    return (a[0] + b[0]) % 2**64, (a[1] + b[1]) % 2**64
