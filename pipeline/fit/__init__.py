"""From spooled rows to a model, its errors and its diagnostics. Nothing here knows a database."""
