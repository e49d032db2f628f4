"""A SELECT built as a chain of named steps, each of which adds columns to the one before."""

import re
from collections.abc import Mapping

from pipeline.export.sql.dialect import Dialect
from pipeline.export.sql.expressions import indented

# A statement this short costs little however often its steps are computed. Left to merge, it can use the
# source's indexes.
_SHORT = 6000


class Steps:
    """Only the first step and the last see users' names. Between them, columns have names that are safe."""

    def __init__(self, dialect: Dialect, relation: str) -> None:
        self.dialect = dialect
        self.last = relation
        self.columns: list[str] = []
        self._count = 0
        self._pending: dict[str, str] = {}
        self._steps: dict[str, tuple[str, bool]] = {}

    def define(self, hint: str, expression: str) -> str:
        """The name of a new column, which can be used once its step is closed."""
        self._count += 1
        words = re.findall("[a-z][a-z0-9]*", hint.lower()) or ["column"]
        name = f"{'_'.join(words)[:30]}_{self._count}"
        # The first step has users' names, in which a line break must stay as it is.
        self._pending[name] = indented(expression, 4) if self._steps else expression
        return name

    def close(self, purpose: str, fenced: bool = False) -> None:
        if self._pending:
            listing = ["*"] if self._steps else []
            listing += [f"{sql} AS {name}" for name, sql in self._pending.items()]
            body = "SELECT\n    " + ",\n    ".join(listing) + f"\n  FROM {self.last}"
            self.replace(purpose, body, [*self.columns, *self._pending], fenced)
            self._pending = {}

    def replace(self, purpose: str, select: str, columns: list[str], fenced: bool = False) -> None:
        """A step that makes rows of its own."""
        self.last = f"pipeline_{len(self._steps) + 1}_{purpose}"
        self.columns = columns
        self._steps[self.last] = select, fenced

    def select(self, outputs: Mapping[str, str]) -> str:
        """`outputs` has an expression for each quoted name."""
        listing = ",\n  ".join(f"{indented(sql)} AS {name}" for name, sql in outputs.items())
        long = len(listing) + sum(len(select) for select, _ in self._steps.values()) > _SHORT
        fence = f"\n  {self.dialect.fence}"
        steps = (
            f"{name} AS (\n  {select}{fence if fenced or long else ''}\n)"
            for name, (select, fenced) in self._steps.items()
        )
        return "WITH " + ",\n".join(steps) + f"\nSELECT\n  {listing}\nFROM {self.last}"
