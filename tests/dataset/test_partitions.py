"""Sorting and hashing, whose results must not depend on how rows are divided."""

from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.dataset import hashing
from pipeline.dataset.sorting import sort

PAIRS = st.tuples(st.none() | st.integers(0, 5), st.none() | st.text("aBé", max_size=2))


def nulls_first(row):
    return [(value is not None, value) for value in row]


@given(st.lists(PAIRS, min_size=1, max_size=30), st.integers(1, 12), st.booleans())
def test_partitions_come_out_in_order_and_equal_rows_together(rows_of, values, size, presorted):
    expected = sorted(values, key=nulls_first)
    frame = pl.DataFrame(expected if presorted else values, {"a": pl.Int64, "b": pl.String}, orient="row")
    rows = rows_of(frame, size)
    parts = [part.read().rows() for part in sort(rows.spool, rows.parts, ["c0", "c1"])]
    assert [row for part in parts for row in part] == expected
    assert all(before[-1] != after[0] for before, after in pairwise(parts))


@given(st.lists(st.none() | st.text(), min_size=1))
def test_a_rows_hash_does_not_depend_on_its_neighbours(values):
    alone = [hashing.stable([pl.Series([value], dtype=pl.String)])[0] for value in values]
    assert hashing.stable([pl.Series(values, dtype=pl.String)]).tolist() == alone


@pytest.mark.parametrize(
    "keys", [range(20_000), [f"I{number:06}" for number in range(20_000)]], ids=["integers", "text"]
)
def test_consecutive_keys_are_spread_evenly(keys):
    hashes = hashing.stable([pl.Series(keys)])
    assert len(set(hashes.tolist())) == 20_000
    # Four standard deviations.
    assert np.abs(np.histogram(hashes / 2.0**64, 10, (0, 1))[0] - 2000).max() < 170
