"""The segments that the `--by` columns make."""

from functools import partial

from pipeline.dataset.rows import Dataset
from pipeline.model.encoder import Segments
from pipeline.model.levels import add_tallies, levels_within_limit, rule_for, tally


def find_segments(rows: Dataset, by: tuple[str, ...]) -> Segments:
    if not by:
        return Segments()
    name = f"--by {','.join(by)}"
    counts = rows.map_reduce(lambda batch: tally(batch.frame(by)), partial(add_tallies, name))
    return Segments(by, levels_within_limit(name, [rule_for(rows.columns[column]) for column in by], counts))
