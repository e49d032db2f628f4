"""Least squares in double-double arithmetic, on numpy alone."""
