"""Learns calibrated intervals from the leave-one-out errors of a sample of the fitted rows."""
