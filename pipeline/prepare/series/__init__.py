"""Rows as time series: a clean calendar, one row for each segment and period, and the periods to come."""
