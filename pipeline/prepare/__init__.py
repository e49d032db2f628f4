"""Stage 2, from a dataset to a plan: the columns' roles, keys, dates, periods and the test's split."""
