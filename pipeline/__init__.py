"""Linear regression from a database table to result tables."""
