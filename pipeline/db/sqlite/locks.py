"""Named locks as side files, each a database with a write transaction that ends with its process."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from pipeline.db.failures import Held
from pipeline.db.lock import digest
from pipeline.errors import PipelineError


@contextmanager
def holding(database: Path, names: Iterable[str], wait: float) -> Iterator[None]:
    path = database.resolve()
    folder = path.with_name(f"{path.name}-locks")
    folder.mkdir(exist_ok=True)
    with ExitStack() as stack:
        for name in names:
            holder = sqlite3.connect(folder / digest(name), timeout=wait, isolation_level=None)
            stack.enter_context(closing(holder))
            try:
                holder.execute("PRAGMA journal_mode = OFF")
                holder.execute("BEGIN IMMEDIATE")
            except sqlite3.OperationalError as error:
                if error.sqlite_errorname == "SQLITE_BUSY":
                    raise Held.of(name) from None
                raise PipelineError(f"{folder}: {error}") from None
        yield
