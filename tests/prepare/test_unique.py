"""Repeats are found in memory and through the spool alike."""

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.commands.context import scratch
from pipeline.dataset.columns import Column, Columns
from pipeline.dataset.rows import Dataset
from pipeline.prepare import unique


@pytest.mark.parametrize("in_memory", [0, 1000])
@given(parts=st.lists(st.lists(st.integers(0, 60), min_size=1, max_size=5), min_size=1, max_size=4))
def test_a_repeat_in_any_partition_is_found(monkeypatch, in_memory, parts):
    monkeypatch.setattr(unique, "IN_MEMORY", in_memory)
    values, columns = (
        [v for part in parts for v in part],
        Columns("t", [Column("k", "integer", "int", "INT")]),
    )
    with scratch() as spool:
        rows = Dataset.of(columns, (pl.DataFrame({"k": part}) for part in parts), spool)
        found = unique.repeated_value(rows, lambda batch: [batch.raw("k")])
    assert values.count(found[0]) > 1 if found else len(set(values)) == len(values)
