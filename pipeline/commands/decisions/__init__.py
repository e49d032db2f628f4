"""The commands that put questions to a fitted model: explain, whatif and compare. They write nothing."""
