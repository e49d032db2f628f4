"""What `whatif` and `compare` return, and how any result shows itself."""

import html
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

    from pipeline.explanation.comparison import Contest
    from pipeline.explanation.whatif import Scenario


class Displayed:
    """Shows its `str` at a prompt and in a notebook."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        # The classes keep Jupyter from reading the dollar signs in a user's text as mathematics.
        return f'<pre class="tex2jax_ignore mathjax_ignore">{html.escape(str(self))}</pre>'


@dataclass(frozen=True, repr=False)
class WhatIf(Displayed):
    """Predicted totals before and after a change."""

    _name: str
    _scenario: "Scenario"

    @property
    def groups(self) -> "pd.DataFrame":
        """A row for each group: `before`, `after`, and the `change` and `percent` with their intervals."""
        return self._scenario.groups.to_pandas()

    @property
    def total(self) -> dict[str, float | None]:
        """The same figures for all groups together."""
        return self._scenario.total.drop("group").row(0, named=True)

    @property
    def out_of_range(self) -> int:
        """How many rows the change pushes outside the fitted range."""
        return self._scenario.out_of_range

    @property
    def left_out(self) -> int:
        """How many rows have no prediction, before or after."""
        return self._scenario.left_out

    def __str__(self) -> str:
        from pipeline.export.answers import scenario_text

        return scenario_text(self._name, self._scenario)


@dataclass(frozen=True, repr=False)
class Comparison(Displayed):
    """Two models' out-of-sample errors on the `rows` that both predict."""

    _contest: "Contest"

    @property
    def rows(self) -> int:
        return self._contest.rows

    @property
    def metrics(self) -> "pd.DataFrame":
        """Indexed by the models' names."""
        return self._contest.metrics.to_pandas().set_index("model")

    @property
    def better(self) -> str | None:
        """A name, or None if the difference could be chance."""
        return self._contest.better

    @property
    def p_value(self) -> float:
        return self._contest.p_value

    def __str__(self) -> str:
        from pipeline.export.answers import contest_text

        return contest_text(self._contest)
