"""Keeps a number's extreme values from doing harm, by making it a spline, which has flat ends."""

from pipeline.fitting.choose.forms import Form, main_effects, with_form
from pipeline.fitting.choose.regression import Regression
from pipeline.fitting.choose.sample import OUTLYING_WIDTHS, Input
from pipeline.fitting.choose.scale import squared_errors
from pipeline.fitting.choose.stepwise import cuts_error

# A tail is long when it reaches this far beyond the outer knots, in units of the distance between them.
LONG_TAIL_WIDTHS = 0.25
# On a log scale, a skewed number whose line moves the response by this much could multiply a prediction many
# times over. It stays a line only if that cuts the error by this share, and by a standard error.
MAX_LOG_REACH = 0.3
MIN_LINE_CUT = 0.02
# Outlying values do harm when they cost the other rows this many variances, or multiply the error of all
# rows by this.
MAX_OUTLIER_VARIANCES = 25
MAX_OUTLIER_FACTOR = 2
_BENDS = (0, 1, 3, 7)
_ROWS_PER_BEND = 50


def without_runaways(model: Regression, scale: str, floor: float | None, *, work: float) -> Regression:
    """A product or an exponential runs away along a long tail, where a sample has few rows to object."""
    multiplied = {form.input for term in model.terms if scale or len(term) > 1 for form in term}
    exposed = [
        form
        for form in _unbounded(model)
        if form.input in multiplied
        and (form.input.is_skewed or form.input.remoteness.max() > LONG_TAIL_WIDTHS)
    ]
    limit = model.basis.work + work
    for form in sorted(exposed, key=model.reach, reverse=True):
        if model.is_exact or model.basis.work > limit:
            break
        flattened = _flattened(model, form)
        if _is_safer(flattened, model, form, scale, floor):
            model = flattened
    return model


def _is_safer(flattened: Regression, model: Regression, form: Form, scale: str, floor: float | None) -> bool:
    may_explode = (
        bool(scale)
        and form.function in ("", "poly")
        and form.input.is_skewed
        and model.reach(form) > MAX_LOG_REACH
    )
    if not may_explode and ((flattened.residual - model.residual) ** 2).max() < model.variance:
        return False
    with_line, with_flat_ends = squared_errors(model, scale, floor), squared_errors(flattened, scale, floor)
    if may_explode:
        return not cuts_error(with_line, with_flat_ends, MIN_LINE_CUT, standard_errors=1)
    return bool(with_flat_ends.sum() <= with_line.sum())


def without_harmful_outliers(
    model: Regression, scale: str, *, work: float
) -> tuple[Regression, tuple[Input, ...]]:
    """For a fit that has the outlying rows. Also returns the inputs whose line they broke."""
    exposed = [form for form in _unbounded(model) if form.input.remoteness.max() > OUTLYING_WIDTHS]
    held = []
    limit = model.basis.work + work
    for form in sorted(exposed, key=lambda form: -form.input.remoteness.max()):
        flattened = _flattened(model, form)
        if _is_harmed(model, flattened, scale):
            model = flattened
            held.append(form.input)
        if model.basis.work > limit:
            break
    return model, tuple(held)


def _is_harmed(model: Regression, flattened: Regression, scale: str) -> bool:
    exposed, safe = model.loo_residual**2, flattened.loo_residual**2
    others = ~model.basis.sample.outlying[model.basis.rows]
    if (exposed - safe)[others].sum() > MAX_OUTLIER_VARIANCES * flattened.variance:
        return True
    # A value so wild that it alone sets its slope has no leave-one-out error to tell by.
    alone = (
        flattened.determined & ~model.determined
    ).any() and flattened.sse < MAX_OUTLIER_FACTOR * model.sse
    return bool(
        alone
        or squared_errors(model, scale, None).sum()
        > MAX_OUTLIER_FACTOR * squared_errors(flattened, scale, None).sum()
    )


def _unbounded(model: Regression) -> list[Form]:
    """The main effects that go on beyond the fitted values, and may take another form."""
    forms = main_effects(model.terms).values()
    return [form for form in forms if not (form.categorical or form.function == "spline" or form.input.rigid)]


def _flattened(model: Regression, form: Form) -> Regression:
    """A curve stays a curve, with as many bends as its rows support."""
    rows = model.basis.height / len(model.basis.rows)
    bends = max(count for count in _BENDS if count * _ROWS_PER_BEND <= rows) if form.function else 0
    return model.with_terms(with_form(model.terms, Form(form.input, "spline", bends)))
