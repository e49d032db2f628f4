"""SQL that ships with the package."""
