"""The failures of a database that a caller may want to tell apart, whichever engine reports them."""

from typing import Self

from pipeline.errors import InputError, TryAgain


class Busy(TryAgain):
    """A lock wait or a deadlock: the transaction may be repeated."""


class NoFreeConnection(TryAgain):
    """The server or the account has as many connections as it may."""


class Held(TryAgain):
    """A named lock that another command has."""

    @classmethod
    def of(cls, name: str) -> Self:
        return cls(f"another run holds {name}. Try again when it has finished.")


class Duplicate(InputError):
    """A key that the table already holds. `value` is the key as the server quoted it."""

    def __init__(self, message: str, value: str = "") -> None:
        super().__init__(message)
        self.value = value


class NoSuchTable(InputError):
    """The source that a job names does not exist."""


class BadStatement(InputError):
    """The database refused a statement for what it says: a syntax error, an unknown name, a missing grant."""


class BrokenView(BadStatement):
    """A view that cannot be read: a table of it is gone, or the right to read one."""


class OrphanedView(BrokenView):
    """The account that made a view, and whose rights it uses, is gone."""


class UnknownCollation(BadStatement):
    """A collation of another kind of server."""


class TooWide(BadStatement):
    """More columns than one table holds."""
