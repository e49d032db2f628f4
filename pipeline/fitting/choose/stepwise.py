"""Forward selection of the changes that clearly cut the leave-one-out error, and pruning afterwards."""

from dataclasses import dataclass

import numpy as np

from pipeline.fitting.choose.forms import (
    Term,
    Terms,
    main_effects,
    removable,
    width_of,
    with_form,
    with_interaction,
)
from pipeline.fitting.choose.regression import Regression
from pipeline.fitting.choose.screen import Candidate, Screen
from pipeline.linalg.arrays import Floats
from pipeline.linalg.distributions import f_tail

MAX_STEPS = 20
# A change must cut the leave-one-out error by this share of it.
MIN_CUT = 0.004
# What a column must gain: some residual variances, and for the reader's sake a share of the error.
_COLUMN_VARIANCES = 3.5
_COLUMN_SHARE = 2e-4
# The rows must determine this share of an interaction's columns. One full of empty cells predicts wildly.
_MIN_ESTIMABLE = 0.75

# The best candidates of each screening get a fit. A search ends when `_PATIENCE` screenings add nothing.
_FITTED_PER_ROUND = 6
_PATIENCE = 3
# Screening is rough, so it charges a column little more than the one variance that luck gains.
_SCREENING_VARIANCES = 1.2
# A round also takes the changes that are worth this share of its best.
_RUNNER_UP_SHARE = 0.5
# As the model changes, a candidate that disappointed wins back this share of what it lost.
_RECOVERY = 0.03

# Pruning may raise the estimated error by this share in all, and by this for one term.
_PRUNING_LOSS = 0.01
_PRUNING_STEP = 0.003


@dataclass(frozen=True)
class Standard:
    """What a change must show: the most `luck`, over all candidates, and the least `standard_errors`."""

    luck: float
    standard_errors: float


# The first change decides whether a truly additive table is left alone, so it must show more than the rest.
FIRST_STANDARD = Standard(luck=0.01, standard_errors=1.5)
LATER_STANDARD = Standard(luck=0.05, standard_errors=0.75)


@dataclass(frozen=True, kw_only=True)
class _Change:
    candidate: Candidate
    term: Term
    model: Regression
    worth: float


class ForwardSearch:
    """It settles for what it has after `work` multiplications, or at `max_width` columns."""

    def __init__(self, start: Regression, screen: Screen, *, work: float, max_width: int) -> None:
        self._model = start
        self._screen = screen
        self._limit = start.basis.work + work
        self._max_width = max_width
        self._steps = 0
        # For each candidate that has had a fit, the part of its estimated gain that proved real.
        self._discount: dict[Term, float] = {}

    def run(self) -> Regression:
        idle = 0
        while idle < _PATIENCE and self._may_continue:
            candidates = self._screen.candidates(self._model)
            promising = self._promising(candidates)
            if not promising:
                break
            idle = 0 if self._take_best(promising, len(candidates)) else idle + 1
        return self._model

    @property
    def _may_continue(self) -> bool:
        return self._steps < MAX_STEPS and self._model.basis.work < self._limit and not self._model.is_exact

    def _promising(self, candidates: list[Candidate]) -> list[Candidate]:
        price = _SCREENING_VARIANCES * self._model.variance

        def excess(each: Candidate) -> float:
            return each.gain * self._discount.get(each.term, 1.0) - price * each.df

        # An estimate may be a few times too low.
        least = max(MIN_CUT * self._model.sse / 4, self._model.variance)
        likely = [each for each in candidates if each.gain > least and excess(each) > least]
        return sorted(likely, key=excess, reverse=True)[:_FITTED_PER_ROUND]

    def _take_best(self, promising: list[Candidate], rivals: int) -> bool:
        """Fits each candidate, then takes the best, and any other that is still nearly as good."""
        start, needed = self._model, 0.0
        changes = [change for each in promising if (change := self._best_change(each, self._options(each)))]
        for fitted in sorted(changes, key=lambda change: -change.worth):
            if fitted.worth <= needed:
                break
            change = fitted if self._model is start else self._best_change(fitted.candidate, [fitted.term])
            if change is None or change.worth <= needed:
                continue
            if not self._is_clearly_better(change.model, rivals):
                self._discount[change.candidate.term] = 0.0
                continue
            self._model = change.model
            self._steps += 1
            needed = max(needed, _RUNNER_UP_SHARE * change.worth)
            if not self._may_continue:
                break
        if self._model is start:
            return False
        self._discount = {term: part + _RECOVERY * (1 - part) for term, part in self._discount.items()}
        return True

    def _options(self, candidate: Candidate) -> list[Term]:
        if len(candidate.term) > 1:
            return [candidate.term]
        each = candidate.term[0].input
        present = main_effects(self._model.terms).get(each)
        forms = self._screen.forms[each]
        return [(form,) for form in forms if not present or (form != present and form.width >= present.width)]

    def _best_change(self, candidate: Candidate, options: list[Term]) -> _Change | None:
        changes = [
            _Change(candidate=candidate, term=term, model=model, worth=_worth(model, self._model))
            for term in options
            if (model := self._fitted_with(term))
        ]
        best = max(changes, key=lambda change: change.worth, default=None)
        self._discount[candidate.term] = 0.0
        if best and best.worth > 0:
            real = best.worth + _SCREENING_VARIANCES * candidate.df * self._model.variance
            self._discount[candidate.term] = min(real / candidate.gain, 1.0)
        return best

    def _fitted_with(self, term: Term) -> Regression | None:
        old = self._model
        terms = with_form(old.terms, term[0]) if len(term) == 1 else with_interaction(old.terms, term)
        if terms is None or old.basis.work >= self._limit:
            return None
        if old.basis.given.shape[1] + sum(map(width_of, terms)) > max(self._max_width, old.width):
            return None
        new = old.with_terms(terms)
        added = (new.width - old.width) * len(old.basis.rows)
        return None if len(term) > 1 and new.rank - old.rank < _MIN_ESTIMABLE * added else new

    def _is_clearly_better(self, new: Regression, rivals: int) -> bool:
        """By an F test, corrected for the number of `rivals`, and by the leave-one-out error."""
        old, standard = self._model, LATER_STANDARD if self._steps else FIRST_STANDARD
        gain, df = old.sse - new.sse, max(new.rank - old.rank, 1)

        def is_significant(variance: float) -> bool:
            chance = f_tail(np.array(gain / df / variance), np.array(df), np.array(new.df_resid))
            return bool(chance * rivals < standard.luck)

        if gain < MIN_CUT * old.sse or not is_significant(new.variance):
            return False
        # Where the noise is uneven, what counts is its size in the rows that the change acts on.
        reach = np.abs(new.leverage - old.leverage)
        noise = new.loo_residual * (new.residual if self._steps else new.loo_residual)
        if not is_significant(max(new.variance, float((reach * noise).sum() / reach.sum()))):
            return False
        # A row that the change leaves alone to set a coefficient is no evidence for it.
        before = old.loo_residual**2
        after = np.where(new.determined, new.loo_residual**2, np.maximum(before, new.loo_residual**2))
        present = old.basis.present
        return cuts_error(after[present], before[present], MIN_CUT, standard.standard_errors)


def _worth(larger: Regression, smaller: Regression) -> float:
    """The fall in the sum of squared errors, less the price of the further columns."""
    price = _COLUMN_VARIANCES * larger.variance * (larger.rank - smaller.rank)
    return smaller.sse - larger.sse - price - _COLUMN_SHARE * larger.sse * (larger.width - smaller.width)


def cuts_error(new: Floats, old: Floats, share: float, standard_errors: float) -> bool:
    """Whether the rows' squared errors fall by this share in all, and by more than a few rows explain."""
    gain = old - new
    return bool(gain.sum() > max(share * old.sum(), standard_errors * gain.std() * np.sqrt(len(gain))))


class Pruning:
    """Takes out the terms, and then the knots, that hardly matter. It stops after `work` multiplications."""

    def __init__(self, model: Regression, screen: Screen, *, work: float) -> None:
        self._model = model
        self._screen = screen
        self._limit = model.basis.work + work
        self._least_error = _expected_error(model)

    def run(self) -> Regression:
        tried: set[Term] = set()
        while self._may_continue and (weakest := self._weakest(tried)):
            tried.add(weakest)
            self._simplify(tuple(term for term in self._model.terms if term != weakest))
        for each, present in main_effects(self._model.terms).items():
            for form in self._screen.forms[each]:
                if form.width >= present.width or not self._may_continue:
                    break
                if self._simplify(with_form(self._model.terms, form)):
                    break
        return self._model

    @property
    def _may_continue(self) -> bool:
        return self._model.basis.work < self._limit

    def _weakest(self, tried: set[Term]) -> Term | None:
        """By Mallows' Cp: the loss without a term, less two variances for each of its columns."""
        model = self._model
        price = 2 * model.variance * len(model.basis.rows)
        losses = {
            term: model.loss_without(term) - price * width_of(term)
            for term in removable(model.terms)
            if term not in tried and (len(term) > 1 or not term[0].input.kept)
        }
        weak = [term for term, loss in losses.items() if loss <= _PRUNING_STEP * _expected_error(model)]
        return min(weak, key=losses.__getitem__) if weak and len(model.terms) > 1 else None

    def _simplify(self, terms: Terms) -> bool:
        simpler = self._model.with_terms(terms)
        error = _expected_error(simpler)
        allowed = min(
            self._least_error * (1 + _PRUNING_LOSS), _expected_error(self._model) * (1 + _PRUNING_STEP)
        )
        if error > allowed:
            return False
        self._model = simpler
        self._least_error = min(self._least_error, error)
        return True


def _expected_error(model: Regression) -> float:
    """Generalised cross-validation: the leave-one-out sum of squares if all leverages were equal."""
    return model.sse * (model.basis.height / max(model.df_resid, 1)) ** 2
