"""From a formula's text and a source's columns to a target and an ordered list of terms, by R's rules."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement, product

from pipeline.dataset.columns import Columns
from pipeline.errors import InputError, did_you_mean
from pipeline.formula import syntax
from pipeline.formula.syntax import Node
from pipeline.formula.terms import FUNCTIONS, INTERCEPT, Term, Variable

MAX_DEGREE = 20
MAX_TERMS = 1000


@dataclass(frozen=True)
class Formula:
    text: str
    target: Variable
    terms: tuple[Term, ...]

    @property
    def has_intercept(self) -> bool:
        return INTERCEPT in self.terms[:1]

    @property
    def variables(self) -> tuple[Variable, ...]:
        return tuple(dict.fromkeys(variable for term in self.terms for variable, _ in term.powers))

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(variable.column for variable in self.variables))


@dataclass(frozen=True)
class Outline:
    """What a formula names, known before any row is read."""

    target: str
    columns: tuple[str, ...]
    dates: tuple[str, ...]
    bare: tuple[str, ...]  # those that stand outside any function
    has_dot: bool


def outline(text: str, columns: Columns) -> Outline:
    left, right = syntax.parse(text)
    target = _Binder(text, columns).target(left).column
    nodes = list(_walk(right))
    calls = (node for node in nodes if node.kind == "call" and Variable("", node.text).of_date)
    return Outline(
        target,
        columns.names(node.text for node in nodes if node.kind == "name"),
        columns.names(child.text for node in calls for child in node.children if child.kind == "name"),
        columns.names(
            c.text for node in nodes if node.kind != "call" for c in node.children if c.kind == "name"
        ),
        any(node.kind == "." for node in nodes),
    )


def compose(target: str, features: Iterable[str]) -> str:
    return f"{syntax.quoted(target)} ~ {' + '.join(map(syntax.quoted, features)) or '1'}"


def expand_dot(text: str, features: Sequence[str]) -> str:
    """Spell out each "." so that the formula means the same when the table gains a column."""
    spelled = f"({' + '.join(map(syntax.quoted, features))})"
    for node in reversed([node for node in _walk(syntax.parse(text)[1]) if node.kind == "."]):
        text = text[: node.position] + spelled + text[node.position + 1 :]
    return text


def bind(text: str, columns: Columns) -> Formula:
    left, right = syntax.parse(text)
    binder = _Binder(text, columns)
    target, terms = binder.target(left), binder.terms(right)
    formula = Formula(text, target, terms)
    if target.column in formula.inputs:
        raise InputError(f"{target.column} is the target, so it cannot be a feature too.")
    if not terms:
        raise InputError("the formula has no terms.")
    return formula


def _walk(node: Node) -> Iterator[Node]:
    yield node
    for child in node.children:
        yield from _walk(child)


# What one name or call stands for: a single variable, or the monomials of a poly().
_Atom = tuple[tuple[Variable, ...], ...]
# Interactions of atoms, in order, each once.
_Sum = dict[frozenset[_Atom], None]


class _Binder:
    def __init__(self, text: str, columns: Columns) -> None:
        self._text = text
        self._columns = columns
        self._intercept = True
        self._seen: dict[Variable, int] = {}

    def target(self, node: Node) -> Variable:
        if node.kind != "name" and (node.kind, node.text) != ("call", "log"):
            raise self._error(node, "the target is a column, or log() of one.")
        column = self._columns[self._only_column(node).text if node.children else node.text]
        if not column.is_numeric:
            raise InputError(
                f"the target {column.name} holds {column.kind} values. CAST it to a number in a --query."
            )
        return Variable(column.name, "log" if node.children else "")

    def terms(self, node: Node) -> tuple[Term, ...]:
        # As in R, main effects come before interactions, and otherwise the order is the formula's.
        interactions = sorted(self._expand(node, True), key=len)
        terms = dict.fromkeys([INTERCEPT] if self._intercept else [])
        for atoms in interactions:
            self._limit(node, len(terms) + math.prod(map(len, atoms)))
            for monomials in product(*sorted(atoms, key=self._rank, reverse=True)):
                powers = Counter(variable for monomial in monomials for variable in monomial)
                terms[Term(tuple((v, powers[v]) for v in sorted(powers, key=self._seen.__getitem__)))] = None
        return tuple(terms)

    def _rank(self, atom: _Atom) -> list[list[int]]:
        """No two atoms tie, since a set's own order changes from one process to the next."""
        return [[self._seen[variable] for variable in monomial] for monomial in atom]

    def _expand(self, node: Node, adding: bool | None) -> _Sum:
        """`adding` is the node's sign within the whole formula, or None within an interaction."""
        if node.kind == "number":
            if node.text not in ("0", "1") or adding is None:
                raise self._error(
                    node, 'a number stands only in "+ 1", "- 1" or "+ 0". Put a name in backticks.'
                )
            self._intercept = adding == (node.text == "1")
            return {}
        if node.kind == "+":
            total: _Sum = {}
            for child, plus in zip(node.children, node.signs, strict=True):
                for atoms in self._expand(child, None if adding is None else adding == plus):
                    if plus:
                        total[atoms] = None
                    else:
                        total.pop(atoms, None)
                self._limit(node, len(total))
            return total
        if node.kind in ("*", ":"):
            total = self._expand(node.children[0], None)
            for child in node.children[1:]:
                other = self._expand(child, None)
                self._limit(node, len(total) * len(other) // 4)
                crossed = dict.fromkeys(a | b for a in total for b in other)
                total = total | other | crossed if node.kind == "*" else crossed
                self._limit(node, len(total))
            return total
        atom = self._poly(node) if (node.kind, node.text) == ("call", "poly") else ((self._variable(node),),)
        return {frozenset([atom]): None}

    def _poly(self, node: Node) -> _Atom:
        *arguments, last = node.children
        whole = last.kind == "number" and last.text.isdecimal() and len(last.text) < 4
        if not arguments or not whole or not 1 <= int(last.text) <= MAX_DEGREE:
            raise self._error(
                last, f"poly() takes columns and then a degree from 1 to {MAX_DEGREE}: poly(x, 2)."
            )
        variables = {self._variable(argument): argument for argument in arguments}
        for variable, argument in variables.items():
            if variable.categorical:
                raise self._error(argument, f"poly() takes numbers, and {variable.label} is a category.")
        degree = int(last.text)
        self._limit(node, math.comb(len(variables) + degree, degree))
        return tuple(
            m for power in range(1, degree + 1) for m in combinations_with_replacement(variables, power)
        )

    def _variable(self, node: Node) -> Variable:
        if node.kind not in ("name", "call"):
            raise self._error(node, "expected a column.")
        function = node.text if node.kind == "call" else ""
        if function and function not in FUNCTIONS:
            hint = did_you_mean(function, (*FUNCTIONS, "poly")) or f" There are poly, {', '.join(FUNCTIONS)}."
            raise self._error(node, f'there is no function "{function[:40]}".{hint}')
        if function == "C" and node.children[0].kind == "call" and len(node.children) == 1:
            inner = self._variable(node.children[0])
            if inner.categorical:
                return inner
        column = self._columns[self._only_column(node).text if function else node.text]
        name = syntax.quoted(column.name)
        variable = Variable(column.name, function or ("" if column.is_numeric else "C"))
        if column.kind == "other":
            raise InputError(f"{column.name} has a type that no model can use. CAST it in a --query.")
        if column.date_format and not function and not column.is_numeric:
            raise InputError(
                f"{column.name} holds dates. In a --formula, use trend({name}), month({name}) or C({name})."
            )
        if variable.of_date and not column.date_format:
            raise self._error(node, f"{function}() takes a date, and {column.name} holds none.")
        if not variable.categorical and not variable.of_date and not column.is_numeric:
            raise self._error(
                node, f"{function}() takes a number, and {column.name} holds {column.kind} values."
            )
        self._seen.setdefault(variable, len(self._seen))
        return variable

    def _only_column(self, call: Node) -> Node:
        if len(call.children) != 1 or call.children[0].kind != "name":
            raise self._error(call.children[-1], f"{call.text}() takes one column.")
        return call.children[0]

    def _limit(self, node: Node, terms: int) -> None:
        if terms > MAX_TERMS:
            raise self._error(node, f"this expands to more than {MAX_TERMS:,} terms.")

    def _error(self, node: Node, problem: str) -> InputError:
        return syntax.error_at(self._text, node.position, problem)
