"""Robust (HC1) and clustered (CR1) covariances. A robust one is clustered with each row a cluster of its own.

All is in the coordinates z = F'x of a `Fit`, in which X'WX is the identity.
A cluster's score is the sum of w e z.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import partial, reduce

import numpy as np
import polars as pl

from pipeline.dataset.hashing import comparable, quick
from pipeline.dataset.rows import Batch
from pipeline.dataset.sorting import sort
from pipeline.dataset.spool import Part
from pipeline.fitting.accumulate import Training, encode
from pipeline.linalg.arrays import Floats, Ints, outer_by_run, run_starts, windows
from pipeline.model.encoder import Encoder
from pipeline.model.fit import Fit

_LABELS = ["group", "cluster", "cell"]


@dataclass(frozen=True)
class Meat:
    clusters: Floats  # shape (groups,)
    scores: Floats  # shape (groups, width, width): the sum of each score times itself
    cell_squares: Floats  # shape (cells,): the sum over clusters of t^2, for t the sum of w e in the cell
    cell_scores: Floats  # shape (cells, width): the sum over clusters of t times the score

    def __add__(self, other: "Meat") -> "Meat":
        return Meat(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))


def meat(training: Training, fit: Fit, by_segment: bool, cluster: str | None) -> Meat:
    rows = training.rows
    scores = partial(_scores, training.encoder, fit, by_segment, cluster)
    if not cluster:
        return rows.map_reduce(lambda batch: _meat(fit, scores(batch)), Meat.__add__)
    # Sorting brings the pieces of each cluster together, however many clusters there are.
    parts = sort(
        rows.spool, rows.derive(lambda batch: _summed(pl.concat(map(_summed, scores(batch))))), _LABELS[:2]
    )

    def of_part(part: Part) -> Meat:
        return _meat(fit, iter([_summed(part.read()).sort(_LABELS)]))

    return reduce(Meat.__add__, rows.spool.executor.map(of_part, parts))


def _scores(
    encoder: Encoder, fit: Fit, by_segment: bool, cluster: str | None, batch: Batch
) -> Iterator[pl.DataFrame]:
    encoded, chosen = encode(encoder, None, batch)
    sample = encoded.sample(chosen, by_segment)
    pull, cell = sample.weighted(sample.response - fit.predict(sample)), fit.cell(sample)
    if cluster:
        clusters = sample.take(quick([comparable(batch.raw(cluster), batch.columns[cluster].case_sensitive)]))
    else:
        clusters = np.arange(len(pull), dtype=np.uint64)
    labels = pl.DataFrame(
        {
            "group": sample.group,
            "cluster": clusters,
            "cell": sample.group * 0 if cell is None else cell,
            "t": pull,
        }
    )
    yield labels.clear().hstack(pl.DataFrame(np.zeros((0, sample.matrix.width)), orient="row"))
    for window, z in fit.coordinates(sample):
        z = np.where(fit.estimable[sample.group[window.rows]], z, 0.0) * pull[window.rows, None]
        yield labels[window.rows].hstack(pl.DataFrame(z, orient="row"))


def _summed(scores: pl.DataFrame) -> pl.DataFrame:
    return scores.group_by(_LABELS).sum()


def _meat(fit: Fit, frames: Iterator[pl.DataFrame]) -> Meat:
    """Each frame is sorted by group and cluster, and holds its clusters whole."""
    groups, width = fit.estimable.shape
    cells = 0 if fit.fixed_effects is None else len(fit.fixed_effects.keys)
    total = Meat(
        np.zeros(groups), np.zeros((groups, width, width)), np.zeros(cells), np.zeros((cells, width))
    )
    for frame in (frame for frame in frames if frame.height):
        cluster: Ints = frame.select(pl.struct(_LABELS[:2]).rle_id()).to_series().to_numpy().astype(np.int64)
        starts = run_starts(cluster)
        scores = np.add.reduceat(frame.drop(*_LABELS, "t").to_numpy().reshape(frame.height, width), starts)
        group = frame["group"].to_numpy()[starts]
        np.add.at(total.clusters, group, 1)
        for window in windows(group):
            total.scores[window.groups] += outer_by_run(window, scores[window.rows].T)
        if cells:
            cell, t = frame["cell"].to_numpy(), frame["t"].to_numpy()
            np.add.at(total.cell_squares, cell, t**2)
            np.add.at(total.cell_scores, cell, t[:, None] * scores[cluster])
    return total
