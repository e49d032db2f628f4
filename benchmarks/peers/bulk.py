"""The fastest ways in and out of a stock server: connectorx, and INSERT ... SELECT."""

from urllib.parse import unquote, urlsplit

import connectorx
import polars as pl
import pymysql

from benchmarks.peers.task import Fits, Task


def query(url: str, sql: str) -> pl.DataFrame:
    # Left alone, connectorx would move to the socket, which no other side uses.
    return connectorx.read_sql(f"{url}?prefer_socket=false", sql, return_type="polars")


def read(task: Task) -> pl.DataFrame:
    """Not the key: the server does the scoring."""
    columns = [task.target, *task.numbers, *task.categories, *filter(None, [task.group])]
    return query(task.url, f"SELECT {', '.join(columns)} FROM {task.table} WHERE {task.fit_where}")


def connect(url: str) -> pymysql.Connection:
    parts = urlsplit(url)
    return pymysql.connect(
        host=parts.hostname,
        port=parts.port,
        user=unquote(parts.username),
        password=unquote(parts.password or "").encode(),
        database=parts.path[1:],
        ssl_disabled=True,
        autocommit=True,
        # Otherwise INSERT ... SELECT locks every row that it reads.
        init_command="SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED",
    )


def store(task: Task, fits: Fits) -> None:
    """A careful script replaces the rows in one transaction. Any other drops the table, which is faster."""
    before = ["BEGIN", f"DELETE FROM {task.output}"] if task.careful else task.fresh_output
    order = f"ORDER BY CAST(s.{task.key} AS BINARY(16))" if task.sort else ""
    with connect(task.url) as connection, connection.cursor() as cursor:
        predicted, join = _by_look_up(task, fits, cursor) if task.group else (_formula(task, fits[""]), "")
        for statement in before:
            cursor.execute(statement)
        cursor.execute(
            f"INSERT INTO {task.output} SELECT s.{task.key}, s.{task.target}, {predicted} "
            f"FROM {task.table} s {join} {order}"
        )
        connection.commit()


def _formula(task: Task, fit: dict) -> str:
    """With an exponent a number is a double, not a slow DECIMAL; as bytes, text needs no collation."""
    parts = [f"{fit['Intercept'][0]:.17e}", *(f"{fit[name][0]:.17e} * s.{name}" for name in task.numbers)]
    for name in task.categories:
        cases = " ".join(f"WHEN '{level}' THEN {effect:.17e}" for level, effect in _levels(fit, name))
        parts.append(f"CASE CAST(s.{name} AS BINARY) {cases} ELSE 0e0 END")
    return " + ".join(parts)


def _by_look_up(task: Task, fits: Fits, cursor: pymysql.cursors.Cursor) -> tuple[str, str]:
    """Thousands of groups are too many for a CASE, so their coefficients go into a keyed table."""
    if task.by:
        columns = ["Intercept", *task.numbers]
        rows = [(int(segment), *(fit[name][0] for name in columns)) for segment, fit in fits.items()]
        predicted = " + ".join(["g.Intercept", *(f"g.{name} * s.{name}" for name in task.numbers)])
    else:
        columns = ["effect"]
        rows = [(int(level), effect) for level, effect in _levels(fits[""], task.factor)]
        predicted = f"{_formula(task, fits[''])} + COALESCE(g.effect, 0e0)"
    table = f"{task.output}_groups"
    cursor.execute(f"CREATE TEMPORARY TABLE {table} (id INT PRIMARY KEY, {' DOUBLE, '.join(columns)} DOUBLE)")
    cursor.executemany(f"INSERT INTO {table} VALUES (%s{', %s' * len(columns)})", rows)
    return predicted, f"LEFT JOIN {table} g ON g.id = s.{task.group}"


def _levels(fit: dict, name: str) -> list[tuple[str, float]]:
    return [(term[len(name) + 1 : -1], b) for term, (b, _) in fit.items() if term.startswith(f"{name}[")]
