"""Tests of `pipeline load`."""
