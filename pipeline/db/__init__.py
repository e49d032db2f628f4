"""Connections, locks, bulk transfer and the history schema. `Backend` hides which engine is in use."""
