"""The history tables, as the migrations leave them. docs/results.md describes those that users query."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    Date,
    DateTime,
    Double,
    Index,
    Integer,
    MetaData,
    String,
    Table,
    Text,
    UniqueConstraint,
)
from sqlalchemy.dialects.mysql import MEDIUMTEXT

REVISION = "0002"

metadata = MetaData()
_TEXT = Text().with_variant(MEDIUMTEXT(), "mysql")
_INDEXED_CHARACTERS = 191


def _table(name: str, *parts: Any, **options: Any) -> Table:
    return Table(name, metadata, *parts, mysql_engine="InnoDB", mysql_collate="utf8mb4_bin", **options)


def _figures(name: str, *columns: Column[Any]) -> Table:
    """`position` keeps a run's rows in their order, since a segment or a term may be too long for a key."""
    key = (Column(part, Integer, primary_key=True, autoincrement=False) for part in ("run_id", "position"))
    return _table(name, *key, *columns)


def _index(table: Table, *texts: str) -> None:
    """So that a run's rows can be joined on these columns. MySQL indexes only the start of a long text."""
    columns = [table.c[name] for name in texts]
    lengths = dict.fromkeys(texts, _INDEXED_CHARACTERS)
    Index(f"{table.name}_by_segment", table.c.run_id, *columns, mysql_length=lengths)


def _doubles(names: str) -> list[Column[Any]]:
    return [Column(name, Double) for name in names.split()]


runs = _table(
    "pipeline_runs",
    Column("run_id", Integer, primary_key=True),
    Column("model", String(64), nullable=False),
    Column("status", String(16), nullable=False),
    Column("started_at", DateTime, nullable=False),
    Column("finished_at", DateTime),
    Column("rows_read", BigInteger),
    Column("rows_fitted", BigInteger),
    Column("rows_predicted", BigInteger),
    Column("seconds", _TEXT),
    Column("error", _TEXT),
    Column("definition", _TEXT, nullable=False),
    Column("requested", _TEXT, nullable=False),
    Column("origin", _TEXT, nullable=False),
    Column("keep_runs", Integer, nullable=False),
    Column("version", String(32), nullable=False),
    Column("fingerprint", String(64)),
    Column("summary", _TEXT),
    Column("profile", _TEXT),
    UniqueConstraint("model", "run_id", name="pipeline_runs_by_model"),
    sqlite_autoincrement=True,
)
metrics = _figures(
    "pipeline_metrics",
    Column("segment", _TEXT, nullable=False),
    Column("split", String(8), nullable=False),
    Column("method", String(100), nullable=False),
    Column("n", BigInteger, nullable=False),
    *_doubles("mse rmse mae r2 wape bias coverage baseline_rmse baseline_wape"),
)
coefficients = _figures(
    "pipeline_coefficients",
    Column("segment", _TEXT, nullable=False),
    Column("term", _TEXT, nullable=False),
    *_doubles("estimate std_error t_value p_value estimate_low estimate_high vif"),
    Column("note", _TEXT),
)
diagnostics = _figures(
    "pipeline_diagnostics",
    Column("segment", _TEXT, nullable=False),
    Column("name", _TEXT, nullable=False),
    *_doubles("statistic p_value"),
    Column("verdict", _TEXT, nullable=False),
)
drivers = _figures(
    "pipeline_drivers",
    Column("segment", _TEXT, nullable=False),
    Column("input", _TEXT, nullable=False),
    *_doubles("importance effect"),
)
costs = _figures("pipeline_costs", Column("iteration", Integer, nullable=False), Column("cost", Double))
_index(metrics, "segment")
_index(coefficients, "segment", "term")
_index(diagnostics, "segment")
_index(drivers, "segment")

# JSON, in pieces that fit any server's packets: a kept run's model, effects and live sums.
documents = _table(
    "pipeline_documents",
    Column("run_id", Integer, primary_key=True, autoincrement=False),
    Column("name", String(16), primary_key=True),
    Column("position", Integer, primary_key=True, autoincrement=False),
    Column("piece", _TEXT, nullable=False),
)
# The lasting tables of predictions and forecasts. `slot` and `run_id` point at the rows that a view shows.
tables = _table(
    "pipeline_tables",
    Column("token", String(16), primary_key=True),
    Column("model", String(64), nullable=False),
    Column("prefix", String(64), nullable=False),
    Column("role", String(16), nullable=False),
    Column("state", String(16), nullable=False),
    Column("layout", _TEXT, nullable=False),
    Column("slot", Integer),
    Column("run_id", Integer),
)
# What a command has written or may have written. It is recorded first, so that a later one can clean up.
writes = _table(
    "pipeline_writes",
    Column("token", String(16), primary_key=True),
    Column("model", String(64), nullable=False),
    Column("run_id", Integer, nullable=False),
    Column("prefix", String(64)),
    Column("state", String(16), nullable=False),
    Column("spool", _TEXT, nullable=False),
    Column("table_token", String(16)),
    Column("slot", Integer),
)
# What came of the periods that were forecast. `series` is a hash of the segment, and of what is measured.
actuals = _table(
    "pipeline_actuals",
    Column("table_token", String(16), primary_key=True),
    Column("period", Date, primary_key=True),
    Column("series", BigInteger, primary_key=True, autoincrement=False),
    Column("actual", Double, nullable=False),
)
