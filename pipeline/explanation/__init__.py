"""Drivers, a prediction's parts, what-ifs and comparisons. All come of predicting with changed inputs."""
