"""The built-in forecaster's arithmetic, on arrays. `fit.fit_panel` is the way in."""
