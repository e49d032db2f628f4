"""The libraries that are slow to load, and which of them a process loaded."""

HEAVY = {
    "alembic",
    "connectorx",
    "holidays",
    "jinja2",
    "matplotlib",
    "numpy",
    "pandas",
    "polars",
    "pyarrow",
    "pymysql",
    "rich",
    "scipy",
    "sqlalchemy",
    "xlsxwriter",
}


def heavy_imports(trace: str) -> set[str]:
    """`trace` is the standard error of `python -X importtime`."""
    return HEAVY & {line.rpartition("|")[2].strip() for line in trace.splitlines()}
