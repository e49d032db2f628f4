"""Where the output of `report` and `export` goes, and what they need."""

import json
import os
import secrets
from pathlib import Path

import pytest

from tests.sales import oracle, sales


@pytest.fixture
def fitted(sqlite, cli):
    sqlite.put("sales", sales(), "id")
    assert cli("run", "--table", "sales", "--db", sqlite.url).status == 0
    return ["--db", sqlite.url]


def test_json_is_the_stored_model(fitted, cli):
    printed = cli("export", "SALES", "--format", "json", *fitted).json
    slopes = dict(zip(printed["terms"], printed["pooled"]["coefficients"][0], strict=True))
    assert slopes["size"] == pytest.approx(oracle(sales()).params["size"], rel=1e-12)
    assert cli("export", "sales", "--format", "json", "--json", *fitted).json["content"] == printed
    told = cli("export", "sales", "-o", "model.JSON", "--json", *fitted).json
    assert json.loads(Path("model.JSON").read_text()) == printed
    size = Path("model.JSON").stat().st_size
    assert told == {"model": "sales", "run_id": 1, "format": "json", "file": "model.JSON", "bytes": size}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["export", "sales"], "--format sql, xlsx, json or csv"),
        (["export", "sales", "-o", "model.txt"], "--format sql, xlsx, json or csv"),
        (["export", "sales", "--format", "xlsx"], "Pass -o"),
        (["export", "sales", "-o", "nowhere/p.csv"], "does not exist"),
        (["export", "sale", "--format", "sql"], 'Did you mean "sales"'),
        (["report", "sales", "-o", "."], "is a folder"),
        (["report", "sales", "-o", "nowhere/r.html"], "does not exist"),
        (["report", "sales", "-o", "r" * 300], "too long"),
    ],
)
def test_wrong_usage(fitted, cli, arguments, message):
    outcome = cli(*arguments, *fitted)
    assert outcome.status == 2, outcome.err
    assert outcome.out == "", outcome.err
    assert message in outcome.err, outcome.err


def test_the_database_is_never_overwritten(fitted, sqlite, cli):
    Path("link.html").symlink_to(sqlite.path)
    for target in (sqlite.path, "link.html", f"{sqlite.path}-wal"):
        for command in (["report"], ["export", "--format", "json"]):
            outcome = cli(*command, "sales", "-o", target, *fitted)
            assert outcome.status == 2, outcome.err
            assert "would overwrite a SQLite database" in outcome.err
    assert sqlite.value("SELECT COUNT(*) FROM sales_predictions") == 60


def test_a_failed_write_leaves_the_old_file_and_nothing_else(fitted, cli, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    Path("model.sql").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    outcome = cli("export", "sales", "-o", "model.sql", *fitted)
    assert outcome.status == 1, outcome.err
    assert "No space left" in outcome.err
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"model.sql": "old"}


def test_a_file_keeps_its_link_and_its_permissions(fitted, cli):
    Path("private.sql").touch(0o600)
    Path("link.sql").symlink_to("private.sql")
    assert cli("export", "sales", "-o", "link.sql", *fitted).status == 0
    assert Path("private.sql").read_text() == cli("export", "sales", "--format", "sql", *fitted).out
    assert Path("private.sql").stat().st_mode & 0o777 == 0o600


def test_a_pipe_is_written_to_and_not_replaced(fitted, cli):
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    assert cli("export", "sales", "--format", "sql", "-o", "pipe", *fitted).status == 0
    assert os.read(reader, 15) == b"-- sales, run 1"
    os.close(reader)


def test_select_is_all_that_they_need(mysql, cli):
    mysql.put("sales", sales(), "id")
    assert cli("run", "--table", "sales", "--features", "size", "--db", mysql.url).status == 0
    user, password = f"reader_{secrets.token_hex(4)}", secrets.token_hex(8)
    mysql.execute(
        f"CREATE USER {user} IDENTIFIED BY '{password}'", f"GRANT SELECT ON {mysql.name}.* TO {user}"
    )
    url = f"mysql://{user}:{password}@{mysql.url.rpartition('@')[2]}"
    try:
        for command, file in (
            ("report", "r.html"),
            *(("export", f"m.{end}") for end in ("sql", "xlsx", "json", "csv")),
        ):
            outcome = cli(command, "sales", "-o", file, "--db", url)
            assert (outcome.status, outcome.err) == (0, "")
            assert password.encode() not in Path(file).read_bytes() + outcome.out.encode()
    finally:
        mysql.execute(f"DROP USER {user}")
