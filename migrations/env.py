"""Alembic's entry point. `pipeline.db.migrate` hands it the connection that holds the lock."""

from alembic import context

attributes = context.config.attributes
context.configure(connection=attributes["connection"], version_table=attributes["version_table"])
with context.begin_transaction():
    context.run_migrations()
