"""How often the choice is wrong, over many seeded samples."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from pipeline.fitting.choose.forms import Form
from pipeline.fitting.choose.regression import Basis, Regression
from pipeline.fitting.choose.sample import Input, Sample
from pipeline.fitting.choose.screen import Screen
from pipeline.fitting.choose.selection import SEARCH_WORK, plain_terms, select
from pipeline.fitting.choose.stepwise import ForwardSearch
from tests.fitting.choose.tables import additive, bent, inputs, noise, predicted, rmse


def sample_of(frame, weight=None, segment=None):
    def column(name):
        if name == "g":
            return Input(column=name, text=name, values=pd.factorize(frame[name])[0] * 1.0, categorical=True)
        return Input(column=name, text=name, values=frame[name].to_numpy(float), lowest=frame[name].min())

    return Sample(
        inputs=tuple(column(name) for name in frame if name not in ("id", "y")),
        target=frame["y"].to_numpy(),
        weight=np.ones(len(frame)) if weight is None else weight,
        drawn=np.ones(len(frame), bool),
        share=1.0,
        lowest=frame["y"].min(),
        segment=np.zeros(len(frame), int) if segment is None else segment,
    )


TRUTHS = {
    "noise": lambda frame, error: error,
    "skewed noise": lambda frame, error: np.exp(error),
    "additive": lambda frame, error: additive(frame) + 2 * error,
    "additive, with uneven noise": lambda frame, error: additive(frame) * (1 + error / 8),
}


@pytest.mark.parametrize("truth", TRUTHS)
def test_a_term_or_a_scale_is_seldom_taken_where_there_is_none(truth):
    changed = 0
    for seed in range(200):
        rows = (100, 250, 600)[seed % 3]
        frame = inputs(rows, seed)
        sample = sample_of(frame.assign(y=TRUTHS[truth](frame, noise(rows, seed))))
        chosen = select(sample, floor=None, may_rescale=True, max_width=800)
        changed += bool(chosen.scale or set(chosen.terms) - set(plain_terms(sample)))
    assert changed < 10


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("fault", ["heavy tail", "wild target", "wild input"])
def test_extreme_values_never_make_the_choice_clearly_worse(fit, fault, seed):
    frame = inputs(900, seed)
    truth = additive(frame) + 10 * (fault == "heavy tail")
    frame["y"] = additive(frame) + 2 * noise(900, seed)
    if fault == "heavy tail":
        frame["y"] += 5 * np.random.default_rng(seed).pareto(1.5, 900)
    else:
        frame.loc[3, "y" if fault == "wild target" else "c"] = 10.0 ** (3 + seed)
    frame.loc[300:, "y"] = np.nan
    chosen, plain = (rmse((predicted(fit(frame, f)) - truth)[300:]) for f in (None, "y ~ ."))
    assert chosen < 1.1 * plain


def test_the_leave_one_out_errors_are_those_of_statsmodels():
    frame = bent(300)
    weight, segment = 1 + frame["id"].to_numpy() % 3, (frame["id"].to_numpy() > 110).astype(int)
    sample = sample_of(frame, weight * 1.0, segment)
    a, b, _, k, g = sample.inputs
    terms = ((Form(a),), (Form(g),), (Form(b, "poly"),), (Form(k, "C"),), (Form(a), Form(g)))
    model = Regression.of(Basis(sample, sample.weight), sample.target, terms)
    root = np.sqrt(weight / weight.mean())
    for code in (0, 1):
        own = segment == code
        design = sm.formula.ols("y ~ a * g + b + I(b**2) + C(k)", frame[own]).exog
        expected = sm.OLS(frame["y"][own] * root[own], design * root[own, None]).fit().get_influence()
        np.testing.assert_allclose(model.loo_residual[code, : own.sum()], expected.resid_press, atol=1e-7)


def test_the_work_is_bounded_on_a_wide_table():
    values = np.random.default_rng(0).normal(size=(1500, 300))
    frame = pd.DataFrame(values).add_prefix("x").assign(y=(values[:, :100] ** 2).sum(axis=1))
    sample = sample_of(frame)
    start = Regression.of(Basis(sample, sample.weight), sample.target, plain_terms(sample))
    before = start.basis.work
    ForwardSearch(start, Screen(sample.inputs), work=SEARCH_WORK / 10, max_width=800).run()
    assert SEARCH_WORK / 10 <= start.basis.work - before < SEARCH_WORK / 4
