"""Alembic migrations of the history tables."""
