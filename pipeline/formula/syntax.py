"""The grammar of formulas. It is closed: text becomes a tree of names, and nothing is evaluated.

formula := atom "~" sum
sum     := ["+" | "-"] product (("+" | "-") product)*
product := cross ("*" cross)*
cross   := atom (":" atom)*
atom    := name | name "(" atom ("," atom)* ")" | number | "." | "(" sum ")"
"""

import re
from dataclasses import dataclass

from pipeline.errors import InputError

MAX_LENGTH = 100_000
MAX_NESTING = 20

_WORD = r"[\w\u0300-\u036f][\w\u0300-\u036f.]*"
_TOKEN = re.compile(rf"\s*(?:(?P<quoted>`(?:[^`]|``)+`)|(?P<word>{_WORD})|(?P<mark>\S))")
_HINTS = {
    "^": "For powers, write poly(x, 2).",
    "/": "Arithmetic goes in a --query or a view.",
    "`": "A name needs a backtick on each side.",
    "=": "Write target ~ terms.",
    '"': "Put an odd name in backticks.",
    "'": "Put an odd name in backticks.",
}


@dataclass(frozen=True)
class Node:
    """`kind` is name, number, call, ".", or an operator. A "+" takes away children of false `signs`."""

    kind: str
    text: str
    position: int
    children: tuple["Node", ...] = ()
    signs: tuple[bool, ...] = ()


def quoted(name: str) -> str:
    """A column's name as a formula spells it."""
    plain = re.fullmatch(_WORD, name) and not name[0].isdigit()
    return name if plain else "`" + name.replace("`", "``") + "`"


def error_at(formula: str, position: int, problem: str) -> InputError:
    start = max(0, position - 50)
    shown = re.sub(r"\s", " ", formula[start : position + 30])
    return InputError(f"in the formula, {problem}\n  {shown}\n  {' ' * (position - start)}^")


def parse(formula: str) -> tuple[Node, Node]:
    """The trees to the left and to the right of the tilde."""
    if len(formula) > MAX_LENGTH:
        raise InputError(f"the formula is longer than {MAX_LENGTH:,} characters.")
    parser = _Parser(formula)
    target = parser.atom(0)
    parser.expect("~", '"~" after the target')
    terms = parser.sum(0)
    parser.expect("end", '"+", "-", ":" or "*"')
    return target, terms


def _tokens(formula: str) -> list[Node]:
    tokens = []
    for match in _TOKEN.finditer(formula.rstrip()):
        kind = match.lastgroup or ""
        text, position = match[kind], match.start(kind)
        if kind == "quoted":
            tokens.append(Node("name", text[1:-1].replace("``", "`"), position))
        elif kind == "word":
            tokens.append(Node("number" if re.fullmatch(r"[0-9.]+", text) else "name", text, position))
        else:
            tokens.append(Node(text, text, position))
    return [*tokens, Node("end", "", len(formula))]


class _Parser:
    def __init__(self, formula: str) -> None:
        self._formula = formula
        self._ahead = _tokens(formula)[::-1]

    def accept(self, *kinds: str) -> Node | None:
        return self._ahead.pop() if self._ahead[-1].kind in kinds else None

    def expect(self, kind: str, wanted: str) -> None:
        if not self.accept(kind):
            raise self._unexpected(wanted)

    def sum(self, depth: int) -> Node:
        if depth > MAX_NESTING:
            raise self._too_deep()
        children, signs = [], []
        sign = self.accept("+", "-")
        while True:
            signs.append(sign is None or sign.kind == "+")
            children.append(self._chain("*", depth))
            if not (sign := self.accept("+", "-")):
                return Node(
                    kind="+",
                    text="+",
                    position=children[0].position,
                    children=tuple(children),
                    signs=tuple(signs),
                )

    def atom(self, depth: int) -> Node:
        if depth > MAX_NESTING:
            raise self._too_deep()
        if self.accept("("):
            inner = self.sum(depth + 1)
            self.expect(")", '")"')
            return inner
        token = self.accept("name", "number", ".")
        if not token:
            raise self._unexpected("a column")
        if token.kind != "name" or not self.accept("("):
            return token
        if token.text == "I":
            raise error_at(
                self._formula, token.position, f"I() is not supported. {_HINTS['^']} {_HINTS['/']}"
            )
        arguments = [self.atom(depth + 1)]
        while self.accept(","):
            arguments.append(self.atom(depth + 1))
        self.expect(")", '")" (a function takes columns, not arithmetic)')
        return Node(kind="call", text=token.text, position=token.position, children=tuple(arguments))

    def _chain(self, operator: str, depth: int) -> Node:
        def operand() -> Node:
            return self._chain(":", depth) if operator == "*" else self.atom(depth)

        children = [operand()]
        while self.accept(operator):
            children.append(operand())
        return (
            children[0]
            if len(children) == 1
            else Node(kind=operator, text=operator, position=children[0].position, children=tuple(children))
        )

    def _too_deep(self) -> InputError:
        return error_at(
            self._formula, self._ahead[-1].position, f"parentheses nest deeper than {MAX_NESTING}."
        )

    def _unexpected(self, wanted: str) -> InputError:
        token = self._ahead[-1]
        found = "the end" if token.kind == "end" else f'"{token.text[:40]}"'
        hint = _HINTS.get(token.kind, "Put a name with spaces in backticks." if token.kind == "name" else "")
        return error_at(
            self._formula, token.position, f"expected {wanted}, but found {found}. {hint}".rstrip()
        )
