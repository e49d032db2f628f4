"""MySQL and MariaDB. Only `pipeline.db` and the SQL export may import this."""
