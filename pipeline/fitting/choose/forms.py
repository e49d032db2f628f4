"""The forms that an input can take, and the lists of terms that they make.

A list of terms is always hierarchical: each input has one main effect, each set of inputs has at most one
interaction, and the terms below an interaction cover its margins. So centring a column never changes what
the model spans, and the printed formula has no aliased columns of its own making.
"""

import math
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from pipeline.fitting.choose.sample import OUTLYING_WIDTHS, Input
from pipeline.linalg.arrays import Floats

# Each number of interior knots halves the stretches of the one before, so a finer spline spans a coarser.
SPLINE_KNOTS = (0, 1, 3, 7, 15)
MAX_INTERACTION_KNOTS = 7
# Any number with this few values may be a category, and a whole number with up to `MAX_CODE_LEVELS`.
MAX_NUMBER_LEVELS = 31
MAX_CODE_LEVELS = 120
MIN_ROWS_PER_LEVEL = 8
MAX_LONE_VALUES = 3
# A square is tried only on a number with more values than this; with fewer, it is as good as a category.
MIN_SQUARED_LEVELS = 10
# A logarithm is tried on a skewed number, and on one whose highest value is this many times its lowest.
MIN_LOG_RANGE = 2


@dataclass(frozen=True)
class Form:
    """An input as it is, or under `function`: log, log1p, poly (a square), spline or C."""

    input: Input
    function: str = ""
    knots: int = 0

    @property
    def text(self) -> str:
        """As a formula spells it."""
        if self.function == "spline":
            return f"spline({self.input.text}, {self.knots})"
        if self.function == "poly":
            return f"poly({self.input.text}, 2)"
        return f"{self.function}({self.input.text})" if self.function else self.input.text

    @property
    def categorical(self) -> bool:
        return self.input.categorical or self.function == "C"

    @property
    def width(self) -> int:
        """The number of columns beside an intercept, at most."""
        levels = len(self.input.distinct)
        if self.categorical:
            return levels - 1
        return min(levels - 1, 2 if self.function == "poly" else self.knots + 1)

    def columns(self) -> Floats:
        """Shape (columns, rows)."""
        values = self.input.values
        if self.categorical:
            return np.asarray(self.input.codes == np.arange(1, len(self.input.distinct))[:, None], float)
        if self.function == "spline":
            edges = self.input.knots(self.knots)[:, None]
            return np.asarray(np.clip(values, edges[:-1], edges[1:]) - edges[:-1])
        if self.function == "poly":
            centred = values - np.median(values)
            return np.array([centred, centred**2])
        if self.function:
            return np.asarray(np.log(values) if self.function == "log" else np.log1p(values))[None]
        return values[None]

    def covers(self, other: "Form") -> bool:
        """Whether a formula that has this form has the margin that an interaction of `other` needs."""
        if self.input is not other.input:
            return False
        if other.function == "spline":
            return self.function == "C" or (self.function == "spline" and self.knots >= other.knots)
        return self == other or (self.function, other.function) == ("poly", "")

    def within(self) -> list["Form"]:
        """The forms that this main effect lets its input take in an interaction, the simplest first."""
        if self.function == "poly":
            return [Form(self.input)]
        if self.function == "C" and self.input.label:
            return [self]
        splines = (
            Form(self.input, "spline", count) for count in SPLINE_KNOTS if count <= MAX_INTERACTION_KNOTS
        )
        return [*(form for form in splines if self.covers(form) and form.width < self.width), self]


Term = tuple[Form, ...]
Terms = tuple[Term, ...]


def inputs_of(term: Term) -> frozenset[Input]:
    return frozenset(form.input for form in term)


def width_of(term: Term) -> int:
    return math.prod(form.width for form in term)


def main_effects(terms: Terms) -> dict[Input, Form]:
    return {term[0].input: term[0] for term in terms if len(term) == 1}


def covers(term: Term, other: Term) -> bool:
    return len(term) == len(other) and all(any(form.covers(part) for form in term) for part in other)


def forms_of(number: Input) -> list[Form]:
    """Every form that suits an input, the simplest first."""
    levels = len(number.distinct)
    forms = [Form(number)]
    if number.categorical or number.rigid or levels <= 2:
        return forms
    if number.label and may_be_category(number):
        return [*forms, Form(number, "C")]
    if number.lowest > 0 and (number.is_skewed or number.distinct[-1] > MIN_LOG_RANGE * number.distinct[0]):
        forms.append(Form(number, "log"))
    elif number.lowest == 0 and number.is_skewed:
        forms.append(Form(number, "log1p"))
    if not number.is_skewed and levels > MIN_SQUARED_LEVELS and number.remoteness.max() < OUTLYING_WIDTHS:
        forms.append(Form(number, "poly"))
    forms += [Form(number, "spline", count) for count in SPLINE_KNOTS[1:] if count + 2 < levels]
    if may_be_category(number):
        forms.append(Form(number, "C"))
    return forms


def may_be_category(number: Input) -> bool:
    whole = bool((number.distinct == np.round(number.distinct)).all())
    limit = MAX_CODE_LEVELS if whole else MAX_NUMBER_LEVELS
    if len(number.distinct) > min(limit, len(number.values) / MIN_ROWS_PER_LEVEL):
        return False
    # Where several values occur once, many more are to be expected in the rows that were not sampled.
    return int((np.bincount(number.codes) == 1).sum()) <= MAX_LONE_VALUES


def with_form(terms: Terms, main: Form) -> Terms:
    """With this main effect. In its interactions, the input takes the nearest form that is still covered."""
    if main.input not in main_effects(terms):
        return (*terms, (main,))

    def changed(form: Form) -> Form:
        if form.input is not main.input or main.covers(form):
            return form
        allowed = main.within()
        return next((each for each in reversed(allowed) if each.width <= form.width), allowed[0])

    return tuple((main,) if inputs_of(term) == {main.input} else tuple(map(changed, term)) for term in terms)


def with_interaction(terms: Terms, interaction: Term) -> Terms | None:
    """With an interaction and its margins. None if it adds nothing, or would partly overlap a term."""
    found = {inputs_of(term): term for term in terms}
    margins = combinations(interaction, 2) if len(interaction) > 2 else ()
    for term in (*margins, interaction):
        present = found.get(inputs_of(term))
        if present and covers(present, term):
            continue
        if present and not covers(term, present):
            return None
        found[inputs_of(term)] = term
    extended = tuple(found.values())
    return None if extended == terms else extended


def removable(terms: Terms) -> list[Term]:
    """The terms that are the margin of no other."""
    sets = [inputs_of(term) for term in terms if len(term) > 1]
    return [term for term in terms if not any(inputs_of(term) < other for other in sets)]


def spelled_interactions(terms: Terms) -> list[str]:
    """As parts of a formula. `a * b` stands for an interaction and its margins where they are all there."""
    crossed, implied = _crossed(terms)
    return [
        (" * " if term in crossed else ":").join(form.text for form in sorted(term, key=_is_category))
        for term in sorted(terms, key=len)
        if len(term) > 1 and frozenset(term) not in implied
    ]


def spelled_main_effects(terms: Terms) -> list[str]:
    """Those that `spelled_interactions` does not imply."""
    _, implied = _crossed(terms)
    return [form.text for form in main_effects(terms).values() if frozenset([form]) not in implied]


def _is_category(form: Form) -> bool:
    return form.categorical


def _crossed(terms: Terms) -> tuple[list[Term], set[frozenset[Form]]]:
    """The highest interactions whose very margins are terms too, and those margins."""
    present = set(map(frozenset, terms))
    crossed = [term for term in removable(terms) if len(term) > 1 and _margins(term) <= present]
    return crossed, {margin for term in crossed for margin in _margins(term)}


def _margins(term: Term) -> set[frozenset[Form]]:
    return {frozenset(margin) for size in range(1, len(term)) for margin in combinations(term, size)}
