"""Long expressions, in shapes that stay quick to evaluate and within the parsers' limits on depth."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any

# A look-up tries up to this many branches at each level of a tree.
_BRANCHES = 16
_CHAIN = 64


def indented(sql: str, spaces: int = 2) -> str:
    return sql.replace("\n", "\n" + " " * spaces)


def case(branches: Iterable[tuple[str, str]], otherwise: str | None = None, subject: str = "") -> str:
    lines = [f"WHEN {condition} THEN {value}" for condition, value in branches]
    if not lines:
        return otherwise or "NULL"
    lines += [f"ELSE {otherwise}"] if otherwise else []
    return indented("\n".join([f"CASE {subject}".rstrip(), *lines])) + "\nEND"


def chain(operator: str, operands: Sequence[str]) -> str:
    """SQLite allows an expression 1,000 levels, and each operator of a plain chain is one."""
    if len(operands) > _CHAIN:
        groups = (operands[i : i + _CHAIN] for i in range(0, len(operands), _CHAIN))
        return chain(operator, [f"({chain(operator, group)})" for group in groups])
    return operator.join(operands)


def lookup(
    key: str, table: Mapping[Any, str], otherwise: str | None = None, spell: Callable[[Any], str] = str
) -> str:
    """The expression that `table` has for the value of `key`, found in logarithmic time."""

    def search(values: Sequence[Any]) -> str:
        if len(values) <= _BRANCHES:
            return case(((spell(value), table[value]) for value in values), otherwise, key)
        size = _BRANCHES
        while size * _BRANCHES < len(values):
            size *= _BRANCHES
        *early, last = (values[i : i + size] for i in range(0, len(values), size))
        return case(((f"{key} <= {spell(part[-1])}", search(part)) for part in early), search(last))

    return search(sorted(table))


def by_interval(key: str, limits: Sequence[str], results: Sequence[str]) -> str:
    """The result for the first of the ascending `limits` that `key` does not exceed, or else the last."""
    if len(results) <= _BRANCHES:
        pairs = zip(limits, results[:-1], strict=True)
        return case(((f"{key} <= {limit}", result) for limit, result in pairs), results[-1])
    half = len(results) // 2
    lower = by_interval(key, limits[: half - 1], results[:half])
    return case([(f"{key} <= {limits[half - 1]}", lower)], by_interval(key, limits[half:], results[half:]))


def lookup_codes(keys: Sequence[str], table: Mapping[tuple[int, ...], str], otherwise: str | None) -> str:
    """The same for a combination of whole numbers."""
    if not keys:
        return table[()]
    groups = groupby(sorted(table), key=lambda codes: codes[0])
    inner = {
        first: lookup_codes(keys[1:], {codes[1:]: table[codes] for codes in group}, otherwise)
        for first, group in groups
    }
    return lookup(keys[0], inner, otherwise)
