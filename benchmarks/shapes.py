"""The tables that the benchmark runs on, generated from a seed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

DAYS = 3 * 365
_UNIT_PRICES = {
    "Books": 15.15,
    "Clothing": 300.08,
    "Cosmetics": 40.66,
    "Food & Beverage": 5.23,
    "Shoes": 600.17,
    "Souvenir": 11.73,
    "Technology": 1050.0,
    "Toys": 35.84,
}
_MALLS = [
    *("Cevahir AVM", "Emaar Square Mall", "Forum Istanbul", "Istinye Park", "Kanyon"),
    *("Mall of Istanbul", "Metrocity", "Metropol AVM", "Viaport Outlet", "Zorlu Center"),
]


@dataclass(frozen=True)
class Shape:
    name: str
    generate: Callable[[np.random.Generator, int], pl.DataFrame]
    numbers: list[str]
    categories: tuple[str, ...] = ()
    target: str = "y"
    key: str = "id"
    key_type: str = "INT"
    has_primary_key: bool = True
    table_options: str = ""

    def frame(self, rows: int) -> pl.DataFrame:
        return self.generate(np.random.default_rng(1), rows)

    def create(self, table: str, frame: pl.DataFrame, sqlite: bool) -> str:
        def kind(name: str, dtype: pl.DataType) -> str:
            if name == self.key and self.has_primary_key:
                return "INTEGER PRIMARY KEY"
            if dtype == pl.Date:
                return "DATE"
            return "INT" if dtype.is_integer() else "DOUBLE" if dtype.is_float() else "TEXT"

        columns = ", ".join(f"{name} {kind(name, dtype)}" for name, dtype in frame.schema.items())
        return f"CREATE TABLE {table} ({columns}) {'' if sqlite else self.table_options}"


def _names(width: int) -> list[str]:
    return [f"x{i + 1}" for i in range(width)]


def _numbers(random: np.random.Generator, rows: int, width: int = 10) -> pl.DataFrame:
    x = random.normal(size=(width, rows))
    y = 3 + random.uniform(0.5, 2, width) @ x + random.normal(size=rows)
    return pl.DataFrame({"id": np.arange(1, rows + 1), **dict(zip(_names(width), x, strict=True)), "y": y})


def _grouped(random: np.random.Generator, rows: int) -> pl.DataFrame:
    """2,000 stores and 5,000 products; fewer only where the rows could not fit them."""
    frame = _numbers(random, rows)
    for name, count in (("store", min(2000, rows // 50)), ("sku", min(5000, rows // 20))):
        group = random.permutation(rows) % count
        effect = pl.Series(random.normal(size=count)[group])
        frame = frame.with_columns(pl.Series(name, 10_000 + group), y=frame["y"] + effect)
    return frame


def _segmented(random: np.random.Generator, rows: int, width: int, rows_each: int) -> pl.DataFrame:
    return _numbers(random, rows, width).with_columns(store=pl.int_range(rows) // rows_each)


def _partly_unknown(random: np.random.Generator, rows: int) -> pl.DataFrame:
    """One target in a hundred is NULL."""
    return _numbers(random, rows).with_columns(y=pl.when(pl.col("id") % 100 > 0).then("y"))


def _daily(random: np.random.Generator, rows: int) -> pl.DataFrame:
    """Three years of each product's sales, with weekdays and a yearly season."""
    product, day = np.divmod(np.arange(rows), DAYS)
    level = random.lognormal(2, 1, product[-1] + 1)[product]
    season = (1 + 0.3 * (day % 7 > 4)) * (1 + 0.2 * np.sin(2 * np.pi * day / 365))
    dates = np.datetime64("2022-01-03") + day
    sales = random.poisson(level * season)
    return pl.DataFrame({"id": np.arange(1, rows + 1), "product": product, "day": dates, "y": sales})


def _lesson(random: np.random.Generator, rows: int) -> pl.DataFrame:
    def pick(levels: list[str]) -> pl.Series:
        return pl.Series(levels).gather(random.integers(len(levels), size=rows))

    def codes(letter: str) -> pl.Series:
        return letter + pl.Series(10**7 + random.choice(9 * 10**7, rows, replace=False)).cast(pl.String)

    category, quantity = pick(list(_UNIT_PRICES)), random.integers(1, 6, rows)
    price = category.replace_strict(_UNIT_PRICES).to_numpy() * quantity * random.lognormal(0, 0.1, rows)
    days = np.arange("2021-01-01", "2023-03-09", dtype="datetime64[D]").tolist()
    return pl.DataFrame(
        {
            "invoice_no": codes("I"),
            "customer_id": codes("C"),
            "gender": pick(["Female", "Male"]),
            "age": random.integers(18, 70, rows),
            "category": category,
            "quantity": quantity,
            "price": price.round(2),
            "payment_method": pick(["Cash", "Credit Card", "Debit Card"]),
            "invoice_date": pick([f"{day.day}/{day.month}/{day.year}" for day in days]),
            "shopping_mall": pick(_MALLS),
        }
    )


NUMERIC = Shape("numeric", _numbers, _names(10))
WIDE = Shape("wide", lambda random, rows: _numbers(random, rows, 50), _names(50))
GROUPED = Shape("grouped", _grouped, _names(10))
UNKNOWN = Shape("unknown", _partly_unknown, _names(10))
WIDE_SEGMENTS = Shape("wide_segments", partial(_segmented, width=58, rows_each=7), _names(58))
MANY_SEGMENTS = Shape("many_segments", partial(_segmented, width=5, rows_each=10), _names(5))
DAILY = Shape("daily", _daily, [])
# Like the real lesson table: no key, no index, TEXT columns, and invoice numbers in no order.
LESSON = Shape(
    "lesson",
    _lesson,
    ["age", "quantity"],
    ("gender", "category", "payment_method", "shopping_mall"),
    target="price",
    key="invoice_no",
    key_type="VARCHAR(16) COLLATE utf8mb3_unicode_ci",
    has_primary_key=False,
    table_options="COLLATE utf8mb3_unicode_ci",
)
