"""Something about a result that its reader should know."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

# The worst first. `severe`: do not rely on the predictions. `warning`: they may mislead. `check`: an
# assumption of least squares fails, which bears on the standard errors or the intervals.
Severity = Literal["severe", "warning", "check"]


@dataclass(frozen=True)
class Finding:
    """Programs go by the `code`, which is stored and never changes. The `text` may be reworded freely.

    The text's first sentence says what is wrong, and any other what to do. docs/statistics.md has the codes.
    """

    severity: Severity
    code: str
    text: str


def worst_first(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    return tuple(sorted(findings, key=lambda finding: get_args(Severity).index(finding.severity)))
