"""The views of a model. Replacing `NAME_predictions` is the one commit point: the others follow its run."""

import re

from sqlalchemy import Connection, text

from pipeline.db import schema
from pipeline.db.catalog import MAX_NAME, Catalog, catalog
from pipeline.db.database import backend_of, quote
from pipeline.db.failures import BrokenView
from pipeline.errors import InputError
from pipeline.results.figures import public_columns
from pipeline.results.storage import PredictionTable, owners

_FOLLOWERS = {
    "metrics": schema.metrics,
    "coefficients": schema.coefficients,
    "diagnostics": schema.diagnostics,
}
# An alias in each view's definition, which tells it from a user's view of the same name.
_MARK = "pipeline_owned"
MAX_PREFIX = MAX_NAME - len("_coefficients")


def names(prefix: str, of_model: bool = True) -> list[str]:
    return [f"{prefix}_{suffix}" for suffix in ("predictions", *(_FOLLOWERS if of_model else ()))]


def check_prefix(prefix: str) -> None:
    if len(prefix) > MAX_PREFIX:
        raise InputError(
            f'"{prefix}" is too long to name views after. Pass a --name of up to {MAX_PREFIX} characters.'
        )
    if re.search("[\0-\x1f\U00010000-\U0010ffff]", prefix):
        raise InputError(f"{prefix!r} holds a character that no view's name can. Pass another --name.")


def check_free(connection: Connection, model: str, prefix: str) -> None:
    """Refuse names that a user's table or view has, or another model's."""
    tables, owner = catalog(connection), owners(connection).get(prefix.lower())
    if owner and owner != (model, prefix):
        raise InputError(f"{owner[1]}_predictions belongs to the model {owner[0]}. Pass another --name.")
    for name in filter(None, map(tables.find, names(prefix, prefix == model))):
        if not _is_ours(connection, tables, name, bool(owner)):
            raise InputError(f"{name} exists, and the pipeline did not create it. Pass another --name.")


def shown_run(connection: Connection, model: str) -> int | None:
    """The published run. There is none where the view is missing or broken, or is not the pipeline's."""
    tables = catalog(connection)
    name = tables.find(names(model)[0])
    if not name or not _is_ours(connection, tables, name, True):
        return None
    return _run_in(connection, name)


def may_show(connection: Connection, storage: PredictionTable) -> bool:
    """Whether its view reads its table, or has a definition that this account cannot see."""
    name = storage.prefix and storage.layout and catalog(connection).find(names(storage.prefix)[0])
    if not name:
        return False
    definition = _definition(connection, name)
    return not definition or storage.table in definition


def show(connection: Connection, storage: PredictionTable) -> None:
    assert storage.prefix
    check_free(connection, storage.model, storage.prefix)
    backend = backend_of(connection)
    select = storage.select(backend, _MARK)
    if not backend.transactional_ddl:
        select = select.where(text(f"NOT EXISTS (SELECT 1 FROM {storage.seal})"))
    _define(connection, names(storage.prefix)[0], backend.sql(select))
    if backend.transactional_ddl and storage.is_run:
        complete(connection, storage.model)


def complete(connection: Connection, model: str) -> None:
    """Create those of the other three views that are missing or broken."""
    tables, (predictions, *others) = catalog(connection), names(model)
    for name, table in zip(others, _FOLLOWERS.values(), strict=True):
        found = tables.find(name)
        if not found or (_is_ours(connection, tables, found, True) and not _run_in(connection, found)):
            run = f"SELECT shown.run_id FROM {quote(predictions)} AS shown LIMIT 1"
            listing = ", ".join(map(quote, public_columns(table)))
            _define(connection, name, f"SELECT {listing} FROM {table.name} AS {_MARK} WHERE run_id = ({run})")


def drop(connection: Connection, prefix: str, of_model: bool) -> None:
    tables = catalog(connection)
    for name in filter(None, map(tables.find, reversed(names(prefix, of_model)))):
        if _is_ours(connection, tables, name, prefix.lower() in owners(connection)):
            connection.exec_driver_sql(f"DROP VIEW {quote(name)}")


def _run_in(connection: Connection, view: str) -> int | None:
    """None if the view is broken: its table is gone, or the account that made it, whose rights it uses."""
    try:
        return connection.exec_driver_sql(f"SELECT run_id FROM {quote(view)} LIMIT 1").scalar()
    except InputError as error:
        if not isinstance(error, BrokenView) and "Access denied for user" not in str(error):
            raise
        return None


def _define(connection: Connection, name: str, select: str) -> None:
    backend_of(connection).define_view(connection, name, select)


def _is_ours(connection: Connection, tables: Catalog, name: str, by_history: bool) -> bool:
    """MySQL hides a definition from other accounts without SHOW VIEW. The history then decides."""
    if not tables.is_view[name]:
        return False
    definition = _definition(connection, name)
    return _MARK in definition if definition else by_history


def _definition(connection: Connection, name: str) -> str | None:
    return backend_of(connection).view_definition(connection, name)
