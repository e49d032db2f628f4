"""Robust (HC1) and clustered (CR1) covariances. A robust one is clustered with each row a cluster of its own.

All is in the coordinates z = F'x of a `Fit`, in which X'WX is the identity.
A cluster's score is the sum of w e z.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from pipeline.dataset.hashing import comparable, quick
from pipeline.dataset.rows import Batch
from pipeline.dataset.sorting import sort
from pipeline.dataset.spool import partition_rows
from pipeline.fitting.accumulate import Training, encode
from pipeline.fitting.grouping import Portion
from pipeline.linalg.arrays import Floats, Ints, outer_by_run, run_starts, windows
from pipeline.model.encoder import Encoder
from pipeline.model.fit import Fit

_LABELS = ["group", "cluster", "cell"]


@dataclass(frozen=True, kw_only=True)
class Meat:
    clusters: Floats  # shape (groups,)
    scores: Floats  # shape (groups, width, width): the sum of each score times itself
    cell_squares: Floats  # shape (cells,): the sum over clusters of t^2, for t the sum of w e in the cell
    cell_scores: Floats  # shape (cells, width): the sum over clusters of t times the score


@dataclass(frozen=True)
class _Sums:
    """One partition's share of a `Meat`: for a portion's groups, and for the cells that it holds."""

    clusters: Floats
    scores: Floats
    cells: pl.DataFrame | None  # a cell, its sum of t², and then its sums of t times the score


def meat(training: Training, fit: Fit, portions: list[Portion], cluster: str | None) -> Meat:
    groups, width = fit.estimable.shape
    cell_count = 0 if fit.fixed_effects is None else len(fit.fixed_effects.keys)
    total = Meat(
        clusters=np.zeros(groups),
        scores=np.zeros((groups, width, width)),
        cell_squares=np.zeros(cell_count),
        cell_scores=np.zeros((cell_count, width)),
    )
    for portion in portions:
        for sums in _of_partitions(training.encoder, fit, portion, cluster):
            total.clusters[portion.groups] += sums.clusters
            total.scores[portion.groups] += sums.scores
            if sums.cells is not None:
                cells = sums.cells["cell"].to_numpy()
                total.cell_squares[cells] += sums.cells["squares"].to_numpy()
                total.cell_scores[cells] += (
                    sums.cells.drop("cell", "squares").to_numpy().reshape(len(cells), width)
                )
    return total


def _of_partitions(encoder: Encoder, fit: Fit, portion: Portion, cluster: str | None) -> Iterator[_Sums]:
    scores = partial(_scores, encoder, fit, portion.grouping.by_segment, cluster)
    sums = partial(_sums, portion.groups, encoder.design.width, fit.fixed_effects is not None)
    if not cluster:
        return portion.rows.map(lambda batch: sums(scores(batch)))
    # A row's score is as wide as the design, however few columns the source has.
    rows = portion.rows.in_parts_of(2 * partition_rows(encoder.design.width + len(_LABELS)))
    pieces = rows.derive(lambda batch: _summed(pl.concat(map(_summed, scores(batch)))))
    # Sorting brings the pieces of each cluster together, however many clusters there are.
    parts = sort(rows.spool, pieces, ["group", "cluster"]) if pieces else []
    return rows.spool.executor.map(lambda part: sums([_summed(part.read()).sort(_LABELS)]), parts)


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


def _sums(groups: slice, width: int, has_cells: bool, frames: Iterable[pl.DataFrame]) -> _Sums:
    """Each frame is sorted by group and cluster, and holds its clusters whole."""
    clusters = np.zeros(groups.stop - groups.start)
    products = np.zeros((len(clusters), width, width))
    cells = []
    for frame in (frame for frame in frames if frame.height):
        cluster: Ints = (
            frame.select(pl.struct("group", "cluster").rle_id()).to_series().to_numpy().astype(np.int64)
        )
        starts = run_starts(cluster)
        scores = np.add.reduceat(frame.drop(*_LABELS, "t").to_numpy().reshape(frame.height, width), starts)
        group = frame["group"].to_numpy()[starts] - groups.start
        np.add.at(clusters, group, 1)
        for window in windows(group, numbers_a_run=width**2):
            products[window.groups] += outer_by_run(window, scores[window.rows].T)
        if has_cells:
            crossed = pl.DataFrame(frame["t"].to_numpy()[:, None] * scores[cluster], orient="row")
            cells.append(frame.select("cell", squares=pl.col("t") ** 2).hstack(crossed))
    return _Sums(clusters, products, pl.concat(cells).group_by("cell").sum() if cells else None)
