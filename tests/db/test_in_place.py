"""An update in place leaves exactly the new rows, or says that it did not."""

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.db.database import Database
from pipeline.db.insert import insert, update_in_place
from pipeline.db.mysql import literals

SCHEMA = {"g": pl.Int64, "k": pl.String, "d": pl.Float64}
KEYS = st.sets(st.tuples(st.integers(-1, 2), st.sampled_from(["a", "b", "c1", "D"])), min_size=1, max_size=12)
VALUES = st.lists(st.none() | st.floats(allow_nan=False, allow_infinity=False), min_size=12, max_size=12)


@pytest.fixture
def overwrite(mysql, monkeypatch):
    """Stores the old rows, and then tries the new ones. Returns whether that worked, and the table's rows."""
    monkeypatch.setattr(literals, "PACKED_ROWS", 1)
    monkeypatch.setattr(literals, "_PACKED_BYTES", 100)
    columns = "n BIGINT, g INT, k VARCHAR(9) COLLATE utf8mb4_general_ci, d DOUBLE"
    mysql.execute(f"CREATE TABLE t ({columns}, PRIMARY KEY (g, k))")

    def work(connection, old, new):
        connection.exec_driver_sql("DELETE FROM t")
        insert(connection, "t", old)
        return update_in_place(connection, "t", new, key=["g", "k"], number="n")

    with Database.at(mysql.url) as database:
        yield lambda old, new: (
            database.transact(lambda connection: work(connection, old, new)),
            mysql.rows("SELECT n, g, k, d FROM t ORDER BY g, k"),
        )


def rows(keys, values, first=1):
    ordered = sorted(keys, key=lambda key: (key[0], key[1].lower()))
    frame = pl.DataFrame([(*key, d) for key, d in zip(ordered, values, strict=False)], SCHEMA, orient="row")
    return frame.with_row_index("n", first).cast({"n": pl.Int64})


@given(KEYS, VALUES, st.integers(1, 50))
def test_the_same_keys_get_the_new_values_and_numbers(overwrite, keys, values, first):
    new = rows(keys, values, first)
    is_done, stored = overwrite(rows(keys, [7.0] * 12, 20), new)
    assert is_done
    assert stored == new.rows()


@given(KEYS, KEYS)
def test_no_row_takes_the_values_of_another_key(overwrite, old_keys, new_keys):
    old, new = rows(old_keys, [-1.0] * 12), rows(new_keys, map(float, range(12)))
    is_done, stored = overwrite(old, new)
    changed = {row[1:] for row in stored if row[3] != -1}
    assert changed <= set(new.drop("n").rows())
    assert is_done == (changed == set(new.drop("n").rows()))


@pytest.mark.parametrize("middle", ["c1", "B"])
def test_one_other_key_or_spelling_between_the_same_ends_is_noticed(overwrite, middle):
    old = rows([(0, "a"), (0, "b"), (0, "D")], [1.0, 2.0, 3.0])
    is_done, stored = overwrite(old, rows([(0, "a"), (0, middle), (0, "D")], [4.0, 5.0, 6.0]))
    assert not is_done
    assert stored[1] == (2, 0, "b", 2.0)
