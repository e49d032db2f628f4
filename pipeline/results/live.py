"""The sums behind a run's live metrics, which cover all the rows that `predict` has added to it."""

import numpy as np
import orjson
from sqlalchemy import Connection

from pipeline.results import figures
from pipeline.score.error_sums import ErrorSums

_DOCUMENT = "live"


def add(connection: Connection, run_id: int, errors: ErrorSums) -> ErrorSums:
    """Add `errors` to the run's stored sums, and return the total."""
    if earlier := figures.read_document(connection, run_id, _DOCUMENT):
        errors += _from_json(earlier)
    figures.delete_documents(connection, run_id, name=_DOCUMENT)
    figures.write_document(connection, run_id, _DOCUMENT, _to_json(errors))
    return errors


def _to_json(sums: ErrorSums) -> str:
    """A list for each segment. The order within it is the stored format."""
    columns = [
        *(sums.n, sums.weight, sums.squared, sums.absolute, sums.error, sums.size),
        *(sums.offset, sums.offset_squared, sums.intervals, sums.covered),
        *(sums.baseline_squared, sums.baseline_absolute),
    ]
    return orjson.dumps(np.column_stack(columns).tolist()).decode()


def _from_json(text: str) -> ErrorSums:
    columns = np.array(orjson.loads(text), np.float64).T
    return ErrorSums(
        n=columns[0],
        weight=columns[1],
        squared=columns[2],
        absolute=columns[3],
        error=columns[4],
        size=columns[5],
        offset=columns[6],
        offset_squared=columns[7],
        intervals=columns[8],
        covered=columns[9],
        baseline_squared=columns[10],
        baseline_absolute=columns[11],
    )
