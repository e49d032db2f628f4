"""Stage 1, from a table, a view or a query to a dataset, in one read-only scan."""
