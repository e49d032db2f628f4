"""Seeded tables with known effects."""

import numpy as np
import pandas as pd

ELASTICITIES = {"plain": -1.0, "posh": -2.5}


def brands(rows=400, seed=0, noise=0.3):
    """`expected` is the mean of units, given the price and the brand."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "id": np.arange(rows),
            "brand": np.resize(list(ELASTICITIES), rows),
            "store": random.integers(0, 40, rows),
            "price": np.exp(random.normal(1, 0.3, rows)),
        }
    )
    median = np.exp(6 + frame["brand"].map(ELASTICITIES) * np.log(frame["price"]))
    return frame.assign(
        units=median * np.exp(random.normal(0, noise, rows)), expected=median * np.exp(noise**2 / 2)
    )


def weekly_plan(weeks=80, ahead=4, seed=0):
    """Two stores' sales, with an elasticity of -2, and then rows with a price and no sales."""
    random = np.random.default_rng(seed)
    days = pd.date_range("2023-01-02", periods=weeks + ahead, freq="7D")
    frame = pd.DataFrame({"store": np.repeat(["a", "b"], len(days)), "day": np.tile(days, 2)})
    frame["price"] = np.exp(random.normal(1, 0.15, len(frame))).round(2)
    sales = np.where(frame["store"] == "a", 1000, 3000) / frame["price"] ** 2
    return frame.assign(
        sales=(sales * np.exp(random.normal(0, 0.03, len(frame)))).where(frame["day"] < days[weeks])
    )
