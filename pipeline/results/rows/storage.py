"""Where rows are stored: lasting tables, and the record of what each command wrote to them.

A table of predictions has a slot for each kept run, and a spare one. A run overwrites the spare slot, and is
published by moving the table's pointer there. Pruning makes the oldest run's slot the spare.
"""

import secrets
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Literal, Self

from sqlalchemy import Connection, select

from pipeline.dataset.spool import folder_for
from pipeline.db.schema import tables, writes
from pipeline.results.layout import Layout

Role = Literal["predictions", "forecasts"]
# A view reads the `shown` table, and is about to read the `next`. An `unmade` one may not exist.
TableState = Literal["unmade", "idle", "next", "shown"]
WriteState = Literal["unfinished", "kept", "spare"]


def _new_token() -> str:
    """Random, so that a table or a spool that is named after it can be no user's."""
    return secrets.token_hex(6)


@dataclass(frozen=True, kw_only=True)
class LastingTable:
    """`prefix` begins the name of its view: the model's for a run, another for `predict --from`."""

    token: str
    model: str
    prefix: str
    role: Role
    state: TableState
    layout: Layout
    # The pointer.
    slot: int | None = None
    run_id: int | None = None

    @classmethod
    def register(cls, connection: Connection, *, model: str, prefix: str, role: Role, layout: Layout) -> Self:
        """Record a table that is yet to be created."""
        token = _new_token()
        row = {"token": token, "model": model, "prefix": prefix, "role": role, "layout": layout.to_json()}
        connection.execute(tables.insert().values(state="unmade"), row)
        return cls(token=token, model=model, prefix=prefix, role=role, state="unmade", layout=layout)

    @property
    def name(self) -> str:
        return f"pipeline_{'rows' if self.role == 'predictions' else 'forecasts'}_{self.token}"

    @property
    def seal(self) -> str:
        return f"pipeline_seal_{self.token}"

    @property
    def is_of_model(self) -> bool:
        return self.prefix == self.model

    def marked(self, connection: Connection, state: TableState) -> Self:
        self._update(connection, state=state)
        return replace(self, state=state)

    def pointed_at(self, connection: Connection, write: "Write") -> Self:
        self._update(connection, slot=write.slot, run_id=write.run_id)
        return replace(self, slot=write.slot, run_id=write.run_id)

    def with_layout(self, connection: Connection, layout: Layout) -> Self:
        self._update(connection, layout=layout.to_json())
        return replace(self, layout=layout)

    def mark_shown(self, connection: Connection) -> None:
        for other in lasting_tables(connection, prefix=self.prefix, role=self.role, state="shown"):
            other.marked(connection, "idle")
        self.marked(connection, "shown")

    def forget(self, connection: Connection) -> None:
        connection.execute(tables.delete().filter_by(token=self.token))

    def _update(self, connection: Connection, **values: object) -> None:
        connection.execute(tables.update().filter_by(token=self.token), values)


@dataclass(frozen=True, kw_only=True)
class Write:
    """What one command stores: its spool, and once it has rows to write, a slot of a table.

    `prefix` is None for a `predict` that adds to the published run.
    """

    token: str
    model: str
    run_id: int
    prefix: str | None
    state: WriteState
    spool: Path
    table_token: str | None = None
    slot: int | None = None

    @classmethod
    def new(cls, *, model: str, run_id: int, prefix: str | None, spool_root: str | None) -> Self:
        token = _new_token()
        spool = folder_for(spool_root, token)
        return cls(token=token, model=model, run_id=run_id, prefix=prefix, state="unfinished", spool=spool)

    @property
    def is_run(self) -> bool:
        return self.prefix == self.model

    def register(self, connection: Connection) -> None:
        connection.execute(writes.insert(), {**vars(self), "spool": str(self.spool)})

    def table(self, connection: Connection) -> LastingTable:
        [table] = lasting_tables(connection, token=self.table_token)
        return table

    def given_slot(self, connection: Connection, table: LastingTable) -> Self:
        """With the table's spare slot, or else a new one."""
        others = recorded_writes(connection, table_token=table.token)
        if spare := next((other for other in others if other.state == "spare"), None):
            spare.forget(connection)
            slot = spare.slot
        else:
            taken = {other.slot for other in others}
            slot = next(number for number in count(1) if number not in taken)
        place = {"table_token": table.token, "slot": slot}
        connection.execute(writes.update().filter_by(token=self.token), place)
        return replace(self, table_token=table.token, slot=slot)

    def is_unfinished(self, connection: Connection) -> bool:
        """As last committed. Nobody can change that until the caller's transaction ends."""
        state = select(writes.c.state).filter_by(token=self.token).with_for_update(read=True)
        return bool(connection.scalar(state) == "unfinished")

    def mark(self, connection: Connection, state: WriteState) -> None:
        connection.execute(writes.update().filter_by(token=self.token), {"state": state})

    def forget(self, connection: Connection) -> None:
        connection.execute(writes.delete().filter_by(token=self.token))


def lasting_tables(connection: Connection, **which: object) -> list[LastingTable]:
    rows = connection.execute(select(tables).filter_by(**which)).mappings()
    return [LastingTable(**{**row, "layout": Layout.from_json(row["layout"])}) for row in rows]


def table_in_state(
    connection: Connection, prefix: str, state: TableState, role: Role = "predictions"
) -> LastingTable | None:
    return next(iter(lasting_tables(connection, prefix=prefix, role=role, state=state)), None)


def recorded_writes(connection: Connection, **which: object) -> list[Write]:
    """The newest run's first."""
    rows = connection.execute(select(writes).filter_by(**which).order_by(writes.c.run_id.desc())).mappings()
    return [Write(**{**row, "spool": Path(row["spool"])}) for row in rows]


def kept_runs(connection: Connection, model: str) -> list[Write]:
    return recorded_writes(connection, model=model, prefix=model, state="kept")


def owners(connection: Connection) -> dict[str, tuple[str, str]]:
    """For each prefix that has or had a view, in lower case: its model, and its spelling."""
    query = select(tables.c.model, tables.c.prefix).distinct()
    return {prefix.lower(): (model, prefix) for model, prefix in connection.execute(query)}
