"""A mistake gets one short line that names it, and the right exit status."""

import socket

import pytest

from tests.sales import sales


def refused(outcome, status, message):
    errors = [
        line for line in outcome.err.splitlines() if not line[:4].isdigit() and not line.startswith("See")
    ]
    assert (outcome.status, outcome.out) == (status, "")
    assert len(errors) == 1
    assert message in errors[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            ["run", "--table", "retail"],
            'has no table "retail" that this account can read. Did you mean "retails"?',
        ),
        (
            ["run", "--table", "retails", "--target", "prise"],
            'retails has no column "prise". Did you mean "price"?',
        ),
        (["run", "--table", "retails", "--target", "region"], "the target region holds text"),
        (["run", "--table", "retails", "--where", "nope > 1"], "--where cannot be read"),
        (["run", "--query", "DELETE FROM retails", "--name", "q"], "--query cannot be read"),
        (["run", "--query", "SELECT 1"], "--query needs --name"),
        (["run", "--table", "retails", "--holdout", "x"], "--holdout takes a fraction"),
        (["run", "--table", "retails", "--spool", "nowhere"], "is not a folder"),
        (["run", "--table", "retails", "--fromula", "x"], 'Did you mean "--formula"?'),
        (["run", "retails"], "To run a table, write --table retails."),
        (["run"], "name the rows to read"),
        (["run", "--name", "nosuch"], 'there is no model "nosuch"'),
        (["run", "--table", "retails", "--features", "size", "region"], "commas between columns"),
        (["show", "retails"], "holds no results yet"),
        (["predict", "retails", "--key", "id"], "--key needs --from"),
    ],
)
def test_wrong_usage(db, cli, arguments, message):
    db.put("retails", sales(), "id")
    refused(cli(*arguments, "--db", db.url), 2, message)
    assert db.value("SELECT COUNT(*) FROM retails") == 60


def test_an_unknown_model(sqlite, cli):
    sqlite.put("retails", sales(), "id")
    cli("run", "--db", sqlite.url, "--table", "retails")
    for command in ("show", "predict", "rollback", "runs"):
        refused(cli(command, "retail", "--db", sqlite.url), 2, 'no model "retail". Did you mean "retails"?')


def test_wrong_urls_show_no_password(mysql, cli):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        cases = [
            (mysql.server.url(mysql.name, mysql.server.user, "s3cret"), 2, "Access denied"),
            (mysql.server.url("no_such_schema"), 2, "Unknown database"),
            (f"mysql://u:s3cret@127.0.0.1:{unused.getsockname()[1]}/d", 75, "unreachable"),
            ("postgres://u:s3cret@127.0.0.1/d", 2, "not one for MySQL"),
            ("mysql://u:s3cret/d", 2, "the database URL"),
            ("sqlite:///missing.db", 2, "there is no database file"),
        ]
        for url, status, message in cases:
            outcome = cli("run", "--db", url, "--table", "t")
            refused(outcome, status, message)
            assert "s3cret" not in outcome.err


@pytest.mark.parametrize(
    "arguments",
    [
        ["run", "--password", "s3cret"],
        ["run", "-ps3cret"],
        ["run", "--pw=s3cret"],
        ["mysql://u:s3cret@h/d"],
        ["run", "mysql://u:s3cret@h/d", "--db", "sqlite:///x.db"],
    ],
)
def test_a_misplaced_password_is_not_repeated(cli, arguments):
    outcome = cli(*arguments)
    assert outcome.status == 2, outcome.err
    assert "s3cret" not in outcome.err


def test_an_error_under_json(sqlite, cli):
    found = cli("run", "--db", sqlite.url, "--table", "t", "--json").json
    assert found["status"] == "failed"
    assert found["exit_status"] == 2
    assert "no table" in found["error"]
