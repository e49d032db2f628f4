"""The predictions as CSV."""

import csv
import io
import shutil
import subprocess
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from pipeline.dataset import spool
from tests.sales import sales

RISKY = ["=1+1", "+1+1", "-1+1", "@SUM(1)", "\t=1+2", " =1+3", "\r=1+4", "\uff1d1+1", "-5\n=1+1", "-"]
HARMLESS = ["plain", "a,=1+1", "a;=1+1", 'say "=1+1"', "two\nlines", "Đà Lạt", "-5", "it's"]


def exported(cli, db, *options):
    ran = cli("run", "--db", db.url, "--table", "t", "--name", "m", *options)
    assert ran.status == 0, ran.err
    outcome = cli("export", "m", "--db", db.url, "-o", "m.csv")
    assert outcome.status == 0, outcome.err
    return list(csv.reader(io.StringIO(Path("m.csv").read_bytes().decode(), newline="")))


def with_texts(cli, db):
    texts = RISKY + HARMLESS
    x = np.arange(len(texts), dtype=float)
    db.put("t", pd.DataFrame({"id": range(len(x)), "=name": texts, "x": x, "y": -5 - x**2}), "id")
    return exported(cli, db, "--key", "id,=name", "--formula", "y ~ x")


def test_it_has_the_views_rows_to_the_last_bit(db, cli, monkeypatch):
    frame = sales()
    frame.loc[3, "size"] = None
    db.put("t", frame, "id")
    monkeypatch.setattr(spool, "PARTITION_ROWS", 16)
    header, *rows = exported(cli, db, "--features", "size")
    stored = db.rows(f"SELECT {', '.join(header)} FROM m_predictions ORDER BY id")
    assert len(header) == len(db.rows("SELECT * FROM m_predictions")[0])
    for row, expected in zip(rows, stored, strict=True):
        typed = [type(value)(text) if text else None for text, value in zip(row, expected, strict=True)]
        assert typed == list(expected)
    assert cli("export", "m", "--db", db.url, "--format", "csv").out == Path("m.csv").read_text()


def test_a_file_that_store_scored_leaves_empty_is_remarked_on(sqlite, cli):
    sqlite.put("t", sales(), "id")
    assert len(exported(cli, sqlite, "--store", "scored")) == 1
    assert "--store scored keeps only" in cli("export", "m", "--db", sqlite.url, "--format", "csv").err


def test_only_text_that_could_be_a_formula_is_marked(db, cli):
    header, *rows = with_texts(cli, db)
    names = [row[header.index("'=name")] for row in rows]
    assert names == [f"'{text}" for text in RISKY] + HARMLESS
    assert rows[0][header.index("actual")] == "-5.0"


def test_a_spreadsheet_finds_no_formula_and_keeps_negative_numbers(sqlite, cli):
    office = shutil.which("soffice")
    if not office:
        pytest.skip("LibreOffice is not installed")
    header, *_ = with_texts(cli, sqlite)
    Path("bare.csv").write_text("=1+1\n")
    profile = f"-env:UserInstallation={Path('profile').absolute().as_uri()}"
    command = [office, profile, "--headless", "--convert-to", "xlsx", "m.csv", "bare.csv"]
    subprocess.run(command, check=True, capture_output=True, timeout=300)
    assert openpyxl.load_workbook("bare.xlsx").active["A1"].data_type == "f"
    sheet = openpyxl.load_workbook("m.xlsx").active
    assert not [cell.value for row in sheet for cell in row if cell.data_type == "f"]
    assert sheet.cell(2, header.index("actual") + 1).value == -5


@pytest.mark.mysql
def test_keys_of_mysqls_own_types_keep_their_values(mysql, cli):
    mysql.execute("CREATE TABLE t (n DECIMAL(30, 2), d DATE, b BINARY(2), y DOUBLE, PRIMARY KEY (n, d, b))")
    values = (f"(-12345678901234567890{i}.25, '2024-03-0{i}', x'3D0{i}', {i * i})" for i in range(1, 6))
    mysql.execute(f"INSERT INTO t VALUES {', '.join(values)}")
    header, *rows = exported(cli, mysql, "--formula", "y ~ 1")
    last = dict(zip(header, rows[-1], strict=True))
    assert (last["n"], last["d"], last["b"]) == ("-123456789012345678901.25", "2024-03-01", "3D01")
