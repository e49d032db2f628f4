"""From a plan whose terms are open to one with an ordinary formula and ordinary options."""

import math
import re
from dataclasses import replace

import numpy as np

from pipeline.errors import InputError
from pipeline.fitting.accumulate import MAX_NUMBERS
from pipeline.fitting.choose.forms import Form, main_effects, spelled_interactions, spelled_main_effects
from pipeline.fitting.choose.sample import Sample
from pipeline.fitting.choose.sampling import draw_sample
from pipeline.fitting.choose.selection import Selection, plain_terms, select
from pipeline.fitting.learn_design import MAX_WIDTH
from pipeline.formula.binding import Formula, bind
from pipeline.formula.syntax import quoted
from pipeline.prepare.plan import Plan
from pipeline.prepare.planning import SEARCH_HOLDOUT
from pipeline.prepare.split import by_hash

# The whole table may have levels that the sample lacks, so a choice stays this far inside a fit's limits.
_MARGIN = 0.8
_UNHELPFUL = "does not help"
_TARGET_SIDE = re.compile(r"(?:`[^`]*`|[^~`])*~")


def with_chosen_terms(plan: Plan) -> Plan:
    """They are chosen on the training rows alone."""
    formula = bind(plan.spec.formula, plan.rows.columns)
    # NaN stands for a missing value, and a fit that overflows simply loses to the others.
    with np.errstate(all="ignore"):
        sample = _sample(plan, formula)
        if sample is None:
            return _unchanged(plan, [])
        selection = select(
            sample,
            floor=None if formula.target.function else plan.spec.floor,
            may_rescale=formula.has_intercept and not formula.target.function,
            max_width=int(_MARGIN * min(MAX_WIDTH, math.sqrt(MAX_NUMBERS / max(len(plan.segments), 1)))),
        )
    remarks = [
        f"{each.column} has extreme values that would distort the fit, so its effect is flat at the ends."
        for each in selection.held
    ]
    if not selection.scale and set(selection.terms) == set(plain_terms(sample)):
        return _unchanged(plan, remarks)
    used = {each.column for each in main_effects(selection.terms)}
    dropped = [each.column for each in sample.inputs if not each.optional and each.column not in used]
    excluded = {name: why for name, why in plan.excluded_columns.items() if name not in used}
    plan = replace(plan, excluded_columns=excluded | dict.fromkeys(dropped, _UNHELPFUL))
    how = f"The terms were chosen on {int(sample.drawn.sum()):,} rows, none of them in the test."
    return plan.with_choice(
        _formula(plan, formula, sample, selection),
        " ".join([how, *remarks]),
        holdout=0.0 if plan.split else SEARCH_HOLDOUT,
        unseen="nearest",
    )


def _sample(plan: Plan, formula: Formula) -> Sample | None:
    try:
        return draw_sample(plan, formula, plan.split or by_hash(plan.identity, SEARCH_HOLDOUT))
    except InputError:
        # The fit says what is wrong, if the same is wrong with all of the rows.
        return None


def _unchanged(plan: Plan, remarks: list[str]) -> Plan:
    said = remarks if plan.default_features else ["The search added nothing.", *remarks]
    return plan.with_choice(plan.spec.formula, " ".join(said))


def _formula(plan: Plan, formula: Formula, sample: Sample, selection: Selection) -> str:
    target = f"{selection.scale}({quoted(plan.target)})" if selection.scale else formula.target.text
    interactions = spelled_interactions(selection.terms)
    if plan.default_features and plan.key:
        return f"{target} ~ {' + '.join([*spelled_main_effects(selection.terms), *interactions])}"
    # What was given keeps its order, on which the holdout of a table without a key depends.
    mains = main_effects(selection.terms)
    given_inputs = [each for each in sample.inputs if not each.optional]
    if formula.has_intercept and len(formula.terms) == len(given_inputs) + 1:
        in_order = [mains[each].text for each in sample.inputs if each in mains]
        return f"{target} ~ {' + '.join([*in_order, *interactions])}"
    reshaped = [form for each, form in mains.items() if form != Form(each) and not each.optional]
    given = _TARGET_SIDE.sub("", formula.text, count=1).strip()
    given += "".join(f" - {form.input.text} + {form.text}" for form in reshaped)
    date_parts = [form.text for each, form in mains.items() if each.optional]
    return f"{target} ~ {' + '.join([given, *date_parts, *interactions])}"
