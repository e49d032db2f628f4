"""Result tables, the run history, and publication that is all or nothing."""
