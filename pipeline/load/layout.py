"""Finds the table in a grid: its header, its rows, and what stands above and below them."""

import re
from statistics import median_high

import polars as pl

from pipeline.errors import InputError
from pipeline.load import totals
from pipeline.load.grid import Cells, Grid
from pipeline.load.names import column_names
from pipeline.options.loading import LoadOptions

_HEAD_ROWS = 200
_MAX_REMARKS = 20
# A number, a date or a time, however it is spelled.
_VALUE = re.compile(r"[-+−($€£¥₩₫\s]*[.,]?\d[\d.,:/\s-]*(e[-+]?\d+)?[%)$€₫\s]*", re.IGNORECASE)


def columns(grid: Grid, options: LoadOptions, notes: list[str]) -> list[Cells]:
    used = grid.text.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    blank = set(grid.rows.filter(~used))
    grid = grid.where(used & ~grid.rows.is_in(list(options.skip_rows)))
    if grid.rows.is_empty():
        raise InputError("the file is empty.")
    headings: tuple[str | None, ...] = (None,) * grid.text.width
    header_fields = None
    if options.header_row != 0:
        header = _given_header(grid, options.header_row) if options.header_row else _header(grid, blank)
        if header:
            notes.append(f"Left out {header:,} row(s) above the header, from {grid.show(0)}.")
        headings = grid.text.row(header)
        header_fields = None if grid.fields is None else grid.fields[header]
        grid = _without_repeats(grid[header + 1 :], headings, notes)
    if grid.rows.is_empty():
        raise InputError("the file has a header but no rows.")
    grid = _without_remarks(grid, blank, notes)
    if not options.keep_totals:
        grid = totals.without_total(grid, notes)
    _check_fields(grid, headings, header_fields, options.pad_rows)
    kept = {i: heading for i, heading in enumerate(headings) if heading or grid.text.to_series(i).count()}
    return [grid.column(i, name) for i, name in zip(kept, column_names(kept, notes), strict=True)]


def _given_header(grid: Grid, row: int) -> int:
    index = grid.rows.index_of(row)
    if index is None:
        raise InputError(f"--header-row {row}: the file has nothing on that row.")
    return index


def _header(grid: Grid, blank: set[int]) -> int:
    rows = grid.text.head(_HEAD_ROWS).rows()
    filled = [sum(cell is not None for cell in row) for row in rows]
    usual = median_high(filled[len(filled) // 2 :])
    # An index column has no heading, so `,price` is a whole header.
    header = next(
        i for i, row in enumerate(rows) if 2 * filled[i] > usual or (row[0] is None and all(row[1:]))
    )
    # "Exported by, Ann" is wide enough to pass for the header of a narrow table.
    for i in range(header + 1, len(rows) - 1):
        above = [cell for cell in rows[i - 1] if cell]
        if rows[i - 1][0] is None or (len(above) > 2 and not above[0].startswith("# ")):
            break
        if any(map(_is_value, rows[i])) or not any(map(_is_value, rows[i + 1])):
            continue
        if filled[i] > max(filled[:i]):
            header = i
            break
        if grid.rows[i] - 1 in blank and filled[i] >= usual:
            raise InputError(
                f"the column names may be on {grid.show(header)} or on {grid.show(i)}. "
                f"Pass --header-row {grid.rows[header]} or --header-row {grid.rows[i]}."
            )
    _check_is_header(grid, header, rows)
    return header


def _check_is_header(grid: Grid, header: int, rows: list[tuple[str | None, ...]]) -> None:
    """A header with values in it has a word on top of values, or a value on top of words."""
    if not any(map(_is_value, rows[header])):
        return
    for position, heading in enumerate(rows[header]):
        below = [_is_value(row[position]) for row in rows[header + 1 :] if row[position]]
        if heading and below and (not any(below) if _is_value(heading) else 2 * sum(below) > len(below)):
            return
    raise InputError(
        f"{grid.show(header)} looks like data, not like column names. Pass --header-row with the number "
        f"of the row that has the names (--header-row {grid.rows[header]} for this one), or 0 if none has."
    )


def _is_value(cell: str | None) -> bool:
    return cell is not None and _VALUE.fullmatch(cell[:100]) is not None


def _without_repeats(grid: Grid, headings: tuple[str | None, ...], notes: list[str]) -> Grid:
    """Files that were joined end to end repeat their header."""
    same = [pl.nth(i).eq_missing(heading) for i, heading in enumerate(headings) if heading]
    repeats = grid.text.select(pl.all_horizontal(same)).to_series()
    if len(same) < 2 or not repeats.any():
        return grid
    notes.append(
        f"Left out {repeats.sum():,} repeat(s) of the header, from {grid.place(repeats.arg_true()[0])}."
    )
    return grid.where(~repeats)


def _without_remarks(grid: Grid, blank: set[int], notes: list[str]) -> Grid:
    """Remarks are the lone pieces of text that an empty row, or a mark, sets apart from the table's end."""
    first = None
    for index in range(len(grid.rows) - 1, max(0, len(grid.rows) - _MAX_REMARKS), -1):
        cells = grid.filled(index)
        if len(cells) > 1 or _is_value(cells[0]):
            break
        if grid.rows[index] - 1 in blank or cells[0].startswith(("# ", "```")):
            first = index
    if first is None or len(grid.filled(0)) < 2:
        return grid
    notes.append(f"Left out {len(grid.rows) - first} row(s) below the table, from {grid.show(first)}.")
    return grid[:first]


def _check_fields(grid: Grid, headings: tuple[str | None, ...], header_fields: int | None, pad: bool) -> None:
    """A row of another length has lost or gained a separator, so its values may be in the wrong columns."""
    if grid.fields is None:
        return
    usual = grid.fields.mode().sort()[0]
    expected = header_fields or usual
    # The header and the rows may differ by a separator at the end of the line.
    unheaded = not any(headings[usual:])
    if unheaded and not any(column.count() for column in grid.text.get_columns()[expected:usual]):
        expected = usual
    wrong = (grid.fields > expected if pad else grid.fields != expected).arg_true()
    if len(wrong):
        index = wrong[0]
        remedy = (
            "Put quotes around a value that holds the separator, or pass --separator or --header-row"
            if grid.fields[index] > expected
            else "Correct it, pass --pad-rows if only its last values are missing"
        )
        raise InputError(
            f"{grid.show(index)} has {grid.fields[index]} field(s) where {expected} are expected"
            f"{f', and {len(wrong) - 1:,} more rows differ' if len(wrong) > 1 else ''}. "
            f"{remedy}, or leave it out with --skip-rows {grid.rows[index]}."
        )
