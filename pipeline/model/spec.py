"""What is to be estimated, and how."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    """Each field is the option of the same name, with columns spelled as the source spells them."""

    formula: str
    weights: str | None = None
    missing: str = "drop"
    unseen: str = "null"
    floor: float | None = None
    interval: str | None = None  # None leaves it to the number of fitted rows
    holidays: str | None = None
    every: str | None = None
    solver: str = "ols"
    learning_rate: float | None = None
    iterations: int | None = None
    ridge: float = 0.0
    robust: bool = False  # whether --std-errors is other than classic
    cluster: str | None = None
