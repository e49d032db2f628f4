"""What a database holds: its tables and views."""

from sqlalchemy import Connection

from pipeline.db.backend import Catalog
from pipeline.db.database import backend_of

MAX_NAME = 64


def catalog(connection: Connection) -> Catalog:
    return backend_of(connection).catalog(connection)
