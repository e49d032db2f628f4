"""The section on what moves the target: the drivers in words, their shares, and each one's effect."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import polars as pl

from pipeline.export.published import Published
from pipeline.export.report import driver_charts
from pipeline.export.report.blocks import Block, Chart, Remarks, Table
from pipeline.formatting import aligned, short

_RANKED = 12
_MEASURES = {"elasticity": "Elasticity", "percent": "Change in percent", "units": "Change"}


def driver_blocks(published: Published) -> Iterator[Block]:
    described, forecast = published.effects.get("drivers", []), published.run.summary.forecast
    if forecast and forecast.leans_on:
        yield Remarks("What the forecaster leans on", "", [forecast.leans_on])
    if described:
        caption = "Each with all else equal. These are patterns in the data, and need not be causes."
        yield Remarks("In words", caption, [driver["sentence"] for driver in described])
    # A category that its products decide has a share of 0, and an empty bar would say that it is useless.
    ranked = published.figures.drivers.filter(pl.col("importance") > 0, segment="").head(_RANKED)
    if ranked.height > 1:
        caption = f"Each input’s share of how far the inputs move {published.target}."
        yield Chart.of("Drivers", caption, partial(driver_charts.importance, ranked.to_dicts()))
    for driver in described:
        if driver["curves"]:
            yield _effect(driver, published.target)
    for driver in described:
        if len(driver["slopes"]) > 1:
            yield _slopes(driver, published.target)


def _effect(driver: Mapping[str, Any], target: str) -> Chart:
    name = short(driver["input"], 40)
    groups = f", by {short(driver['by'], 40)}" if driver["by"] else ""
    caption = f"The mean prediction if every row had this {name}{groups}, with its 95% interval."
    curves = driver_charts.drawn_curves(driver)
    if sum(slope["group"] is not None for slope in driver["slopes"]) > len(curves):
        caption += f" Only the {len(curves)} largest groups are drawn."
    levels = {level for curve in curves for level in curve["x"]}
    if driver["kind"] == "category" and len(levels) > driver_charts.MAX_LEVELS:
        caption += f" Only the {driver_charts.MAX_LEVELS // 2} highest and lowest values are drawn."
    return Chart.of(f"Effect of {name}", caption, partial(driver_charts.effect, driver, target))


def _slopes(driver: Mapping[str, Any], target: str) -> Table:
    slopes = sorted(driver["slopes"], key=lambda slope: (slope["group"] is None, slope["value"]))
    name, by = short(driver["input"], 40), short(driver["by"], 40)
    is_elasticity = driver["measure"] == "elasticity"
    figures = aligned([(slope["value"], slope["low"], slope["high"]) for slope in slopes])
    groups = ["All rows" if slope["group"] is None else short(slope["group"]) for slope in slopes]
    caption = f"What {driver['step']} does to {target}."
    if is_elasticity:
        caption = f"The percent by which {target} changes with each percent of {name}."
    return Table(
        title=f"{'Elasticity' if is_elasticity else 'Effect'} of {name}, by {by}",
        caption=caption,
        head=[by, _MEASURES[driver["measure"]], "95% from", "to"],
        rows=[[group, *own] for group, own in zip(groups, figures, strict=True)],
        alignment="<>>>",
        folded=not is_elasticity,
    )
