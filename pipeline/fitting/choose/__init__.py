"""Chooses a model's terms and its target's scale, on a sample of the training rows.

`sampling` draws the rows, `selection` decides on plain arrays, and `choice` spells the result as a formula.
"""

from pipeline.prepare.plan import Plan


def choose_terms(plan: Plan) -> Plan:
    """The plan with its terms settled. Most runs repeat a formula, and need not import the search."""
    if not plan.search:
        return plan
    from pipeline.fitting.choose.choice import with_chosen_terms

    return with_chosen_terms(plan)
