"""A run on one screen: what a terminal prints, and what a notebook shows."""

from pipeline.export.summary.text import summary_text

__all__ = ["summary_text"]
