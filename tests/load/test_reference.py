"""Every reference file loads with no options, and agrees with pandas, which is told how to read it."""

import pandas as pd
import pytest

from pipeline.load import load

pytestmark = pytest.mark.reference

FILES = {
    "lessons/color_quality.csv": {},
    "lessons/descent.csv": {},
    "lessons/exercise.csv": {},
    "lessons/quadratic.csv": {},
    "real/Advertising.csv": {},
    "real/Walmart_Store_sales.csv": {"parse_dates": ["Date"]},
    "real/bigmart_train.csv": {},
    "real/superstore_semicolon_decimalcomma.csv": {
        "sep": ";",
        "decimal": ",",
        "encoding": "cp1252",
        "parse_dates": ["Ship Date"],
        "dtype": {"Postal Code": str},
    },
    "real/supermarkt_sales.xlsx": {"header": 3, "usecols": "B:R", "engine": "openpyxl"},
}
TYPES = {"i": {"BIGINT", "INTEGER"}, "f": {"DOUBLE", "REAL"}, "M": {"DATE"}, "O": {"VARCHAR(255)", "TEXT"}}


def test_no_file_is_left_out(shared):
    found = [path for path in shared.rglob("*") if path.suffix in (".csv", ".tsv", ".xls", ".xlsx")]
    assert {path.relative_to(shared).as_posix() for path in found} == set(FILES)


@pytest.mark.parametrize("name", FILES)
def test_rows_types_and_sums(db, shared, name):
    if name.endswith(".csv"):
        expected = pd.read_csv(shared / name, **FILES[name])
    else:
        expected = pd.read_excel(shared / name, **FILES[name])
    expected = expected.rename(columns={"Unnamed: 0": "column_1"})
    loaded = load(shared / name, "t", db.url)
    stored = db.frame("SELECT * FROM t")
    assert [column.name for column in loaded.columns] == list(expected)
    assert loaded.rows == len(stored) == len(expected)
    for column in loaded.columns:
        ours, theirs = stored[column.name], expected[column.name]
        assert ours.isna().tolist() == theirs.isna().tolist()
        if column.name == "Time":
            assert column.type == "TIME"
            assert pd.to_timedelta(ours).tolist() == pd.to_timedelta(theirs.map(str)).tolist()
            continue
        assert column.type in TYPES[theirs.dtype.kind]
        if theirs.dtype.kind == "M":
            ours = pd.to_datetime(ours)
        elif theirs.dtype.kind == "O":
            theirs = theirs.str.strip()
        else:
            assert db.value(f"SELECT SUM(`{column.name}` * 1e0) FROM t") == pytest.approx(theirs.sum(), 1e-12)
        values = theirs.dropna().tolist()
        # Older releases of pandas may miss a double's last digit.
        assert ours.dropna().tolist() == (
            pytest.approx(values, 1e-14) if theirs.dtype.kind == "f" else values
        )
