"""A quick estimate of what every possible change would gain, so that only the best few need a fit."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pipeline.fitting.choose.forms import (
    Form,
    Term,
    forms_of,
    inputs_of,
    main_effects,
    may_be_category,
    width_of,
)
from pipeline.fitting.choose.regression import Regression
from pipeline.fitting.choose.sample import Input
from pipeline.linalg.arrays import Floats, Ints

# The inputs that matter most are screened for interactions, until they make this many columns.
MAX_SCREENED_COLUMNS = 160
MAX_INTERACTION_WIDTH = 100
# An interaction with no more columns than this may gain a third input.
MAX_EXTENDED_WIDTH = 8
# A number is cut into bins at this many knots. Of its binnings, each bin is charged some residual variances.
_BIN_KNOTS = (3, 15)
_BIN_VARIANCES = 1.5
# Putting a row in its bin takes about as long as this many multiplications of a matrix product.
_BINNING_WORK = 100


@dataclass(frozen=True)
class Candidate:
    """An interaction to add or, if `term` has one form, an input whose other forms are worth trying.

    `gain` estimates the fall in the sum of squared errors, and `df` the columns over all segments.
    """

    term: Term
    gain: float
    df: int


class Screen:
    """Estimates from the residuals alone, as if each candidate were unrelated to the terms in the model."""

    def __init__(self, inputs: tuple[Input, ...]) -> None:
        self.forms = {each: forms_of(each) for each in inputs}
        self._bins = {
            each: _bins(each) for each, forms in self.forms.items() if len(forms) > 1 or each.optional
        }

    def candidates(self, model: Regression) -> list[Candidate]:
        return [*self._main_effects(model), *_interactions(model)]

    def _main_effects(self, model: Regression) -> Iterator[Candidate]:
        """The sum of squares between the mean residuals of an input's bins, or of its values."""
        basis, present = model.basis, main_effects(model.terms)
        weighted = (model.residual * basis.root).ravel()
        segment = np.arange(len(basis.rows))[:, None]
        for each, binnings in self._bins.items():
            if each in present and present[each].categorical:
                continue
            options = []
            for bins in binnings:
                cells = (bins[basis.rows] * len(segment) + segment).ravel()
                sums, weights = np.bincount(cells, weighted), np.bincount(cells, basis.weight.ravel())
                filled = weights > 0
                gain = float((sums[filled] ** 2 / weights[filled]).sum())
                options.append(Candidate((Form(each),), gain, max(int(filled.sum()) - 2 * len(segment), 1)))
            basis.work += _BINNING_WORK * weighted.size * len(binnings)
            yield max(options, key=lambda option: option.gain - _BIN_VARIANCES * option.df * model.variance)


def _bins(each: Input) -> list[Ints]:
    if each.categorical:
        return [each.codes]
    binnings = [np.searchsorted(each.knots(count)[1:-1], each.values) for count in _BIN_KNOTS]
    return [*binnings, each.codes] if may_be_category(each) else binnings


def _interactions(model: Regression) -> Iterator[Candidate]:
    """For standardised columns A and B and residuals r, the gain is about the sum of (A diag(r) B')²."""
    basis = model.basis
    forms = _screened_forms(model)
    if not forms:
        return
    pairs = [term for term in model.terms if len(term) == 2 and width_of(term) <= MAX_EXTENDED_WIDTH]
    firsts = [*((form,) for form in forms), *pairs]
    blocks = [basis.product(term) for term in firsts]
    starts = np.cumsum([0, *(block.shape[1] for block in blocks)])
    columns = np.concatenate(blocks, axis=1, dtype=np.float32)
    scale = np.sqrt(basis.weight.sum(axis=1, keepdims=True) / model.sse)
    residual = (model.residual * basis.root * scale).astype(np.float32)
    scores = columns @ (columns[:, : starts[len(forms)]] * residual[:, None]).mT
    basis.work += columns.size * starts[len(forms)] / 2
    gains = _block_sums((scores**2).sum(axis=0, dtype=float), starts[:-1], starts[: len(forms)]) * model.sse
    sizes = np.diff(starts).tolist()
    widths = {inputs_of(term): width_of(term) for term in model.terms}
    for row, first in enumerate(firsts):
        own = inputs_of(first)
        for column in range(row + 1 if len(first) == 1 else 0, len(forms)):
            form, width = forms[column], sizes[row] * sizes[column]
            extra = width - widths.get(own | {form.input}, 0)
            if form.input not in own and extra > 0 and width <= MAX_INTERACTION_WIDTH:
                yield Candidate((*first, form), float(gains[row, column]), extra * len(basis.rows))


def _block_sums(values: Floats, row_starts: Ints, column_starts: Ints) -> Floats:
    return np.add.reduceat(np.add.reduceat(values, row_starts, axis=0), column_starts, axis=1)


def _screened_forms(model: Regression) -> list[Form]:
    mains = [form for form in main_effects(model.terms).values() if 0 < form.width <= MAX_INTERACTION_WIDTH]
    forms = [form for main in mains for form in main.within()]
    if sum(form.width for form in forms) <= MAX_SCREENED_COLUMNS:
        return forms
    mains.sort(key=lambda main: -model.loss_without((main,)))
    forms, room = [], MAX_SCREENED_COLUMNS
    for form in (form for main in mains for form in main.within()):
        if form.width <= room:
            forms.append(form)
            room -= form.width
    return forms
