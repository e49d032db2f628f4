"""A source of rows: what it holds, and the SELECT that reads it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from pipeline.dataset.columns import Columns, listed
from pipeline.dataset.rows import field
from pipeline.db.catalog import catalog
from pipeline.db.database import Database, quote
from pipeline.db.failures import BadStatement, NoSuchTable
from pipeline.errors import InputError, did_you_mean
from pipeline.options.job import Job


@dataclass(frozen=True)
class Source:
    """`expressions` cast each column, on the server, to a type that every reader carries exactly."""

    database: Database
    table: str | None  # None for a view or a query
    relation: str
    where: str | None
    columns: Columns
    expressions: Mapping[str, str]
    unique: Sequence[tuple[str, ...]]

    def select(self, names: Iterable[str], *conditions: str) -> str:
        listing = ", ".join(f"{self._spooled(name)} AS {field(i)}" for i, name in enumerate(names))
        return f"SELECT {listing} FROM {filtered(self.relation, self.where, *conditions)}"

    def _spooled(self, name: str) -> str:
        if self.columns[name].is_instant:
            return self.database.backend.with_instant(quote(name))
        return self.expressions[name]


def relation_of(job: Job) -> str:
    # The line breaks end a comment in the user's SQL.
    return quote(job.table) if job.table else f"(\n{(job.query or '').strip().rstrip('; ')}\n) AS source"


def filtered(relation: str, *conditions: str | None) -> str:
    where = " AND ".join(f"(\n{condition}\n)" for condition in conditions if condition)
    return f"{relation} WHERE {where}" if where else relation


def reflect(database: Database, job: Job) -> Source:
    """Only the job's source options matter."""

    def work(connection: Connection) -> Source:
        table = _base_table(connection, job.table, database) if job.table else None
        backend, relation = database.backend, relation_of(job)
        unique = backend.unique_keys(connection, table) if table else []
        option = "--query" if job.query else job.table
        try:
            described = backend.describe(connection, relation, [name for key in unique for name in key])
            option = "--where"
            if job.where:
                connection.exec_driver_sql(f"SELECT 1 FROM {filtered(relation, job.where)} LIMIT 0").all()
        except BadStatement as error:
            # The server quotes the statement, and so also what was put around the user's part.
            reason = re.sub(r"(?s)\n\)( AS source)? LIMIT 0", "", str(error)).replace("\n", " ")
            raise InputError(f"{option} cannot be read as part of a SELECT. {reason}") from None
        columns = Columns(job.source_name, (column for column, _ in described))
        expressions = {column.name: cast.format(quote(column.name)) for column, cast in described}
        return Source(
            database=database,
            table=table,
            relation=relation,
            where=job.where,
            columns=columns,
            expressions=expressions,
            unique=unique,
        )

    return database.transact(work)


def _base_table(connection: Connection, name: str, database: Database) -> str | None:
    tables = catalog(connection)
    if stored := tables.find(name):
        return None if tables.is_view[stored] else stored
    own = [table for table in tables.is_view if not table.startswith(("pipeline_", "sqlite_"))]
    hint = did_you_mean(name, own) or (f" It has {listed(own)}." if own else "")
    if "." in name:
        hint = " Another schema goes in the URL, or in a --query."
    raise NoSuchTable(f'{database.address.database} has no table "{name}" that this account can read.{hint}')
