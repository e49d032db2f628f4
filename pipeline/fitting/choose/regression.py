"""Least squares on the sample, in plain float64, since it only compares models.

Each segment has a fit of its own, so arrays have shape (segments, columns, rows), and shorter segments are
padded with rows of no weight.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pipeline.fitting.choose.forms import Form, Term, Terms
from pipeline.fitting.choose.sample import Sample
from pipeline.linalg.arrays import Floats, Ints, Mask

# Columns have about unit length. This ridge lets aliased ones through Cholesky's method, and a squared pivot
# under `_ALIASED` marks one.
_RIDGE = 1e-11
_ALIASED = 1e-8
# No other row determines a row with a leverage above this.
_FULL_LEVERAGE = 1 - 1e-5
# A model that leaves less than this share of the variance is exact, as far as these sums can tell.
EXACT = 1e-9
_ROUNDING = 1e-13
# Reading a column takes about as long as multiplying it by this many others.
_READING_WORK = 10


class Basis:
    """The columns of terms on the rows that have a weight: centred, and times the root of that weight.

    `work` counts multiplications, so that a search can stop at the same point on any machine.
    """

    def __init__(self, sample: Sample, weight: Floats) -> None:
        self.sample = sample
        self.work = 0.0
        rows = np.flatnonzero(weight > 0)
        members = [rows[sample.segment[rows] == code] for code in np.unique(sample.segment[rows])]
        self.rows: Ints = np.full((len(members), max(map(len, members))), rows[0])
        self.weight = np.zeros(self.rows.shape)
        for index, own in enumerate(members):
            self.rows[index, : len(own)] = own
            self.weight[index, : len(own)] = weight[own] / weight[rows].mean()
        self.present = self.weight > 0
        self.height = len(rows)
        self.root = np.sqrt(self.weight)
        level = np.zeros_like(self.rows) if sample.level is None else sample.level[self.rows]
        cells = level * len(members) + np.arange(len(members))[:, None]
        self._cell = np.unique(cells.ravel(), return_inverse=True)[1]
        totals = np.bincount(self._cell, self.weight.ravel())[self._cell].reshape(self.rows.shape)
        # What the intercept, or the absorbed factor, adds to each row's leverage.
        self.leverage = np.divide(self.weight, totals, out=np.zeros_like(totals), where=self.present)
        self._standardised: dict[Form, Floats] = {}
        given = np.zeros((0, len(weight))) if sample.given is None else sample.given
        self.given = self.centred(self._unit(self._arranged(given)))

    def standardised(self, form: Form) -> Floats:
        """A form's columns, uncorrelated and of unit length within each segment, before weighting."""
        if form not in self._standardised:
            columns = self._unit(self._arranged(form.columns()))
            if columns.shape[1] > 1:
                values, vectors = np.linalg.eigh(columns * self.weight[:, None] @ columns.mT)
                scale = (values > _ALIASED) / np.sqrt(np.maximum(values, _ALIASED))
                columns = (vectors * scale[:, None]).mT @ columns
            self._standardised[form] = columns
        return self._standardised[form]

    def product(self, term: Term) -> Floats:
        """A term's columns before weighting. They have unit length if its inputs are independent."""
        columns = self.standardised(term[0])
        for form in term[1:]:
            other = self.standardised(form) * np.sqrt(self.weight.sum(axis=1))[:, None, None]
            columns = (columns[:, :, None] * other[:, None]).reshape(len(columns), -1, columns.shape[2])
        return columns

    def centred(self, columns: Floats) -> Floats:
        """Less the mean of each segment and absorbed level, and weighted."""
        if self.sample.level is None:
            centred = columns - columns @ self.leverage[:, :, None]
        else:
            centred = np.empty_like(columns)
            for index in range(columns.shape[1]):
                means = np.bincount(self._cell, (columns[:, index] * self.leverage).ravel())
                centred[:, index] = columns[:, index] - means[self._cell].reshape(self.rows.shape)
        centred *= self.root[:, None]
        return centred

    def _arranged(self, columns: Floats) -> Floats:
        return np.ascontiguousarray(np.take(columns, self.rows, axis=1).swapaxes(0, 1))

    def _unit(self, columns: Floats) -> Floats:
        # Less a value of its own first, so that a constant column becomes exactly zero.
        columns = columns - columns[:, :, :1]
        columns -= columns @ (self.weight / self.weight.sum(axis=1, keepdims=True))[:, :, None]
        length = np.sqrt(columns**2 @ self.weight[:, :, None])
        columns /= np.where(length > 0, length, 1)
        return columns


@dataclass(frozen=True, eq=False)
class Regression:
    """A fit of `response`, which is centred and weighted, on the given columns and those of `terms`.

    `blocks` has the columns of each term, and `products` their cross products, with the response's first.
    The response and the given columns are the block of the empty term.
    """

    basis: Basis
    response: Floats
    terms: Terms
    blocks: dict[Term, Floats]
    products: Floats

    @staticmethod
    def of(basis: Basis, response: Floats, terms: Terms) -> "Regression":
        """`response` has one entry for each row of the sample."""
        centred = basis.centred(response[basis.rows][:, None])
        fixed = np.concatenate([centred, basis.given], axis=1)
        empty = Regression(
            basis=basis, response=centred[:, 0], terms=(), blocks={(): fixed}, products=fixed @ fixed.mT
        )
        return empty.with_terms(terms)

    def with_terms(self, terms: Terms) -> "Regression":
        """Another model of the same response. Only the products of its new columns are computed."""
        wanted = {(), *terms}
        blocks = {term: block for term, block in self.blocks.items() if term in wanted}
        kept = np.concatenate([self.places[term] for term in blocks])
        products = self.products[:, kept][:, :, kept]
        added = {term: self.basis.centred(self.basis.product(term)) for term in terms if term not in blocks}
        if added:
            new = np.concatenate(list(added.values()), axis=1)
            across = (self._columns @ new.mT)[:, kept]
            products = np.block([[products, across], [across.mT, new @ new.mT]])
            self.basis.work += (
                (new.shape[1] + _READING_WORK) * new.shape[0] * new.shape[2] * (self.width + new.shape[1])
            )
        self.basis.work += products.size * products.shape[1]
        return replace(self, terms=terms, blocks=blocks | added, products=products)

    @cached_property
    def places(self) -> dict[Term, Ints]:
        """Where each term's columns are in `products`."""
        ends = np.cumsum([block.shape[1] for block in self.blocks.values()])
        return dict(zip(self.blocks, np.split(np.arange(ends[-1]), ends[:-1]), strict=True))

    @property
    def width(self) -> int:
        return int(self.products.shape[1]) - 1

    @cached_property
    def rank(self) -> int:
        """Over all segments, without the intercepts."""
        return int((np.diagonal(self._factor, axis1=1, axis2=2)[:, :-1] ** 2 > _ALIASED).sum())

    @property
    def df_resid(self) -> float:
        return float(self.basis.height - self.basis.leverage.sum() - self.rank)

    @property
    def total(self) -> float:
        """The response's sum of squares about its means."""
        return float(self.products[:, 0, 0].sum())

    @cached_property
    def sse(self) -> float:
        explained = float((self._factor[:, -1, :-1] ** 2).sum())
        return max(self.total - explained, EXACT * self.total)

    @property
    def is_constant(self) -> bool:
        """Whether the response varies by no more than the rounding of its means."""
        size = float(np.abs(self.basis.sample.target[self.basis.rows]).max())
        return self.total <= self.basis.height * (_ROUNDING * size) ** 2

    @property
    def is_exact(self) -> bool:
        return self.sse <= EXACT * self.total

    @property
    def variance(self) -> float:
        return self.sse / max(self.df_resid, 1)

    @cached_property
    def residual(self) -> Floats:
        return np.asarray(self.response - (self._coefficients.mT @ self._columns[:, 1:])[:, 0])

    @cached_property
    def leverage(self) -> Floats:
        self.basis.work += self._columns.size * self.width
        orthonormal = self._inverse_root @ self._columns[:, 1:]
        return np.asarray(self.basis.leverage + np.einsum("scr,scr->sr", orthonormal, orthonormal))

    @property
    def determined(self) -> Mask:
        """The rows that the other rows can predict."""
        return self.leverage < _FULL_LEVERAGE

    @cached_property
    def loo_residual(self) -> Floats:
        """e / (1 - h). A row that no other determines counts as if the mean had predicted it."""
        alone = ~self.determined
        return np.where(alone, self.response, self.residual / np.where(alone, 1, 1 - self.leverage))

    def loss_without(self, term: Term) -> float:
        """The rise in the sum of squared errors: b' V⁻¹ b, for its coefficients b with covariance V."""
        places = self.places[term] - 1
        root, own = self._inverse_root[:, :, places], self._coefficients[:, places]
        return float((own * np.linalg.solve(root.mT @ root, own)).sum())

    def reach(self, main: Form) -> float:
        """How far a main effect moves the response, from its lowest row to its highest."""
        own = self._coefficients[:, self.places[(main,)] - 1]
        return float(np.ptp(own.mT @ self.basis.standardised(main)))

    @cached_property
    def _columns(self) -> Floats:
        return np.concatenate(list(self.blocks.values()), axis=1)

    @cached_property
    def _factor(self) -> Floats:
        """Cholesky's L with the response moved last, so that its last row is L⁻¹X'y."""
        products = np.roll(self.products, (-1, -1), axis=(1, 2))
        diagonal = np.arange(self.width + 1)
        products[:, diagonal, diagonal] += _RIDGE * np.maximum(products[:, diagonal, diagonal], 1)
        # The last pivot is not used, and must be positive even for an exact fit.
        products[:, -1, -1] *= 2
        return np.asarray(np.linalg.cholesky(products), float)

    @cached_property
    def _inverse_root(self) -> Floats:
        self.basis.work += 3 * self.products.size * self.width
        return np.asarray(np.linalg.inv(self._factor[:, :-1, :-1]), float)

    @cached_property
    def _coefficients(self) -> Floats:
        return np.asarray(self._inverse_root.mT @ self._factor[:, -1, :-1, None])
