"""A model as one page, for a reader who will not read a table of coefficients."""
