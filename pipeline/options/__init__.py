"""The options of a run: their declaration, pipeline.toml, gates, and what a later run inherits."""
