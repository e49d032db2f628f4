"""SQLite. Only `pipeline.db` and the SQL export may import this."""
