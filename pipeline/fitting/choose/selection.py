"""Chooses the terms and the target's scale for a sample, and checks the choice against outlying rows."""

from dataclasses import dataclass, replace

import numpy as np

from pipeline.fitting.choose.forms import Form, Terms
from pipeline.fitting.choose.regression import Basis, Regression
from pipeline.fitting.choose.sample import OUTLYING_WIDTHS, Input, Sample
from pipeline.fitting.choose.scale import logarithm_for, response_on, squared_errors
from pipeline.fitting.choose.screen import Screen
from pipeline.fitting.choose.stepwise import ForwardSearch, Pruning, cuts_error
from pipeline.fitting.choose.tails import without_harmful_outliers, without_runaways
from pipeline.linalg.arrays import Floats

# The multiplications that the search on one scale may spend, and each of the steps after it.
SEARCH_WORK = 8e9
TIDYING_WORK = 3e9
MAX_ADDED_COLUMNS = 220
# A fit with fewer rows than this for each column has wild coefficients.
MIN_ROWS_PER_COLUMN = 3
# A model is widened only while the segment at this quantile of size has rows enough.
_SMALLER_SEGMENTS = 0.1
# With fewer rows than this for each column, the plain model is pruned even if nothing was added to it.
CROWDED_ROWS_PER_COLUMN = 10
# A wider one would lose only a few terms before the work ran out, and its test would cost two more fits.
MAX_CROWDED_WIDTH = 400

# A logarithm must cut the error on the target's own scale by this share, and by this many standard errors.
# It needs more where the plain model showed no fault of its own.
MIN_SCALE_CUT = 0.02
SCALE_STANDARD_ERRORS = 0.5
ADDITIVE_SCALE_STANDARD_ERRORS = 2.0
INTERACTION_CHARGE = 0.01


@dataclass(frozen=True, kw_only=True)
class Selection:
    scale: str = ""  # or "log" or "log1p"
    terms: Terms
    held: tuple[Input, ...] = ()  # those made flat at the ends, since their outlying values would do harm


def plain_terms(sample: Sample) -> Terms:
    return tuple((Form(each),) for each in sample.inputs if not each.optional)


def select(sample: Sample, *, floor: float | None, may_rescale: bool, max_width: int) -> Selection:
    """`floor` is the least that the model will predict, and `max_width` the most columns that it may have."""
    basis = Basis(sample, sample.weight * ~sample.outlying)
    plain = Selection(terms=plain_terms(sample))
    start = Regression.of(basis, sample.target, plain.terms)
    if start.is_constant or start.df_resid < 1:
        return plain
    screen = Screen(sample.inputs)
    supported = int(np.quantile(basis.present.sum(axis=1), _SMALLER_SEGMENTS) / MIN_ROWS_PER_COLUMN)
    width = min(max_width, supported, start.width + MAX_ADDED_COLUMNS)

    def searched(model: Regression) -> Regression:
        return ForwardSearch(model, screen, work=SEARCH_WORK, max_width=width).run()

    best, scale = searched(start), ""
    if may_rescale and not best.is_exact and (logarithm := logarithm_for(sample)):
        logged = searched(Regression.of(basis, response_on(sample, logarithm), plain.terms))
        if _is_better_logged(logged, logarithm, best, start, floor):
            best, scale = logged, logarithm
    has_spare_terms = start.is_exact or basis.height < start.rank * CROWDED_ROWS_PER_COLUMN
    if best is not start or (has_spare_terms and start.width <= MAX_CROWDED_WIDTH):
        best = Pruning(best, screen, work=TIDYING_WORK).run()
    best = without_runaways(best, scale, floor, work=TIDYING_WORK)
    chosen = Selection(scale=scale, terms=best.terms)
    return _withstanding_outliers(sample, chosen, plain, floor) if sample.outlying.any() else chosen


def _is_better_logged(
    logged: Regression, logarithm: str, unlogged: Regression, plain: Regression, floor: float | None
) -> bool:
    # exp() makes a thin segment's wild coefficients far worse.
    if logged.basis.sample.fewest_rows < MIN_ROWS_PER_COLUMN * (logged.width + 1):
        return False
    errors = _charged_errors(logged, logarithm, floor)
    needed = ADDITIVE_SCALE_STANDARD_ERRORS if unlogged is plain else SCALE_STANDARD_ERRORS
    # On skewed noise a logarithm beats the plain model by overfitting less, so it must beat the mean too.
    rivals = (unlogged, plain.with_terms(()))
    return all(cuts_error(errors, _charged_errors(each, "", floor), MIN_SCALE_CUT, needed) for each in rivals)


def _charged_errors(model: Regression, scale: str, floor: float | None) -> Floats:
    """Raised for each interaction, so that of two scales that do about as well the shorter formula wins."""
    interactions = sum(len(term) > 1 for term in model.terms)
    return squared_errors(model, scale, floor) * (1 + INTERACTION_CHARGE * interactions)


def _withstanding_outliers(
    sample: Sample, chosen: Selection, plain: Selection, floor: float | None
) -> Selection:
    """The chosen model, unless the outlying rows leave the plain one better on the others.

    The search saw no outlying rows, and the fit will. Here each has the influence that it will have there.
    """
    basis = Basis(sample, sample.weight * np.where(sample.outlying, sample.share, 1))
    ordinary = sample.target_remoteness[basis.rows[basis.present]] <= OUTLYING_WIDTHS
    errors = {}
    for selection in (chosen,) if chosen.terms == plain.terms and not chosen.scale else (plain, chosen):
        model = Regression.of(basis, response_on(sample, selection.scale), selection.terms)
        model, held = without_harmful_outliers(model, selection.scale, work=TIDYING_WORK)
        safe = replace(selection, terms=model.terms, held=held)
        errors[safe] = squared_errors(model, selection.scale, floor)[ordinary].sum()
    return min(errors, key=errors.__getitem__)
