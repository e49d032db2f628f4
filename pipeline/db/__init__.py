"""Connections, locks, bulk inserts and the history schema: all that differs between database engines."""
