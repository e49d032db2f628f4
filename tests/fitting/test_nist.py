"""NIST's 11 certified least squares problems, from MySQL through the command line."""

import re

import numpy as np
import pandas as pd
import pytest

from pipeline.extract import scan

pytestmark = pytest.mark.reference

FORMULAS = {
    "Norris": "y ~ x1",
    "Pontius": "y ~ poly(x1, 2)",
    "NoInt1": "y ~ x1 - 1",
    "NoInt2": "y ~ x1 - 1",
    "Filip": "y ~ poly(x1, 10)",
    "Longley": "y ~ x1 + x2 + x3 + x4 + x5 + x6",
    **{f"Wampler{i}": "y ~ poly(x1, 5)" for i in range(1, 6)},
}
# A seed for the order of the rows (None: the file's), the rows in a partition, and whether they come in bulk.
READINGS = [(None, 1000, False), (1, 1, False), (2, 7, False), (3, 16, True)]


def read(path):
    lines = path.read_text().splitlines()
    certified = [line.split()[1:] for line in lines[:60] if re.match(r"\s*B\d+\s", line)]
    rows = [[float(value) for value in line.split()] for line in lines[60:] if line.strip()]
    frame = pd.DataFrame(rows, columns=["y", *(f"x{i}" for i in range(1, len(rows[0])))])
    return frame, np.array(certified, float)


def digits(found, certified):
    """NIST's log relative error, which is absolute where the certified value is zero."""
    error = np.abs(found - certified) / np.where(certified == 0, 1, np.abs(certified))
    return -np.log10(np.maximum(error, 1e-15))


@pytest.mark.parametrize("name", FORMULAS)
def test_thirteen_digits(name, mysql, shared, cli, partition_rows, monkeypatch):
    """`make test ARGS='-s -k thirteen_digits'` prints the fewest for coefficients and for errors."""
    frame, certified = read(shared / "nist" / f"{name}.dat")
    found = []
    for seed, size, bulk in READINGS:
        partition_rows(size)
        if bulk:
            monkeypatch.setattr(scan, "SMALL_CELLS", 0)
        table = f"t{size}"
        mysql.put(table, frame if seed is None else frame.sample(frac=1, random_state=seed))
        reply = cli("run", "--db", mysql.url, "--table", table, "--formula", FORMULAS[name], "--json").json
        stored = mysql.frame(f"SELECT * FROM {table}_coefficients").set_index("term")
        terms = [row["term"] for row in reply["coefficients"]]
        found.append(digits(stored.loc[terms, ["estimate", "std_error"]].to_numpy(float), certified))
    fewest = np.min(found, axis=(0, 1))
    print(f"\n{name}: {fewest[0]:.1f} {fewest[1]:.1f}")
    assert fewest.min() >= 13
