"""Double-double arithmetic, cross products and the rank decision, against fractions."""

import operator
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.linalg.double import Double
from pipeline.linalg.eliminate import eliminate
from pipeline.linalg.gram import dense_gram, gram
from pipeline.linalg.matrix import Block, Matrix

fractions = np.vectorize(Fraction, otypes=[object])
POSITIVE = st.fractions(Fraction(1, 10**6), 10**6)


def exact(double):
    return fractions(double.hi) + fractions(double.lo)


@pytest.mark.parametrize("operation", [operator.add, operator.mul, operator.truediv])
@given(POSITIVE, POSITIVE)
def test_arithmetic_has_30_digits(operation, a, b):
    assert abs(exact(operation(Double.nearest(a), Double.nearest(b))) / operation(a, b) - 1) < 1e-30


@given(POSITIVE)
def test_a_root_has_30_digits(a):
    assert abs(exact(Double.nearest(a).sqrt()) ** 2 / a - 1) < 1e-30


def assert_products(found, columns):
    expected = fractions(columns).T @ fractions(columns)
    norms = np.sqrt(np.diag(expected).astype(float))
    assert (np.abs(exact(found) - expected).astype(float) <= 1e-26 * np.outer(norms, norms)).all()


def test_dense_products_over_several_windows_and_groups_of_unlike_size():
    random = np.random.default_rng(0)
    group = np.repeat([0, 1, 3], [4500, 1, 400])
    values = random.normal([[0], [1e6]], [[1], [1e-3]], (2, len(group))) * 1e-9**group
    found = dense_gram(values, group, 4)
    for number in (0, 1, 3):
        assert_products(found[number], values.T[group == number])
    assert not found.hi[2].any()


def test_blocks_of_levels_give_the_products_of_their_indicators():
    random = np.random.default_rng(1)
    group, (a, b), x = (
        np.repeat([0, 1], 100),
        random.integers(0, 3, (2, 200)),
        random.lognormal(0, 2, (2, 200)),
    )
    matrix = Matrix(5, np.array([2]), x[:1], [Block(0, 2, a, None), Block(3, 2, b, x[1])], group, 2)
    columns = np.column_stack([a == 0, a == 1, x[0], (b == 0) * x[1], (b == 1) * x[1]])
    for number in (0, 1):
        assert_products(gram(matrix).products[number], columns[group == number])


@pytest.mark.parametrize("seed", range(20))
def test_a_rounded_combination_is_dropped_and_a_near_one_kept(seed):
    random = np.random.default_rng(seed)
    base = random.normal(0, 1, (3, 200)) * 10.0 ** random.integers(-8, 8, (3, 1))
    mixed, near = random.normal(0, 1, (2, 3)) @ base
    values = np.vstack([base, mixed, near * (1 + random.normal(0, 1e-9, 200))])
    noise = 1e-13 * np.linalg.norm(values, axis=1)[None]
    assert eliminate(dense_gram(values, np.zeros(200, int), 1), noise).estimable.tolist() == [[1, 1, 1, 0, 1]]
