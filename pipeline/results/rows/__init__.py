"""The lasting tables that hold predictions and forecasts."""
