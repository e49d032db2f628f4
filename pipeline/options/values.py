"""Readers of an option's value. Each checks it and gives it its type, or raises a ValueError.

The error's text continues a sentence that begins with the option's name.
"""

import datetime
import math
import os
import re
from collections.abc import Callable, Iterable
from typing import Any

from pipeline.options.gates import Gate

_NAME = re.compile(r"\s*(?:`((?:[^`]|``)+)`\s*(?=,|$)|([^,]+))")


def text(value: object) -> str:
    if isinstance(value, datetime.date | os.PathLike):
        return str(value)
    if not isinstance(value, str) or not value.strip():
        raise ValueError(f"takes text, not {value!r}.")
    if re.search("[\0\ud800-\udfff]", value):
        raise ValueError("holds bytes that are no UTF-8 text.")
    return value


def moment(value: object) -> str:
    return str(value) if isinstance(value, int | float) else text(value)


def names(value: object) -> tuple[str, ...]:
    if isinstance(value, str):
        value = [quoted.replace("``", "`") or bare.strip() for quoted, bare in _NAME.findall(text(value))]
        if not value:
            raise ValueError("takes column names.")
    if not isinstance(value, Iterable):
        raise ValueError(f"takes column names, not {value!r}.")
    return tuple(dict.fromkeys(map(text, value)))


def gates(value: object) -> tuple[str, ...]:
    texts = tuple(map(text, value if isinstance(value, list | tuple) else [value]))
    for gate in texts:
        Gate.parse(gate)
    return texts


def switch(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"takes true or false, not {value!r}.")
    return value


def choice(*choices: str) -> Callable[[object], str]:
    def read(value: object) -> str:
        if not isinstance(value, str) or value.lower() not in choices:
            raise ValueError(f"is one of {', '.join(choices)}, not {value!r}.")
        return value.lower()

    return read


def std_errors(value: object) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"classic|robust|cluster:.+", value):
        raise ValueError(f"is classic, robust or cluster:COLUMN, not {value!r}.")
    return value


def number(wanted: str, allowed: Callable[[float], bool]) -> Callable[[Any], float]:
    def read(value: Any) -> float:
        try:
            found = math.nan if isinstance(value, bool) else float(value)
        except (TypeError, ValueError, OverflowError):
            found = math.nan
        if not math.isfinite(found) or not allowed(found):
            raise ValueError(f"takes {wanted}, not {value!r}.")
        return found

    return read


def floor(value: object) -> float | str:
    """`auto` is 0 if the target is never negative, and else none."""
    if isinstance(value, str) and value.lower() in ("none", "auto"):
        return value.lower()
    return number("a number, none or auto", math.isfinite)(value)


def whole(low: int, high: int) -> Callable[[Any], int]:
    read = number(f"a whole number from {low} to {high:,}", lambda n: low <= n <= high and n.is_integer())
    return lambda value: int(read(value))
