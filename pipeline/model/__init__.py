"""Formulas, design matrices, and the fitted model."""
