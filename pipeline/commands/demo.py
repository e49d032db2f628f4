"""The demo's `retails` table: a year and more of made-up invoices, the same every time."""

import numpy as np
import polars as pl

from pipeline.db import demo_table
from pipeline.db.database import Database

TABLE = demo_table.TABLE
ROWS = 20_000

_UNIT_PRICES = {"Books": 18, "Clothing": 42, "Cosmetics": 26, "Shoes": 58, "Technology": 75, "Toys": 31}
_MALLS = ["Central", "Harbour", "North Gate", "Old Town", "Riverside"]


def generate() -> pl.DataFrame:
    """A price is the quantity times its category's unit price, give or take discounts and age."""
    random = np.random.default_rng(2024)
    days = np.arange("2023-01-02", "2025-12-29", dtype="datetime64[D]")
    busy = (1 + 0.3 * np.cos(np.arange(len(days)) * 2 * np.pi / 365.25)) * np.linspace(1, 1.4, len(days))
    category = random.choice(len(_UNIT_PRICES), ROWS, p=[0.12, 0.32, 0.18, 0.14, 0.09, 0.15])
    age, quantity = random.integers(18, 70, ROWS), random.integers(1, 6, ROWS)
    unit = np.array(list(_UNIT_PRICES.values()))[category]
    return pl.DataFrame(
        {
            "invoice_no": [f"DEMO-{number:05}" for number in range(1, ROWS + 1)],
            "customer_id": [f"C{number}" for number in random.integers(100_000, 108_000, ROWS)],
            "gender": random.choice(["Female", "Male"], ROWS, p=[0.6, 0.4]),
            "age": age,
            "category": np.array(list(_UNIT_PRICES))[category],
            "quantity": quantity,
            "price": ((quantity * unit + 0.4 * age + 30) * random.lognormal(0, 0.12, ROWS)).round(2),
            "payment_method": random.choice(["Cash", "Credit Card", "Debit Card"], ROWS, p=[0.45, 0.35, 0.2]),
            "invoice_date": np.sort(random.choice(days, ROWS, p=busy / busy.sum())),
            "shopping_mall": random.choice(_MALLS, ROWS, p=[0.3, 0.25, 0.2, 0.15, 0.1]),
        }
    )


def prepare(url: str) -> bool:
    """Whether the table had to be created."""
    with Database.at(url, create=True) as database:
        return demo_table.create(database, generate())
