"""A sample of the rows, for checks that need no more."""

from collections.abc import Iterable

import polars as pl

from pipeline.dataset.columns import Columns
from pipeline.dataset.rows import Batch, Dataset
from pipeline.dataset.spool import detached


def sample_of(rows: Dataset, names: Iterable[str], size: int) -> Batch:
    """These columns of about `size` rows, drawn evenly from the partitions."""
    wanted = rows.columns.names(names)
    share = size / rows.height

    def of_batch(batch: Batch) -> pl.DataFrame:
        frame = batch.frame(wanted)
        if share >= 1:
            return frame
        drawn = frame.sample(fraction=share, seed=batch.height)
        return detached(drawn) if pl.String in drawn.dtypes else drawn

    columns = Columns(rows.columns.owner, (rows.columns[name] for name in wanted))
    return Batch(columns, pl.concat(rows.map(of_batch)))
