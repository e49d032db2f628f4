import itertools

import cloudpickle
import pytest

import pipeline
from pipeline.dataset import spool
from pipeline.dataset.executor import Executor


@pytest.fixture
def fit(sqlite):
    """`fit(frame, formula, **options)` stores the frame as a new table, keyed by any `id`, and runs on it."""
    numbers = itertools.count()

    def run(frame, formula=None, **options):
        table = f"t{next(numbers)}"
        sqlite.put(table, frame, "id" if "id" in frame else None)
        return pipeline.run(table, db=sqlite.url, formula=formula, **options)

    return run


@pytest.fixture
def partition_rows(monkeypatch):
    """Sets how many rows a partition holds."""
    return lambda rows: monkeypatch.setattr(spool, "PARTITION_ROWS", rows)


@pytest.fixture(autouse=True)
def _as_on_a_cluster(monkeypatch):
    """Each function that is mapped over partitions arrives as a pickled copy."""
    mapped = Executor.map

    def copying(self, function, *rest, **options):
        return mapped(self, cloudpickle.loads(cloudpickle.dumps(function)), *rest, **options)

    monkeypatch.setattr(Executor, "map", copying)


@pytest.fixture(autouse=True)
def _quiet(recwarn):
    """Whatever the data, numpy must have nothing to say on a user's terminal."""
    yield
    package = pipeline.__path__[0]
    assert [f"{w.filename}:{w.lineno} {w.message}" for w in recwarn if w.filename.startswith(package)] == []
