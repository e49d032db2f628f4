"""From a table or query to the spool, in one scan."""
