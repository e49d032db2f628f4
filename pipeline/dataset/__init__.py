"""Rows outside the database: their columns, dates, hashes, and the spool that holds them."""
