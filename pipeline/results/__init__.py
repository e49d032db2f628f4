"""Stage 6: the history, each run's predictions, and the views that publish one run at a time."""
