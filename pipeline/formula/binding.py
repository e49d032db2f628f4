"""From a formula's text and a source's columns to a target and an ordered list of terms, by R's rules."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations_with_replacement, product

from pipeline.dataset.columns import Columns
from pipeline.errors import InputError, did_you_mean
from pipeline.formula import syntax
from pipeline.formula.functions import FUNCTIONS, Logarithm
from pipeline.formula.syntax import Node
from pipeline.formula.term_function import State
from pipeline.formula.terms import INTERCEPT, Term, Variable

MAX_DEGREE = 20
MAX_TERMS = 1000


@dataclass(frozen=True)
class Formula:
    """`learned` has the state of each function that has learned, by the text of its variable."""

    text: str
    target: Variable
    terms: tuple[Term, ...]
    learned: Mapping[str, State] = field(default_factory=dict, hash=False)

    @property
    def has_intercept(self) -> bool:
        return INTERCEPT in self.terms[:1]

    @property
    def variables(self) -> tuple[Variable, ...]:
        return tuple(dict.fromkeys(variable for term in self.terms for variable, _ in term.powers))

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(variable.column for variable in self.variables))

    @property
    def learners(self) -> tuple[Variable, ...]:
        """The variables whose functions have yet to learn from the fitted rows."""
        return tuple(variable for variable in self.variables if variable.definition.learns)

    def with_learned(self, learned: Mapping[str, State]) -> "Formula":
        """Each term with a learner in it becomes one term for each of the learner's parts."""
        parts = {variable: variable.parts(learned[variable.text]) for variable in self.learners}
        terms: dict[Term, None] = {}
        for term in self.terms:
            choices = [[(part, power) for part in parts.get(v, [v])] for v, power in term.powers]
            if len(terms) + math.prod(map(len, choices)) > MAX_TERMS:
                raise InputError(f"with {term.label}, the formula expands to more than {MAX_TERMS:,} terms.")
            for chosen in product(*choices):
                powers = Counter(part for part, power in chosen for _ in range(power))
                terms[Term(tuple(powers.items()))] = None
        return replace(self, terms=tuple(terms), learned=learned)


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
    of_dates = {name for name, function in FUNCTIONS.items() if function.takes == "date"}
    date_calls = [node for node in nodes if node.kind == "call" and node.text in of_dates]
    operators = [node for node in nodes if node.kind != "call"]

    def named_in(parents: list[Node]) -> tuple[str, ...]:
        return columns.names(
            child.text for node in parents for child in node.children if child.kind == "name"
        )

    return Outline(
        target=target,
        columns=columns.names(node.text for node in nodes if node.kind == "name"),
        dates=named_in(date_calls),
        bare=named_in(operators),
        has_dot=any(node.kind == "." for node in nodes),
    )


def compose(target: str, features: Iterable[str]) -> str:
    return f"{syntax.quoted(target)} ~ {' + '.join(map(syntax.quoted, features)) or '1'}"


def expand_dot(text: str, features: Sequence[str]) -> str:
    """Spell out each "." so that the formula means the same when the table gains a column."""
    right, spelled = syntax.parse(text)[1], " + ".join(map(syntax.quoted, features))
    if right.kind != ".":
        spelled = f"({spelled})"
    for node in reversed([node for node in _walk(right) if node.kind == "."]):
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


def _whole_number(node: Node) -> int | None:
    """None for anything else, and for one that is far past every limit."""
    is_whole = node.kind == "number" and node.text.isdecimal() and len(node.text) < 4
    return int(node.text) if is_whole else None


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
        logarithms = [name for name, function in FUNCTIONS.items() if isinstance(function, Logarithm)]
        if node.kind != "name" and not (node.kind == "call" and node.text in logarithms):
            calls = " or ".join(f"{name}()" for name in logarithms)
            raise self._error(node, f"the target is a column, or {calls} of one.")
        column = self._columns[self._only_column(node).text if node.children else node.text]
        if not column.is_numeric:
            raise InputError(
                f"the target {column.name} holds {column.kind} values. CAST it to a number in a --query."
            )
        return Variable(column.name, node.text if node.children else "")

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
        degree = _whole_number(last)
        if not arguments or degree is None or not 1 <= degree <= MAX_DEGREE:
            raise self._error(
                last, f"poly() takes columns and then a degree from 1 to {MAX_DEGREE}: poly(x, 2)."
            )
        variables = {self._variable(argument): argument for argument in arguments}
        for variable, argument in variables.items():
            if variable.categorical:
                raise self._error(argument, f"poly() takes numbers, and {variable.label} is a category.")
            if variable.definition.learns:
                raise self._error(
                    argument, f"poly() cannot take {variable.function}(). Write it as a term of its own."
                )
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
        argument, count = self._arguments(node) if function else (node, None)
        column = self._columns[argument.text]
        name = syntax.quoted(column.name)
        variable = Variable(column.name, function or ("" if column.is_numeric else "C"), count)
        if column.kind == "other":
            raise InputError(f"{column.name} has a type that no model can use. CAST it in a --query.")
        if column.date_format and not function and not column.is_numeric:
            raise InputError(
                f"{column.name} holds dates. In a --formula, use trend({name}), month({name}) or C({name})."
            )
        if variable.of_date and not column.date_format:
            raise self._error(node, f"{function}() takes a date, and {column.name} holds none.")
        if variable.definition.takes == "number" and not column.is_numeric:
            raise self._error(
                node, f"{function}() takes a number, and {column.name} holds {column.kind} values."
            )
        self._seen.setdefault(variable, len(self._seen))
        return variable

    def _arguments(self, call: Node) -> tuple[Node, int | None]:
        """A call's column, and the number after it, if its function takes one and it has one."""
        allowed = FUNCTIONS[call.text].count
        if allowed is None or len(call.children) == 1:
            return self._only_column(call), None
        column, *others = call.children
        count = _whole_number(others[-1])
        if column.kind != "name" or len(others) > 1 or count is None or count > allowed.most:
            raise self._error(
                others[-1] if column.kind == "name" else column,
                f"{call.text}() takes one column, and then perhaps {allowed.meaning}, "
                f"from 0 to {allowed.most}.",
            )
        return column, count

    def _only_column(self, call: Node) -> Node:
        if len(call.children) != 1 or call.children[0].kind != "name":
            raise self._error(call.children[-1], f"{call.text}() takes one column.")
        return call.children[0]

    def _limit(self, node: Node, terms: int) -> None:
        if terms > MAX_TERMS:
            raise self._error(node, f"this expands to more than {MAX_TERMS:,} terms.")

    def _error(self, node: Node, problem: str) -> InputError:
        return syntax.error_at(self._text, node.position, problem)
