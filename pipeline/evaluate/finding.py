"""Something about a result that its reader should know."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    """Programs go by the `code`, which is stored and never changes. The `text` may be reworded freely.

    A `warning` doubts the result. A `check` is an assumption of least squares that fails.
    """

    kind: Literal["warning", "check"]
    code: str
    text: str
