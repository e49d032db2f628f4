"""Rows' predictions in parts: a base, and each input's Shapley value against a background of other rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import polars as pl

from pipeline.dataset.rows import Batch, Dataset
from pipeline.errors import InputError
from pipeline.explanation import shapley
from pipeline.explanation.predictor import InputSet, Predictor
from pipeline.explanation.sampling import draw_rows, evenly, mixed, stacked
from pipeline.formatting import count
from pipeline.linalg.arrays import Floats, Ints
from pipeline.model.inputs import flag
from pipeline.score.predictions import note_column

MAX_ROWS = 1_000
BACKGROUND_ROWS = 200
# The background is spread evenly over the predictions of a larger sample, so that its mean is near theirs.
POOL_ROWS = 2_000
SEGMENT_POOL_ROWS = 400
# Up to this many inputs, every coalition is valued, and so a floor is shared out among the inputs too.
MAX_ENUMERATED = 12
FLOOR_PART = "(floor)"
# Under a log target, parts this many times the base and the prediction together get a note.
_CANCELLING_RATIO = 2
CANCELLING = "large parts cancel out, since these inputs go together in the data, so read them as one"
# For a log target with more inputs. It allows any tree of interactions among 50 inputs.
MAX_PRODUCT_STEPS = 5_000
# A cell is one input of one row that is predicted. A step of `shapley.of_product` costs about as much as 50.
_MAX_CELLS = 500_000_000
_CELLS_A_STEP = 50
_CELLS_AT_ONCE = 4_000_000


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """Arrays have one entry a row, and NaN where a row has no prediction."""

    target: str
    keys: pl.DataFrame
    values: dict[str, pl.Series]  # of each input
    base: Floats
    parts: dict[str, Floats]
    predicted: Floats
    notes: list[str | None]
    background: str  # in words


@dataclass(frozen=True)
class Explainer:
    """An input that is `nested_in` a category changes only with it, and its part is in the category's."""

    predictor: Predictor
    nested_in: Mapping[str, str]

    @cached_property
    def most_rows(self) -> int:
        """How many rows are explained at once: `MAX_ROWS`, or fewer for a very large model."""
        cells = len(self._coalitions) * len(self.predictor.inputs) + _CELLS_A_STEP * self._product_steps
        return int(np.clip(_MAX_CELLS // (BACKGROUND_ROWS * max(cells, 1)), 1, MAX_ROWS))

    def explain(self, batch: Batch, shown: Sequence[str], others: Dataset, key: Sequence[str]) -> Explanation:
        """Each row of `batch` is set against a background from its own segment of `others`, which have `key`.

        The columns that are `shown` tell the reader which row is which.
        """
        predictor = self.predictor
        names = others.columns.names([*predictor.inputs, *predictor.segments.by, *predictor.roles.dates])
        if not names:
            raise InputError("this model has no inputs, so its predictions have no parts.")
        linearised, segment = predictor.linearise(batch), predictor.segments.of(batch)
        predicted = linearised.prediction.value
        quota = np.zeros(len(predictor.segments) + 1, np.int64)
        quota[segment] = SEGMENT_POOL_ROWS if predictor.segments.by else POOL_ROWS
        pool = draw_rows(others, names, key=key, segments=predictor.segments, quota=quota)
        both, pool_segment = stacked(names, [pool, batch]), predictor.segments.of(pool)

        values, largest = np.full((len(self._players) + 1, batch.height), np.nan), 0
        for code in np.unique(segment[~np.isnan(predicted)]):
            rows = np.flatnonzero((segment == code) & ~np.isnan(predicted))
            background = self._background(both, pool.height + rows, np.flatnonzero(pool_segment == code))
            largest = max(largest, len(background))
            at_once = max(_CELLS_AT_ONCE // (len(background) * self._values_a_game), 1)
            for first in range(0, len(rows), at_once):
                some = rows[first : first + at_once]
                values[:, some] = self._base_and_parts(both, pool.height + some, background)

        parts = dict.fromkeys(predictor.inputs, np.where(np.isnan(predicted), np.nan, 0.0))
        parts |= dict(zip(self._players, values[1:], strict=True))
        if (
            not self._enumerates
            and predictor.model.floor is not None
            and (predicted == predictor.model.floor).any()
        ):
            lift = np.where(predicted == predictor.model.floor, predicted - values.sum(axis=0), 0.0)
            parts[FLOOR_PART] = np.where(np.isnan(predicted), np.nan, lift)
        causes = dict(linearised.notes)
        for name, factor in self.nested_in.items():
            flag(causes, f"the part of {factor} includes {name}, which it decides", ~np.isnan(predicted))
        usual = np.abs(values[0]) + np.abs(predicted) if predictor.is_log else np.inf
        flag(causes, CANCELLING, np.abs(values[1:]).max(axis=0, initial=0) > _CANCELLING_RATIO * usual)
        background_rows = f"{'up to ' if predictor.segments.by else ''}{count(largest, 'row')}"
        source = "the row's own segment" if predictor.segments.by else others.columns.owner
        notes = pl.DataFrame({"predicted": predicted}).with_columns(note=note_column(causes))
        return Explanation(
            target=predictor.target,
            keys=pl.DataFrame([batch.raw(name).alias(name) for name in shown]),
            values={name: batch.raw(name) for name in predictor.inputs},
            base=values[0],
            parts=parts,
            predicted=predicted,
            notes=notes["note"].to_list(),
            background=f"a background of {background_rows} of {source}",
        )

    def _background(self, both: Batch, rows: Ints, pool: Ints) -> Ints:
        """Of the pool's rows that the model predicts. If there is none, the rows stand in for them."""
        (response,) = self._responses(both, np.full(len(pool), rows[0]), pool, [shapley.NOBODY])
        usable = pool[np.argsort(response, kind="stable")][: np.isfinite(response).sum()]
        usable = usable if len(usable) else rows
        return usable[evenly(len(usable), BACKGROUND_ROWS)]

    def _base_and_parts(self, both: Batch, rows: Ints, background: Ints) -> Floats:
        """Shape (1 + inputs, rows). Shapley values are linear in the game, so the games are averaged."""
        predictor, inputs = self.predictor, self._players
        own, other = np.repeat(rows, len(background)), np.tile(background, len(rows))
        responses = self._responses(both, own, other, self._coalitions)
        dividends = shapley.dividends_of(dict(zip(self._coalitions, responses, strict=True)))
        offset = np.repeat(predictor.offset(mixed(both, rows)), len(background))
        value = partial(predictor.on_target_scale, offset=offset, floored=self._enumerates)
        if self._enumerates:
            parts = shapley.by_definition(dividends, inputs, value)
        else:
            parts = (shapley.of_product if predictor.is_log else shapley.of_sum)(dividends, inputs)
        games = np.vstack([value(dividends[shapley.NOBODY]), parts])
        return np.asarray(games.reshape(len(games), len(rows), len(background)).mean(axis=2))

    def _responses(self, both: Batch, own: Ints, other: Ints, coalitions: Sequence[InputSet]) -> Floats:
        """Shape (coalitions, games): a coalition has its inputs from `own`, and the rest from `other`."""
        at_once, responses = max(_CELLS_AT_ONCE // max(len(own) * len(both.columns), 1), 1), []
        for first in range(0, len(coalitions), at_once):
            some = coalitions[first : first + at_once]
            donors = {
                both.columns[name].name: np.concatenate(
                    [own if self._player(name) in inputs else other for inputs in some]
                )
                for name in self.predictor.inputs
            }
            response = self.predictor.response(mixed(both, np.tile(own, len(some)), donors))
            responses.append(response.reshape(len(some), len(own)))
        return np.concatenate(responses)

    def _player(self, name: str) -> str:
        return self.nested_in.get(name, name)

    @cached_property
    def _players(self) -> list[str]:
        """The inputs that get a Shapley value."""
        return [name for name in self.predictor.inputs if name not in self.nested_in]

    @property
    def _enumerates(self) -> bool:
        return len(self._players) <= MAX_ENUMERATED

    @property
    def _values_a_game(self) -> int:
        inputs = len(self._players)
        return int(2**inputs) if self._enumerates else len(self._coalitions) + inputs * shapley.MAX_NODES

    @cached_property
    def _coalitions(self) -> list[InputSet]:
        if (widest := max(map(len, self.predictor.input_sets), default=0)) > MAX_ENUMERATED:
            raise InputError(
                f"a term of this model has {widest} inputs, and explain takes up to {MAX_ENUMERATED} in one."
            )
        return shapley.coalitions(frozenset(map(self._player, names)) for names in self.predictor.input_sets)

    @cached_property
    def _product_steps(self) -> int:
        if self._enumerates or not self.predictor.is_log:
            return 0
        steps = shapley.product_steps(self._coalitions, MAX_PRODUCT_STEPS)
        if steps > MAX_PRODUCT_STEPS:
            raise InputError(
                "too many of this model's inputs interact with each other for exact parts of a log target. "
                f"Fit it with fewer interactions, or with at most {MAX_ENUMERATED} inputs."
            )
        return steps
