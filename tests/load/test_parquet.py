import datetime
import io
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipeline.errors import InputError
from tests.load.conftest import put


def parquet(**columns: object) -> bytes:
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns), buffer)
    return buffer.getvalue()


def test_columns_keep_their_types(db):
    zone = datetime.timezone(datetime.timedelta(hours=2))
    content = parquet(
        small=pa.array([3], pa.int8()),
        huge=pa.array([2**64 - 1], pa.uint64()),
        gap=[float("nan")],
        price=[Decimal("12345678901234567.89")],
        code=pa.array(["007"]).dictionary_encode(),
        moment=[datetime.datetime(2024, 1, 31, 10, tzinfo=zone)],
        raw=[b"\0\xff"],
        unknown=[None],
    )
    [row] = put(db, content).rows
    assert row[:3] == (3, str(2**64 - 1), None)
    assert [str(value) for value in row[3:6]] == ["12345678901234567.89", "007", "2024-01-31 08:00:00"]
    assert row[6:] == (b"\0\xff", None)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (parquet(x=[[1, 2]]), {}, 'column "x" holds lists'),
        (parquet(x=[1.0, float("inf")]), {}, 'row 2, column "x": "inf" cannot be stored'),
        (parquet(x=pa.array([], pa.int64())), {}, "no rows"),
        (parquet(x=[1])[:-10], {}, "no readable Parquet"),
        (parquet(x=[1]), {"text": "x"}, "--text does not apply to Parquet"),
    ],
    ids=["nested", "infinite", "empty", "cut short", "option"],
)
def test_bad_files_are_named(read, content, options, message):
    with pytest.raises(InputError, match=message):
        read(content, **options)
