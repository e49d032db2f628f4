"""The grammar against formulaic, and against any text at all."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import formulaic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.dataset.columns import Column, Columns
from pipeline.errors import InputError
from pipeline.formula.binding import bind, compose, expand_dot, outline

ROOT = Path(__file__).resolve().parents[2]


def numbers(*names):
    return [Column(name, "number", "float", "DOUBLE") for name in names]


COLUMNS = Columns(
    "t",
    [
        *numbers("y", "a", "b", "c", "e", "my col", "giá"),
        Column("g", "text", "text", "VARCHAR"),
        Column("d", "date", "text", "DATE", date_format="%Y-%m-%d"),
    ],
)


def labels(text):
    return [term.label for term in bind(text, COLUMNS).terms]


EXPRESSIONS = st.recursive(
    st.sampled_from(["a", "b", "c", "e", "log(a)"]),
    lambda inner: st.one_of(
        st.tuples(inner, st.sampled_from([" + ", ":", " * ", " - "]), inner).map("".join),
        inner.map("({})".format),
    ),
    max_leaves=8,
)


@settings(max_examples=200)
@given(EXPRESSIONS, st.sampled_from(["", " - 1", " + 0", " + 1"]))
def test_terms_are_formulaics(expression, ending):
    text = f"y ~ {expression}{ending}"
    expected = [set(str(term).replace("1", "Intercept").split(":")) for term in formulaic.Formula(text).rhs]
    if not expected:
        with pytest.raises(InputError, match="no terms"):
            labels(text)
    else:
        assert [set(label.split(":")) for label in labels(text)] == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("y ~ poly(a, 3)", "a a^2 a^3"),
        ("y ~ poly(a, b, 2)", "a b a^2 a:b b^2"),
        ("Y ~ A + poly(a, 2) * g", "a a^2 g a:g a^2:g"),
        ("log(y) ~ poly(trend(d), 2) + C(month(d)) + GIÁ", "trend(d) trend(d)^2 month(d) giá"),
    ],
)
def test_what_formulaic_spells_otherwise(text, expected):
    assert labels(text) == ["Intercept", *expected.split()]


def test_the_order_of_terms_is_the_same_in_every_process():
    """A stored model's coefficients are in that order."""
    formula = "y ~ poly(a, b, 1):poly(a, 2):poly(a, c, 1)"
    script = f"from tests.formula.test_formula import labels; print(labels({formula!r}))"
    runs = [
        subprocess.Popen(
            [sys.executable, "-c", script],
            cwd=ROOT,
            env=os.environ | {"PYTHONHASHSEED": seed},
            stdout=subprocess.PIPE,
        )
        for seed in "12"
    ]
    [found] = {run.communicate()[0] for run in runs}
    assert b"a^4" in found


@pytest.mark.parametrize(
    ("text", "token", "message"),
    [
        ("y ~ a + * b", "*", "expected a column"),
        ("y ~ a^2", "^", "poly"),
        ("y ~ my col", "col", "backticks"),
        ("y = a", "=", "target ~ terms"),
        ("y ~ log(a + b)", "+", "not arithmetic"),
        ("y ~ I(a)", "I", "not supported"),
        ("y ~ lg(a)", "lg", 'Did you mean "log"'),
        ("y ~ poly(a, 21)", "21", "from 1 to 20"),
        ("y ~ poly(g, 2)", "g", "category"),
        ("y ~ month(a)", "month", "takes a date"),
        ("sqrt(y) ~ a", "sqrt", "the target is a column"),
        ("y ~ poly(a, b, c, e, 20)", "poly", "more than 1,000 terms"),
        ("y ~ " + "(" * 21 + "a" + ")" * 21, "a", "deeper than 20"),
    ],
)
def test_an_error_points_at_the_token(text, token, message):
    with pytest.raises(InputError, match=message) as caught:
        labels(text)
    _, shown, pointer = str(caught.value).split("\n")
    assert shown[pointer.index("^") :].startswith(token)


@pytest.mark.parametrize(
    "text", ["y ~ " + "a + " * 30_000 + "a", "y ~ " + "log(" * 9000, "y ~ " + "`" * 90_001], ids=len
)
def test_enormous_formulas_are_refused(text):
    with pytest.raises(InputError):
        labels(text)


PIECES = [*"yabgd~+-*:.,()`012 ^", "poly(", "log(", "C(", "week(", "trend(", "`my col`", "1.5", "²", "\0"]
TEXTS = st.one_of(st.text(), st.lists(st.sampled_from(PIECES), max_size=12).map("".join))


@settings(max_examples=1000)
@given(st.sampled_from(["", "y ~ ", "y ~ a + ", "y ~ poly(a, "]), TEXTS)
def test_any_text_gives_a_formula_or_a_clean_error(start, text):
    with suppress(InputError):
        outline(start + text, COLUMNS)
        formula = bind(expand_dot(start + text, ["a", "my col"]), COLUMNS)
        assert set(formula.inputs) <= {column.name for column in COLUMNS}


@given(st.text(min_size=1).filter(lambda name: name != "y"))
def test_any_column_can_be_named(name):
    assert bind(compose("y", [name]), Columns("t", numbers("y", name))).inputs == (name,)


@pytest.mark.parametrize("form", ["y ~ {}", "y ~ I({})", "y ~ {{{}}}", "y ~ C({})", "y ~ `{}`", "{} ~ a"])
def test_nothing_is_evaluated(form):
    with pytest.raises(InputError):
        labels(form.format("open('ran', 'w')"))
    assert not Path("ran").exists()
