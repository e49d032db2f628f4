"""The views of a model. They follow a pointer, so they change only when the predictions' layout does."""

import re
from typing import Any

import sqlalchemy as sa

from pipeline.db import schema
from pipeline.db.backend import Backend, Catalog
from pipeline.db.catalog import MAX_NAME
from pipeline.db.database import backend_of, quote
from pipeline.db.failures import BrokenView, OrphanedView
from pipeline.errors import InputError
from pipeline.monitor import log
from pipeline.results.figures import public_columns
from pipeline.results.rows import forecasts
from pipeline.results.rows.storage import LastingTable, owners, table_in_state

_FIGURES = {
    "metrics": schema.metrics,
    "coefficients": schema.coefficients,
    "diagnostics": schema.diagnostics,
    "drivers": schema.drivers,
}
# A run is refused if a user's table has one of these names. It does without the other views.
_ESSENTIAL = ("predictions", "metrics", "coefficients", "diagnostics")
_TYPICAL_COLUMNS = {
    "predictions": "predicted_low",
    "metrics": "baseline_rmse",
    "coefficients": "estimate_low",
    "diagnostics": "verdict",
    "drivers": "importance",
    "forecasts": "steps_ahead",
}
# An alias in each view's definition, which tells it from a user's view of the same name.
_MARK = "pipeline_owned"
MAX_PREFIX = MAX_NAME - len("_coefficients")


def check_prefix(prefix: str) -> None:
    if len(prefix) > MAX_PREFIX:
        raise InputError(
            f'"{prefix}" is too long to name views after. Pass a --name of up to {MAX_PREFIX} characters.'
        )
    if re.search("[\0-\x1f\U00010000-\U0010ffff]", prefix):
        raise InputError(f"{prefix!r} holds a character that no view's name can. Pass another --name.")


class Views:
    """Those whose names begin with `prefix`: a model's own, or the one that `predict --from` publishes."""

    def __init__(self, connection: sa.Connection, *, model: str, prefix: str) -> None:
        self._connection = connection
        self._backend = backend_of(connection)
        self._catalog: Catalog = self._backend.catalog(connection)
        self._model = model
        self._prefix = prefix

    def check_free(self) -> None:
        """Refuse names that a user's table or view has, or another model's."""
        owner = owners(self._connection).get(self._prefix.lower())
        if owner and owner != (self._model, self._prefix):
            raise InputError(f"{owner[1]}_predictions belongs to the model {owner[0]}. Pass another --name.")
        for suffix in _ESSENTIAL if self._prefix == self._model else ["predictions"]:
            if self._is_foreign(suffix):
                raise InputError(
                    f"{self._find(suffix)} exists, and the pipeline did not create it. Pass another --name."
                )

    def shown_run(self) -> int | None:
        """The run whose rows the view of predictions gives. None if it is empty, missing or broken.

        The caller knows that the pipeline has published under this prefix.
        """
        if not self._find("predictions") or self._is_foreign("predictions", has_published=True):
            return None
        try:
            run_id: int | None = self._connection.scalar(self._first_run_id())
        except BrokenView:
            return None
        return run_id

    def may_read(self, table: LastingTable) -> bool:
        """Whether the table's view reads it, or has a definition that this account cannot see."""
        if not (name := self._find(table.role)):
            return False
        definition = self._backend.view_definition(self._connection, name)
        return not definition or table.name in definition

    def switch_to(self, table: LastingTable) -> None:
        """Make the view of predictions read this table, whose pointer must be committed.

        Where DDL is outside transactions, a reader's snapshot may be older than the table's rows and pointer,
        and yet meet the new view. So the view also reads a seal: an empty table that is made just before it.
        Such a reader gets MySQL's retryable error 1412 for the seal, in place of an empty result.
        """
        select = predictions_select(table, self._backend, _pointer(table))
        if not self._backend.transactional_ddl:
            seal = sa.Table(
                table.seal, sa.MetaData(), sa.Column("n", sa.Integer, primary_key=True, autoincrement=False)
            )
            if table.state != "shown":
                self._connection.exec_driver_sql(f"DROP TABLE IF EXISTS {table.seal}")
            self._backend.create_table(self._connection, seal)
            select = select.where(~sa.exists(sa.select(seal.c.n)))
        self._define("predictions", select)

    def complete(self, *, anew: bool = False) -> None:
        """Create those that are missing or broken, or all of them `anew`."""
        table = table_in_state(self._connection, self._prefix, "shown")
        if table and (anew or not self._works("predictions")):
            self.switch_to(table)
        if not table or not table.is_of_model:
            return
        for suffix, figures in _FIGURES.items():
            if anew or not self._works(suffix):
                self._define(suffix, self._figures_select(figures))
        upcoming = table_in_state(self._connection, self._prefix, "next", "forecasts")
        kept = upcoming or table_in_state(self._connection, self._prefix, "shown", "forecasts")
        if kept and (upcoming or not self._works("forecasts")):
            self._define("forecasts", forecasts.view_select(kept, self._backend, _MARK))
            kept.mark_shown(self._connection)

    def drop(self) -> None:
        others = [*_FIGURES, "forecasts"] if self._prefix == self._model else []
        for suffix in [*others, "predictions"]:
            if (name := self._find(suffix)) and not self._is_foreign(suffix):
                self._backend.drop_view(self._connection, name)

    def _figures_select(self, figures: sa.Table) -> sa.Select[Any]:
        """They ask the predictions for their run, so that replacing that one view switches them all.

        The pointer says it where a run has stored no predictions.
        """
        rows = figures.alias(_MARK)
        pointer = sa.select(schema.tables.c.run_id).filter_by(role="predictions", state="shown")
        pointer = pointer.where(
            schema.tables.c.prefix == sa.literal_column(self._backend.literal(self._prefix))
        )
        run_id = sa.func.coalesce(self._first_run_id().scalar_subquery(), pointer.scalar_subquery())
        listing = [rows.c[name] for name in public_columns(figures)]
        select = sa.select(*listing).where(rows.c.run_id == run_id).order_by(rows.c.position)
        # Left to its statistics, MariaDB would scan the run's rows for each row that it joins them to.
        return select.with_hint(rows, f"FORCE INDEX ({figures.name}_by_segment)", "mysql")

    def _first_run_id(self) -> sa.Select[Any]:
        name = sa.quoted_name(self._find("predictions") or f"{self._prefix}_predictions", quote=True)
        return sa.select(sa.table(name, sa.column("run_id")).alias("shown").c.run_id).limit(1)

    def _define(self, suffix: str, select: sa.Select[Any]) -> None:
        name = f"{self._prefix}_{suffix}"
        if self._is_foreign(suffix):
            log.warning("there is no view %s, since the pipeline did not create what has that name.", name)
        else:
            self._backend.define_view(self._connection, name, select)

    def _works(self, suffix: str) -> bool:
        """A view is broken if its table is gone, or the account that made it, whose rights it uses."""
        if not (name := self._find(suffix)) or self._is_foreign(suffix):
            return False
        try:
            self._columns(name)
        except BrokenView:
            return False
        return True

    def _columns(self, name: str) -> set[str]:
        return set(self._connection.exec_driver_sql(f"SELECT * FROM {quote(name)} LIMIT 0").keys())

    def _find(self, suffix: str) -> str | None:
        return self._catalog.find(f"{self._prefix}_{suffix}")

    def _is_foreign(self, suffix: str, *, has_published: bool = False) -> bool:
        """Whether a user's table or view has the name."""
        if not (name := self._find(suffix)):
            return False
        if not self._catalog.is_view[name]:
            return True
        if definition := self._backend.view_definition(self._connection, name):
            return _MARK not in definition
        # MySQL hides a definition from other accounts without SHOW VIEW. Records and columns then decide.
        if not has_published and self._prefix.lower() not in owners(self._connection):
            return True
        try:
            return not {"run_id", _TYPICAL_COLUMNS[suffix]} <= self._columns(name)
        except OrphanedView:
            return False
        except BrokenView:
            # Only the essential names are known to have been free when the model began.
            return suffix not in _ESSENTIAL


def predictions_select(table: LastingTable, backend: Backend, slot: sa.ScalarSelect[Any]) -> sa.Select[Any]:
    """One slot's rows. With the slot in a subquery, a look-up or a join still goes by the primary key."""
    rows = table.layout.table(table.name, backend).alias(_MARK)
    return sa.select(*table.layout.public_columns(rows, backend)).where(rows.c.slot == slot)


def _pointer(table: LastingTable) -> sa.ScalarSelect[Any]:
    return sa.select(schema.tables.c.slot).filter_by(token=table.token).scalar_subquery()
