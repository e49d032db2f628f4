"""Create the history tables.

MySQL commits each CREATE by itself, so every step must bear being run again after a crash.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.mysql import MEDIUMTEXT

revision = "0001"
down_revision = None

TEXT = sa.Text().with_variant(MEDIUMTEXT(), "mysql")


def upgrade() -> None:
    create(
        "pipeline_runs",
        sa.Column("run_id", sa.Integer, primary_key=True),
        *required(sa.String(64), "model"),
        *required(sa.String(16), "status"),
        *required(sa.DateTime, "started_at"),
        *optional(sa.DateTime, "finished_at"),
        *optional(sa.BigInteger, "rows_read rows_fitted rows_predicted"),
        *optional(TEXT, "seconds error"),
        *required(TEXT, "definition requested origin"),
        *required(sa.Integer, "keep_runs"),
        *required(sa.String(32), "version"),
        *optional(sa.String(64), "fingerprint"),
        *optional(TEXT, "summary profile"),
        sa.UniqueConstraint("model", "run_id", name="pipeline_runs_by_model"),
        sqlite_autoincrement=True,
    )
    create(
        "pipeline_metrics",
        *key(sa.Integer, "run_id position"),
        *required(TEXT, "segment"),
        *required(sa.String(8), "split"),
        *required(sa.String(100), "method"),
        *required(sa.BigInteger, "n"),
        *optional(sa.Double, "mse rmse mae r2 wape bias coverage baseline_rmse baseline_wape"),
    )
    create(
        "pipeline_coefficients",
        *key(sa.Integer, "run_id position"),
        *required(TEXT, "segment term"),
        *optional(sa.Double, "estimate std_error t_value p_value estimate_low estimate_high vif"),
        *optional(TEXT, "note"),
    )
    create(
        "pipeline_diagnostics",
        *key(sa.Integer, "run_id position"),
        *required(TEXT, "segment name"),
        *optional(sa.Double, "statistic p_value"),
        *required(TEXT, "verdict"),
    )
    create(
        "pipeline_costs",
        *key(sa.Integer, "run_id position"),
        *required(sa.Integer, "iteration"),
        *optional(sa.Double, "cost"),
    )
    create(
        "pipeline_documents",
        *key(sa.Integer, "run_id"),
        *key(sa.String(16), "name"),
        *key(sa.Integer, "position"),
        *required(TEXT, "piece"),
    )
    create(
        "pipeline_storage",
        *key(sa.String(16), "token"),
        *required(sa.String(64), "model"),
        *required(sa.Integer, "run_id"),
        *optional(sa.String(64), "prefix"),
        *required(sa.String(16), "state"),
        *required(TEXT, "spool"),
        *optional(TEXT, "layout"),
    )
    create("pipeline_batches", *key(sa.String(16), "token"), *key(sa.Integer, "batch"))


def create(name: str, *parts: Any, **options: Any) -> None:
    op.create_table(
        name, *parts, if_not_exists=True, mysql_engine="InnoDB", mysql_collate="utf8mb4_bin", **options
    )


def key(kind: Any, names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, primary_key=True, autoincrement=False) for name in names.split()]


def required(kind: Any, names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names.split()]


def optional(kind: Any, names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name in names.split()]
