"""Seeded tables whose truth is known."""

import numpy as np
import pandas as pd


def inputs(rows, seed=0):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "id": np.arange(rows),
            "a": random.normal(size=rows),
            "b": random.uniform(0, 10, rows),
            "c": random.lognormal(size=rows),
            "k": random.integers(1, 7, rows),
            "g": random.choice(list("pqrs"), rows),
        }
    )


def noise(rows, seed=0):
    return np.random.default_rng([seed, 1]).normal(size=rows)


def additive(frame):
    return 20 + 2 * frame["a"] + frame["b"] / 2 + frame["c"] + frame["k"] + 3 * (frame["g"] == "p")


def bent(rows, seed=0):
    """A curve in b, a slope of a that depends on g, and a k that is a code. c has no effect."""
    frame = inputs(rows, seed)
    slope = frame["g"].map({"p": 3, "q": -2, "r": 0, "s": 1})
    code = np.array([0, 4, -3, 5, 0, -4, 3])[frame["k"]]
    return frame.assign(y=slope * frame["a"] + 4 * np.sin(frame["b"] / 2) + code + noise(rows, seed))


def terms(result):
    return set(result.summary["formula"].split(" ~ ")[1].split(" + "))


def predicted(result):
    return result.predictions().set_index("id")["predicted"].sort_index().astype(float)


def rmse(errors):
    return float(np.sqrt(np.mean(np.square(errors))))
