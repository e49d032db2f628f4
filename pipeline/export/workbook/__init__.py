"""A model as a workbook that works the regression step by step, in live formulas."""
