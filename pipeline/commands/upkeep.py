"""`pipeline rollback`, `pipeline drop` and `pipeline db`."""

from pipeline.db.address import Address
from pipeline.results.store import ResultStore
from pipeline.results.upkeep import RolledBack


def rollback(name: str, to: int | None, url: str) -> RolledBack:
    with ResultStore.at(url) as store:
        return store.rollback(name, to)


def drop(name: str, url: str) -> str:
    with ResultStore.at(url) as store:
        return store.drop(name)


def upgrade(url: str) -> tuple[Address, str | None]:
    """The database, and the revision that it had."""
    with ResultStore.at(url, create=True) as store:
        return store.database.address, store.upgrade()


def status(url: str) -> tuple[Address, str | None]:
    """The database, and its revision."""
    with ResultStore.at(url, read_only=True) as store:
        return store.database.address, store.revision()
