"""Tells a row of totals from the data. Left in, it would double every sum and dominate a fit."""

from dataclasses import replace

import polars as pl

from pipeline.errors import InputError
from pipeline.load import numbers
from pipeline.load.grid import Grid

_LABEL = (
    r"(?:(?:grand |sub-? ?)?totals?|totale|totaal|total général|sum|summe|gesamt(?:summe)?|toplam|итого"
    r"|tổng(?: cộng| số)?|cộng|합계|총계|소계|총합계?|[合总總小][计計])\s*[:：]?$"
)
_LISTED = 50


def without_total(grid: Grid, notes: list[str]) -> Grid:
    last = len(grid.rows) - 1
    labels = _first_cells(grid)
    _refuse_subtotals(grid, labels.str.contains(rf"(?i)(?:^| ){_LABEL}").arg_true())
    labelled = labels[last:].str.contains(f"(?i)^{_LABEL}").item()
    # Without a label, only a gap in a column that is otherwise full gives a total away.
    gap = last > 2 and any(column.null_count() == 1 and column[last] is None for column in grid.text)
    if not last or not (labelled or gap):
        return grid
    sums = _sums(grid, last)
    if labelled and _mostly(sums):
        notes.append(f"Left out the totals on {grid.show(last)}.")
        return grid[:last]
    if (labelled and sums) or sum(sums) == len(grid.filled(last)):
        raise InputError(
            f"{grid.show(last)} may be a row of totals. "
            f"Leave it out with --skip-rows {grid.rows[last]}, or pass --keep-totals."
        )
    return grid


def _first_cells(grid: Grid) -> pl.Series:
    """Of each row, the first that is not empty."""
    labels = grid.text.to_series().cast(pl.String)
    for column in grid.text.get_columns()[1:]:
        if labels.has_nulls():
            labels = labels.fill_null(column.cast(pl.String))
    return labels


def _refuse_subtotals(grid: Grid, labelled: pl.Series) -> None:
    """Total may also be a firm or a level, so the first such row must add up the rows above or below it."""
    if labelled.is_empty() or labelled[0] == len(grid.rows) - 1:
        return
    first = labelled[0]
    end = labelled[1] if len(labelled) > 1 else len(grid.rows)
    above, below = grid[: first + 1], grid[first:end]
    if _mostly(_sums(above, first)) or _mostly(_sums(below, 0)):
        rows = grid.rows.gather(labelled)
        listed = ",".join(map(str, rows[:_LISTED]))
        if len(rows) > _LISTED:
            listed += ",..."
        raise InputError(
            f"{grid.show(first)} adds up other rows, which would count twice. "
            f"Leave totals out with --skip-rows {listed}, or pass --keep-totals."
        )


def _mostly(sums: list[bool]) -> bool:
    return 2 * sum(sums) >= len(sums) > 0


def _sums(grid: Grid, index: int) -> list[bool]:
    """For each number on a row, whether it is the sum of the rest of its column."""
    row = grid.text.row(index)
    columns = (grid.column(i, "") for i, cell in enumerate(row) if cell is not None)
    spellings = (numbers.spell(replace(cells, values=cells.values.cast(pl.String))) for cells in columns)
    return [_is_sum(spelling, index) for spelling in spellings if spelling and spelling.readable[index]]


def _is_sum(spelling: numbers.Spelling, index: int) -> bool:
    for mark in numbers.MARKS:
        values = spelling.plain(mark).cast(pl.Float64, strict=False)
        # The total may be of figures that were rounded afterwards.
        if (total := values[index]) and abs(values.sum() - 2 * total) <= 1e-3 * abs(total):
            return True
    return False
