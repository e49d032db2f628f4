import re

import pytest
from alembic.script import ScriptDirectory

from pipeline import migrations
from pipeline.db import schema
from pipeline.db.database import Database
from pipeline.db.migrate import VERSION_TABLE
from tests.faults.checks import assert_failed
from tests.sales import sales


def definitions(db):
    """Each table as the database itself spells it."""
    tables = db.tables() - {VERSION_TABLE}
    if db.is_sqlite:
        found = db.rows("SELECT name, sql FROM sqlite_master")
        return {name: re.sub(r"\s+", " ", sql) for name, sql in found if name in tables}
    return dict(db.rows(f"SHOW CREATE TABLE {name}")[0] for name in tables)


def test_the_declared_revision_is_the_last():
    assert ScriptDirectory(migrations.__path__[0]).get_heads() == [schema.REVISION]


def test_migrations_build_the_declared_schema(db, cli):
    assert cli("db", "upgrade", "--db", db.url).status == 0
    migrated = definitions(db)
    db.execute(*(f"DROP TABLE {name}" for name in db.tables()))
    with Database.at(db.url) as database:
        connection = database.connect()
        with connection, connection.begin():
            schema.metadata.create_all(connection, checkfirst=False)
    assert set(migrated) == set(schema.metadata.tables)
    assert migrated == definitions(db)


@pytest.mark.parametrize("made", [0, 3, len(schema.metadata.tables)])
def test_a_migration_that_was_cut_short_is_taken_up_again(db, cli, made):
    assert cli("db", "upgrade", "--db", db.url).status == 0
    whole = definitions(db)
    db.execute(
        f"DELETE FROM {VERSION_TABLE}", *(f"DROP TABLE {t}" for t in list(schema.metadata.tables)[made:])
    )
    assert not cli("db", "status", "--db", db.url, "--json").json["up_to_date"]
    assert cli("db", "upgrade", "--db", db.url).status == 0
    assert definitions(db) == whole
    assert db.rows(f"SELECT * FROM {VERSION_TABLE}") == [(schema.REVISION,)]


def test_a_users_alembic_version_is_left_alone(db, cli):
    db.put("sales", sales(), key="id")
    db.execute(
        "CREATE TABLE alembic_version (version_num VARCHAR(32))", "INSERT INTO alembic_version VALUES ('ab')"
    )
    assert cli("run", "--db", db.url, "--table", "sales").status == 0
    assert db.rows("SELECT * FROM alembic_version") == [("ab",)]


@pytest.mark.parametrize(
    "command", [("run", "--table", "sales"), ("db", "upgrade"), ("drop", "sales", "--yes")]
)
def test_a_users_pipeline_runs_is_left_alone(db, cli, command):
    db.execute("CREATE TABLE pipeline_runs (model VARCHAR(9))", "INSERT INTO pipeline_runs VALUES ('sales')")
    assert_failed(cli(*command, "--db", db.url), 2, "--results-db")
    assert (db.tables(), db.rows("SELECT * FROM pipeline_runs")) == ({"pipeline_runs"}, [("sales",)])


def test_results_of_a_newer_version_are_refused(db, cli):
    assert cli("db", "upgrade", "--db", db.url).status == 0
    db.execute(f"UPDATE {VERSION_TABLE} SET version_num = '9999'")
    assert_failed(cli("run", "--db", db.url, "--table", "sales"), 2, "newer pipeline")
