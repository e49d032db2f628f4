"""The answers of explain, whatif and compare, as text and as JSON."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from pipeline.explanation.comparison import Contest
from pipeline.explanation.parts import Explanation
from pipeline.explanation.whatif import Scenario
from pipeline.formatting import NO_VALUE, aligned, count, number, p_value, percent, short, table, wrapped

# The terminal shows so many of each. The JSON has them all.
SHOWN_INPUTS = 20
SHOWN_ROWS = 10
SHOWN_GROUPS = 40


def drivers_text(name: str, target: str, drivers: pl.DataFrame, effects: Mapping[str, Any]) -> str:
    overall = drivers.filter(segment="")
    if not overall.height:
        return f"{name} has no drivers: it has no inputs, or an older version fitted it."
    rows = [
        (short(row["input"], 40), percent(row["importance"]), f"±{number(row['effect'])}")
        for row in overall.head(SHOWN_INPUTS).iter_rows(named=True)
    ]
    lines = [
        f"What moves {short(target)} in {name}:",
        *table([("input", "importance", "effect"), *rows], "<>>"),
    ]
    if overall.height > SHOWN_INPUTS:
        lines.append(f"  and {overall.height - SHOWN_INPUTS:,} more, in {name}_drivers")
    sentences = [wrapped(driver["sentence"]) for driver in effects.get("drivers", ())]
    return _paragraphs(lines, sentences, ["For the parts of some rows' predictions, add --where."])


def explanation_data(explanation: Explanation) -> dict[str, Any]:
    keys = explanation.keys.to_dicts() or [{}] * len(explanation.predicted)
    rows = [
        {
            "key": key,
            "base": _known(explanation.base[row]),
            "parts": {name: _known(parts[row]) for name, parts in explanation.parts.items()},
            "predicted": _known(explanation.predicted[row]),
            "note": explanation.notes[row],
        }
        for row, key in enumerate(keys)
    ]
    return {"target": explanation.target, "background": explanation.background, "rows": rows}


def parts_table(explanation: Explanation) -> pl.DataFrame:
    """An input that is itself named base or predicted gets "input_" before its name."""
    parts = {
        f"input_{name}" if name in ("base", "predicted") else name: p for name, p in explanation.parts.items()
    }
    return pl.DataFrame(
        {"base": explanation.base, **parts, "predicted": explanation.predicted}, nan_to_null=True
    )


def explanation_text(explanation: Explanation) -> str:
    rows = explanation_data(explanation)["rows"]
    blocks = [_row_lines(explanation, place, row) for place, row in enumerate(rows[:SHOWN_ROWS])]
    closing = [wrapped(f"The base is the mean prediction for {explanation.background}.")]
    if len(rows) > SHOWN_ROWS:
        closing.append(f"These are the first {SHOWN_ROWS} of {len(rows):,} rows. --json gives them all.")
    return _paragraphs(*blocks, closing)


def _row_lines(explanation: Explanation, place: int, row: Mapping[str, Any]) -> list[str]:
    title = ", ".join(f"{short(name, 30)} {short(value, 30)}" for name, value in row["key"].items())
    title = f"{title or f'Row {place + 1}'}:"
    notes = [wrapped(f"  Note: {row['note']}.")] if row["note"] else []
    if row["predicted"] is None:
        return [f"{title} no prediction.", *notes]
    parts = sorted(row["parts"].items(), key=lambda part: -abs(part[1] or 0))
    if len(parts) > SHOWN_INPUTS:
        parts[SHOWN_INPUTS:] = [("the other inputs", sum(value or 0 for _, value in parts[SHOWN_INPUTS:]))]
    figures = [row["base"], *(value for _, value in parts), row["predicted"]]
    base, *moves, predicted = (text for (text,) in aligned([[figure] for figure in figures]))
    lines = [("base", "", base)]
    for (name, _), move in zip(parts, moves, strict=True):
        values = explanation.values.get(name)
        lines.append((short(name, 40), "" if values is None else _value(values[place]), _signed(move)))
    return [
        title,
        *table([*lines, (f"predicted {short(explanation.target, 30)}", "", predicted)], "<<>"),
        *notes,
    ]


def scenario_data(scenario: Scenario) -> dict[str, Any]:
    return {
        "target": scenario.target,
        "changes": scenario.changes,
        "by": scenario.by,
        "groups": scenario.groups.to_dicts(),
        "total": scenario.total.drop("group").row(0, named=True),
        "out_of_range": scenario.out_of_range,
        "left_out": scenario.left_out,
        "remarks": scenario.remarks,
    }


def scenario_text(name: str, scenario: Scenario) -> str:
    largest = pl.col("before").abs().rank("ordinal", descending=True) <= SHOWN_GROUPS
    groups = scenario.groups.filter(largest) if scenario.by else scenario.groups.clear()
    rows = pl.concat([groups, scenario.total.with_columns(group=pl.lit("all"))])
    head = [
        short(" / ".join(scenario.by), 30),
        "rows",
        "before",
        "after",
        "change",
        "95% interval",
        "percent",
    ]
    amounts = aligned(rows.select("before", "after", "change", "change_low", "change_high").rows())
    lines = [[*head, "elasticity"], *map(_group_cells, rows.iter_rows(named=True), amounts)]
    if not rows["elasticity"].count():
        lines = [line[:-1] for line in lines]
    changes = " and ".join(short(change) for change in scenario.changes)
    totals = [
        f"{name}: total predicted {short(scenario.target)}, with {changes}",
        *table(lines, "<>>>>>>>"[: len(lines[0])]),
    ]
    if groups.height and groups.height < (predicted := scenario.groups["before"].count()):
        totals.append(
            f"These are the {groups.height} largest of {predicted:,} groups. --json gives them all."
        )
    return _paragraphs(totals, [wrapped(remark) for remark in scenario.remarks])


def _group_cells(row: Mapping[str, Any], amounts: Sequence[str]) -> list[str]:
    before, after, change, low, high = amounts
    return [
        short(row["group"], 30),
        f"{row['rows']:,}",
        before,
        after,
        _signed(change),
        NO_VALUE if row["change_low"] is None else f"{_signed(low)} to {_signed(high)}",
        NO_VALUE if row["percent"] is None else f"{row['percent']:+z.1f}%",
        NO_VALUE if row["elasticity"] is None else f"{row['elasticity']:z.2f}",
    ]


def contest_data(contest: Contest) -> dict[str, Any]:
    return {
        "target": contest.target,
        "test": contest.test,
        "rows": contest.rows,
        "metrics": {row.pop("model"): row for row in contest.metrics.to_dicts()},
        "better": contest.better,
        "p_value": contest.p_value,
        "remarks": contest.remarks,
    }


def contest_text(contest: Contest) -> str:
    errors = aligned(contest.metrics.select("rmse", "mae").rows())
    rows = [
        (
            short(row["model"], 40),
            *own,
            percent(row["wape"], 1),
            NO_VALUE if row["r2"] is None else f"{row['r2']:.4f}",
        )
        for row, own in zip(contest.metrics.iter_rows(named=True), errors, strict=True)
    ]
    headline = f"Errors in {short(contest.target)} on the {count(contest.rows, 'row')} that both predict."
    errors_table = [
        wrapped(f"{headline} Test: {contest.test}."),
        *table([("model", "RMSE", "MAE", "WAPE", "R2"), *rows], "<>>>>"),
    ]
    return _paragraphs(
        errors_table,
        [wrapped(f"{contest.verdict} (p {p_value(contest.p_value)})."), *map(wrapped, contest.remarks)],
    )


def _paragraphs(*blocks: Sequence[str]) -> str:
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _signed(text: str) -> str:
    return text if text.startswith("-") else f"+{text}"


def _value(value: object) -> str:
    return number(value, 4) if isinstance(value, float) else short(value, 30)


def _known(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
