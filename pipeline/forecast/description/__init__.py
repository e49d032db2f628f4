"""What the built-in forecaster learned: as coefficients, as drivers, and in words."""
