"""Stage 5: metrics, validation, standard errors, diagnostics, drift and findings."""
