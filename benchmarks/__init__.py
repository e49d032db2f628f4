"""Whole processes, timed side by side on one stock server. See `python -m benchmarks --help`."""
