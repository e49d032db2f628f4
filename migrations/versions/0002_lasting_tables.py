"""Keep predictions in lasting tables, index segments and terms, and add drivers and forecasts.

Revision 0001 had a table for each run, listed in `pipeline_storage`. MySQL commits each CREATE and DROP by
itself, so every step must bear being run again after a crash, and nothing is dropped until all is copied.
Between two attempts the older version still works, so each attempt copies the rows afresh.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import orjson
import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.mysql import MEDIUMTEXT

from pipeline.db.database import backend_of
from pipeline.db.migrate import name_taken
from pipeline.results import history
from pipeline.results.layout import INDEX_COLUMNS, NUMBER, Layout
from pipeline.results.rows import tables
from pipeline.results.rows.storage import LastingTable, Write, lasting_tables, recorded_writes
from pipeline.results.views import Views

revision = "0002"
down_revision = "0001"

TEXT = sa.Text().with_variant(MEDIUMTEXT(), "mysql")
NAME = sa.String(64)
WORD = sa.String(16)


def upgrade() -> None:
    connection = op.get_bind()
    create_tables()
    index("pipeline_metrics", "segment")
    index("pipeline_coefficients", "segment", "term")
    index("pipeline_diagnostics", "segment")
    index("pipeline_drivers", "segment")
    add_findings(connection)
    if backend_of(connection).catalog(connection).find("pipeline_storage"):
        former = connection.exec_driver_sql("SELECT * FROM pipeline_storage ORDER BY run_id DESC").all()
        release_outdated(connection, former)
        for model, prefix in {(row.model, row.prefix) for row in former}:
            move_view(
                connection,
                model,
                prefix,
                [row for row in former if (row.model, row.prefix) == (model, prefix)],
            )
        for row in former:
            for kind in ("rows", "seal"):
                op.drop_table(f"pipeline_{kind}_{row.run_id}_{row.token}", if_exists=True)
    op.drop_table("pipeline_batches", if_exists=True)
    op.drop_table("pipeline_storage", if_exists=True)


def create_tables() -> None:
    create(
        "pipeline_drivers",
        key("run_id", sa.Integer),
        key("position", sa.Integer),
        required("segment", TEXT),
        required("input", TEXT),
        sa.Column("importance", sa.Double),
        sa.Column("effect", sa.Double),
    )
    create(
        "pipeline_tables",
        key("token", WORD),
        required("model", NAME),
        required("prefix", NAME),
        required("role", WORD),
        required("state", WORD),
        required("layout", TEXT),
        sa.Column("slot", sa.Integer),
        sa.Column("run_id", sa.Integer),
    )
    create(
        "pipeline_writes",
        key("token", WORD),
        required("model", NAME),
        required("run_id", sa.Integer),
        sa.Column("prefix", NAME),
        required("state", WORD),
        required("spool", TEXT),
        sa.Column("table_token", WORD),
        sa.Column("slot", sa.Integer),
    )
    create(
        "pipeline_actuals",
        key("table_token", WORD),
        key("period", sa.Date),
        key("series", sa.BigInteger),
        required("actual", sa.Double),
    )


def add_findings(connection: sa.Connection) -> None:
    """A summary had only the words of its warnings."""
    runs = sa.table("pipeline_runs", sa.column("run_id"), sa.column("summary"))
    for run_id, text in connection.execute(sa.select(runs).where(runs.c.summary.is_not(None))).all():
        summary = orjson.loads(text)
        if "findings" not in summary:
            summary["findings"] = [
                {"severity": "warning", "code": "uncoded", "text": words} for words in summary["warnings"]
            ]
            connection.execute(
                runs.update().where(runs.c.run_id == run_id).values(summary=orjson.dumps(summary).decode())
            )


def release_outdated(connection: sa.Connection, former: Sequence[sa.Row[Any]]) -> None:
    """What an earlier attempt copied, and the older version has since pruned or dropped."""
    tokens, prefixes = {row.token for row in former}, {row.prefix for row in former}
    for write in recorded_writes(connection):
        if write.token in tokens:
            continue
        if write.slot:
            write.mark(connection, "spare")
        else:
            write.forget(connection)
    for table in lasting_tables(connection, state="shown"):
        if table.prefix not in prefixes:
            table.marked(connection, "idle")


def move_view(connection: sa.Connection, model: str, prefix: str | None, former: list[sa.Row[Any]]) -> None:
    """Copy the kept runs of one view, the newest first, and make the view show the run that it showed."""
    shown_id = Views(connection, model=model, prefix=prefix).shown_run() if prefix == model else None
    existing = backend_of(connection).catalog(connection)
    for row in former:
        earlier = next(iter(recorded_writes(connection, token=row.token)), None)
        write = earlier or Write(
            token=row.token,
            model=model,
            run_id=row.run_id,
            prefix=prefix,
            state="unfinished",
            spool=Path(row.spool),
        )
        if not earlier:
            # Unless it is copied, the model's next command clears up after it.
            write.register(connection)
        # A run that replaced the view is published, even if it died before it could say so.
        is_kept = row.state == "kept" or row.run_id == shown_id
        if prefix and is_kept and existing.find(f"pipeline_rows_{row.run_id}_{row.token}"):
            copy_rows(connection, write, prefix, row.layout)
    kept = recorded_writes(connection, prefix=prefix, state="kept")
    if not prefix or not kept:
        return
    shown = next((write for write in kept if write.run_id == shown_id), kept[0])
    shown.table(connection).pointed_at(connection, shown).mark_shown(connection)
    Views(connection, model=model, prefix=prefix).complete(anew=True)


def copy_rows(connection: sa.Connection, write: Write, prefix: str, stored_layout: str) -> None:
    """The rows and their record are committed together."""
    former = layout = Layout.from_json(stored_layout)
    if former.key > INDEX_COLUMNS:
        layout = Layout(columns=former.columns, key=0, numbered=True)
    table = table_for(connection, write, prefix, layout)
    if write.table_token != table.token:
        write = write.given_slot(connection, table)
    connection.exec_driver_sql(f"DELETE FROM {table.name} WHERE slot = {write.slot}")
    copied = [*layout.fields, "actual", "predicted", "margin", "kind", "note"]
    if orjson.loads(stored_layout)["is_log"]:
        copied.append("margin_below")
    values = {"slot": str(write.slot), "run_id": str(write.run_id)} | {name: name for name in copied}
    if layout.numbered:
        values[NUMBER] = NUMBER if former.numbered else "ROW_NUMBER() OVER ()"
    connection.exec_driver_sql(
        f"INSERT INTO {table.name} ({', '.join(values)}) "
        f"SELECT {', '.join(values.values())} FROM pipeline_rows_{write.run_id}_{write.token}"
    )
    backend_of(connection).update_statistics(connection, table.name)
    write.mark(connection, "kept")
    if write.is_run:
        history.end(connection, write.run_id, "published")


def table_for(connection: sa.Connection, write: Write, prefix: str, layout: Layout) -> LastingTable:
    """The one that an earlier attempt chose, if it still serves: the view may already read it."""
    lengths = [(column.length or 0) * (2 if column.kind == "binary" else 1) for column in layout.columns]
    existing = lasting_tables(connection, prefix=prefix)
    for table in sorted(existing, key=lambda table: table.token != write.table_token):
        if table.layout.serves(layout) and table.layout.has_room(lengths, backend_of(connection)):
            return tables.create(table, connection) if table.state == "unmade" else table
    table = LastingTable.register(
        connection, model=write.model, prefix=prefix, role="predictions", layout=layout
    )
    return tables.create(table, connection)


def create(name: str, *columns: sa.Column[Any]) -> None:
    names = [column.name for column in columns]
    op.create_table(name, *columns, if_not_exists=True, mysql_engine="InnoDB", mysql_collate="utf8mb4_bin")
    if list(op.get_bind().exec_driver_sql(f"SELECT * FROM {name} LIMIT 0").keys()) != names:
        raise name_taken(name)


def index(name: str, *texts: str) -> None:
    table = sa.Table(name, sa.MetaData(), sa.Column("run_id"), *map(sa.Column, texts))
    by_segment = sa.Index(f"{name}_by_segment", *table.c, mysql_length=dict.fromkeys(texts, 191))
    backend_of(op.get_bind()).create_index(op.get_bind(), by_segment)


def key(name: str, kind: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True, autoincrement=False)


def required(name: str, kind: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False)
