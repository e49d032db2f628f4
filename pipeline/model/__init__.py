"""Design matrices, and the fitted model."""
