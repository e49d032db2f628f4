"""What a database holds: its tables and views."""

from dataclasses import dataclass

from sqlalchemy import Connection

from pipeline.db.database import is_sqlite

MAX_NAME = 64


@dataclass(frozen=True)
class Catalog:
    is_view: dict[str, bool]
    ignores_case: bool

    def find(self, name: str) -> str | None:
        """The stored spelling of the table or view that `name` means to the database."""
        if name in self.is_view:
            return name
        if not self.ignores_case:
            return None
        return next((stored for stored in self.is_view if stored.lower() == name.lower()), None)


def catalog(connection: Connection) -> Catalog:
    if is_sqlite(connection):
        query = "SELECT name, type FROM sqlite_master WHERE type IN ('table', 'view')"
        ignores_case = True
    else:
        query = "SHOW FULL TABLES"
        ignores_case = bool(connection.exec_driver_sql("SELECT @@lower_case_table_names").scalar())
    tables = {name: kind.lower() == "view" for name, kind in connection.exec_driver_sql(query)}
    return Catalog(tables, ignores_case)
