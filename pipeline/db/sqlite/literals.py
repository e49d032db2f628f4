"""Text as SQLite reads it."""

import re

# Other text goes as hex, so that no character in it can end the literal or the line.
_PLAIN = re.compile(r"[0-9A-Za-z _.,:/+&()\[\]^@#-]*")


def literal(text: str) -> str:
    """One text value as SQL."""
    return f"'{text}'" if _PLAIN.fullmatch(text) else f"CAST(x'{text.encode().hex()}' AS TEXT)"
