"""Checks of what Python callers pass, which the command line's parser would have made for its users."""

import math
import numbers
from collections.abc import Mapping
from datetime import date, datetime
from decimal import Decimal

from pipeline.errors import InputError
from pipeline.options.job import read_options


def model_name(given: object) -> str:
    if not isinstance(given, str):
        raise InputError(f"a model is named by text, not by {type(given).__name__}.")
    return given


def condition(where: object) -> str | None:
    checked: str | None = read_options({"where": where}).get("where")
    return checked


def column_names(by: object) -> tuple[str, ...]:
    return tuple(read_options({"by": by}).get("by", ()))


def settings(given: object) -> list[tuple[str, str | float]]:
    """From {"price": "+5%"}, or from "price=+5%" or a list of such, as `--set` takes them."""
    texts = [given] if isinstance(given, str) else given
    if isinstance(given, Mapping) and given:
        return [(str(name), _value(name, value)) for name, value in given.items()]
    if isinstance(texts, list | tuple) and texts:
        return [_setting(text) for text in texts]
    raise InputError('say what to change, as in {"price": "+5%"}.')


def _setting(text: object) -> tuple[str, str]:
    name, equals, value = str(text).partition("=")
    if not equals or not name.strip() or not value.strip():
        raise InputError(f'--set takes COLUMN=+5%, COLUMN=-0.5 or COLUMN=VALUE, not "{text}".')
    return name, value


def _value(name: object, value: object) -> str | float:
    import numpy as np

    if isinstance(value, str):
        return value
    if isinstance(value, datetime):
        return value.replace(tzinfo=None).isoformat(" ")
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, numbers.Real | Decimal | np.bool_) and math.isfinite(value):
        return float(value)
    raise InputError(f'{name} can be set to a number, a date, or text such as "+5%", not to {value!r}.')


def refuse_others(function: str, unknown: Mapping[str, object]) -> None:
    for name in unknown:
        raise InputError(f'{function} has no argument "{name}".')
