"""Tells a row of totals from the data. Left in, it would double every sum and dominate a fit."""

import polars as pl

from pipeline.errors import InputError
from pipeline.load import numbers
from pipeline.load.grid import Grid

_LABEL = (
    r"(?i)^(?:(?:grand |sub-? ?)?totals?|totale|totaal|total général|sum|summe|gesamt(?:summe)?|toplam|итого"
    r"|tổng(?: cộng| số)?|cộng|합계|총계|소계|총합계?|[合总總小][计計])\s*[:：]?$"
)


def without_total(grid: Grid, notes: list[str]) -> Grid:
    last = len(grid.rows) - 1
    labelled = grid.text.select(pl.coalesce(pl.all()).str.contains(_LABEL)).to_series()
    earlier = labelled[:last].arg_true()
    if len(earlier):
        notes.append(
            f"{len(earlier):,} row(s) look like totals and were kept, from {grid.show(earlier[0])}. "
            "--skip-rows leaves rows out."
        )
    # Without a label, only a gap in a column that is otherwise full gives a total away.
    gap = last > 2 and any(column.null_count() == 1 and column[last] is None for column in grid.text)
    if not last or not (labelled[last] or gap):
        return grid
    body = grid.where(~labelled | (grid.rows == grid.rows[last]))
    sums = [found for i in range(grid.text.width) if (found := _ends_in_sum(body, i)) is not None]
    if labelled[last] and 2 * sum(sums) >= len(sums) > 0:
        notes.append(f"Left out the totals on {grid.show(last)}.")
        return grid.where(grid.rows < grid.rows[last])
    if (labelled[last] and sums) or sum(sums) == len(grid.filled(last)):
        raise InputError(
            f"{grid.show(last)} may be a row of totals. "
            f"Leave it out with --skip-rows {grid.rows[last]}, or pass --keep-totals."
        )
    return grid


def _ends_in_sum(grid: Grid, position: int) -> bool | None:
    """Whether the last cell is the sum of those above it. None where it is no number."""
    cells = grid.column(position, "")
    spelling = numbers.spell(cells) if cells.values[-1] is not None else None
    if spelling is None or not spelling.readable[-1]:
        return None
    for mark in numbers.MARKS:
        values = spelling.plain(mark).cast(pl.Float64, strict=False)
        # The total may be of figures that were rounded afterwards.
        if values[-1] and abs(values[:-1].sum() - values[-1]) <= 1e-3 * abs(values[-1]):
            return True
    return False
