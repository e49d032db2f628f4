"""The commands' orchestration: each reads as the list of its steps."""
