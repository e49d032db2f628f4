"""Runs an exported SELECT through a plain driver, and holds it against the stored predictions."""

from contextlib import closing

import numpy as np
import pandas as pd


def sql_modes(db):
    if db.is_sqlite:
        return [None]
    odd = "ANSI,NO_BACKSLASH_ESCAPES,HIGH_NOT_PRECEDENCE,PAD_CHAR_TO_FULL_LENGTH"
    mariadb = ["ORACLE,EMPTY_STRING_IS_NULL"] * ("MariaDB" in db.value("SELECT VERSION()"))
    return ["", odd, "TRADITIONAL,ONLY_FULL_GROUP_BY", *mariadb]


def exported(cli, db, name, *options):
    """Fit the model and return its SELECT."""
    ran = cli("run", "--db", db.url, "--name", name, *options)
    assert ran.status == 0, ran.err
    outcome = cli("export", name, "--db", db.url, "--format", "sql")
    assert outcome.status == 0, outcome.err
    return outcome.out


def scored(db, select, sql_mode=None):
    with closing(db.connect()) as connection, closing(connection.cursor()) as cursor:
        if sql_mode is not None:
            cursor.execute(f"SET SESSION sql_mode = '{sql_mode}'")
        cursor.execute(select)
        frame = pd.DataFrame(
            list(cursor.fetchall()), columns=[c[0] for c in cursor.description], dtype=object
        )
        # A warning would be an error in a strict INSERT ... SELECT.
        if not db.is_sqlite:
            cursor.execute("SHOW WARNINGS")
            assert not cursor.fetchall()
        return frame


def assert_as_stored(db, name, found):
    """The same rows, the same NULLs, and the same values to 1e-9 of a typical one. Returns the values."""
    *keys, last = found.columns
    assert last == "predicted"
    listing = ", ".join("`" + column.replace("`", "``") + "`" for column in found.columns)
    stored = scored(db, f"SELECT {listing} FROM {name}_predictions")

    def arranged(frame):
        rows = sorted(frame.itertuples(index=False), key=lambda row: [str(v).lower() for v in row[:-1]])
        return [str(row[:-1]).lower() for row in rows], np.array([row[-1] for row in rows], float)

    (our_keys, ours), (their_keys, theirs) = arranged(found), arranged(stored)
    assert our_keys == their_keys, keys
    typical = np.nanmedian(np.abs(theirs))
    np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-9 * typical, equal_nan=True)
    return ours


def check(cli, db, name, *options):
    """Under each sql_mode."""
    select = exported(cli, db, name, *options)
    return [assert_as_stored(db, name, scored(db, select, mode)) for mode in sql_modes(db)][-1]
