import pandas as pd
import polars as pl
import pytest

from pipeline.dataset import dates
from pipeline.errors import InputError

MOMENTS = pd.date_range("2022-01-05 07:30", periods=40, freq="223h")


def chosen(*partitions):
    parts = [pl.Series(values) for values in partitions]
    patterns = dates.candidates(parts[0])
    return dates.choose_format("d", patterns, (dates.try_formats(part, patterns) for part in parts))


@pytest.mark.parametrize(
    "written",
    [
        "%Y-%m-%dT%H:%M:%S",
        "%d/%m/%Y %H:%M",
        "%m/%d/%Y %I:%M %p",
        "%d.%m.%y",
        "%Y%m%d",
        "%d %b %Y",
        "%B %d, %Y",
    ],
)
def test_a_format_is_found_and_reads_the_dates_back(written):
    text = MOMENTS.strftime(written).tolist()
    assert (
        dates.parse(pl.Series(text), chosen(text)).to_list() == pd.to_datetime(text, format=written).tolist()
    )


def test_a_later_partition_settles_day_or_month_first():
    early = ["5/8/2022", "1/2/2023"]
    assert (chosen(early, ["25/02/2023"]), chosen(early, ["02/25/2023"])) == ("%d/%m/%Y", "%m/%d/%Y")
    with pytest.raises(InputError, match=r"day-first and month-first.*--date-format"):
        chosen(early)
    with pytest.raises(InputError, match="is not a date like"):
        chosen(early, ["25/02/2023", "02/25/2023"])


def test_zero_dates_are_missing():
    text = ["2016-03-01", "0000-00-00", "2016-00-00", "", None]
    assert dates.parse(pl.Series(text), chosen(text)).null_count() == 4


@pytest.mark.parametrize(
    "values", [["Shoes", "Toys"], ["1001-01", "1002-07"], ["27500214", "31000101"], ["1.5"]]
)
def test_codes_are_no_dates(values):
    assert dates.candidates(pl.Series(values)) == []
