"""The built-in forecaster, and the rolling backtests that every model with a horizon gets."""
