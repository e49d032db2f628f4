"""What a peer is asked to do, and how it answers."""

import json
import os
import sys
from typing import NamedTuple

VARIABLE = "BENCHMARK_TASK"

# {segment: {term: (estimate, standard error or None)}}, with the pipeline's names; "" is the whole table.
Fits = dict[str, dict[str, tuple[float, float | None]]]


class Task(NamedTuple):
    url: str
    table: str
    key: str
    key_type: str
    target: str
    numbers: list[str]
    categories: list[str]
    output: str
    by: str | None = None
    factor: str | None = None
    fit_where: str = "TRUE"
    sort: bool = False
    careful: bool = False  # whether readers must see all of the old rows or all of the new

    @staticmethod
    def given() -> "Task":
        return Task(**json.loads(os.environ[VARIABLE]))

    @property
    def group(self) -> str | None:
        return self.by or self.factor

    @property
    def fresh_output(self) -> list[str]:
        columns = f"{self.key} {self.key_type} PRIMARY KEY, actual DOUBLE, predicted DOUBLE"
        return [f"DROP TABLE IF EXISTS {self.output}", f"CREATE TABLE {self.output} ({columns})"]


def answer(fits: Fits) -> None:
    sys.stdout.write(json.dumps(fits))
