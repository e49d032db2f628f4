"""From a table, a view or a query to the spool, in one read-only scan."""
