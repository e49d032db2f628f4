"""Chooses a model's terms and its target's scale, on a sample of the training rows.

`sampling` draws the rows, `selection` decides on plain arrays, and `choice` spells the result as a formula.
"""

from pipeline.fitting.choose.choice import choose_terms

__all__ = ["choose_terms"]
