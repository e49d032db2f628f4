"""The coefficients that matter most, and what they mean in plain words."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from pipeline.dataset.columns import listed
from pipeline.evaluate.diagnostics import SIGNIFICANT
from pipeline.export.published import Published
from pipeline.formatting import number, percent, short
from pipeline.formula.terms import Variable

_SHOWN, _LEVELS_FIRST, _SENTENCES = 12, 5, 6


@dataclass(frozen=True)
class Effects:
    """Of the one model, or of the pooled one."""

    published: Published

    @cached_property
    def table(self) -> pl.DataFrame:
        """With `owner`, the label of the formula's term that each coefficient belongs to."""
        design = self.published.model.encoder.design
        owners = [span.term.label for span in design.spans for _ in range(span.size)]
        owner = pl.col("term").replace_strict(
            dict(zip(design.names, owners, strict=True)),
            default=design.absorbed.label if design.absorbed else "",
            return_dtype=pl.String,
        )
        strength = pl.coalesce("t_value", "estimate").abs()
        return self.published.figures.coefficients.filter(segment="").with_columns(
            owner=owner, strength=strength
        )

    def clearest(self) -> pl.DataFrame:
        """In the formula's order. A factor of many levels does not crowd the other terms out."""
        intercept = self.published.model.encoder.design.formula.has_intercept
        slopes = self.table.with_row_index().slice(int(intercept)).drop_nulls("estimate")
        later = pl.col("strength").rank("ordinal", descending=True).over("owner") > _LEVELS_FIRST
        return slopes.sort(later, -pl.col("strength")).head(_SHOWN).sort("index")

    def sentences(self) -> list[str]:
        return [] if self.published.model.segmented else list(self._sentences())

    def _sentences(self) -> Iterator[str]:
        """A variable in several terms has no one effect."""
        formula, table = self.published.model.encoder.design.formula, self.table.drop_nulls("estimate")
        uses = Counter(_quantity(variable) for term in formula.terms for variable, _ in term.powers)
        noise = (
            0.0
            if self.published.model.pooled.variance[0]
            else 1e-13 * max(table["estimate"].abs(), default=0)
        )
        clear, unclear, joint = [], [], []
        for variable in formula.variables:
            own = table.filter(owner=variable.label)
            if uses[_quantity(variable)] > 1:
                joint.append(short(variable.column))
            elif own.height:
                # Among many levels, some pass a plain test by chance.
                doubtful = (own["p_value"].fill_null(0) * own.height >= SIGNIFICANT).all()
                # An exact fit has no tests, and leaves rounding where a term does nothing.
                if doubtful or (own["estimate"].abs() <= noise).all():
                    unclear.append(short(variable.label))
                elif sentence := self._meaning(variable, own):
                    clear.append((max(own["strength"]), sentence))
        yield from (sentence for _, sentence in sorted(clear, reverse=True)[:_SENTENCES])
        if joint:
            yield f"In several terms, and so without one single effect: {listed(dict.fromkeys(joint), 8)}."
        if unclear:
            yield f"No clear effect: {listed(unclear, 8)}."

    def _meaning(self, variable: Variable, own: pl.DataFrame) -> str | None:
        name, estimate = short(variable.column), own["estimate"][0]
        if not variable.categorical:
            if variable.function == "log":
                return f"With 10% more {name}, {self._change(estimate * math.log(1.1))}."
            step = {"": f"With each extra unit of {name}", "trend": f"With each day of {name}"}.get(
                variable.function
            )
            return step and f"{step}, {self._change(estimate)}."
        labels = self.published.model.encoder.design.levels[variable].labels
        effects = {term[len(variable.label) + 1 : -1]: b for term, b in own.select("term", "estimate").rows()}
        effects.setdefault(labels[0], 0.0)
        low, high = min(effects, key=effects.__getitem__), max(effects, key=effects.__getitem__)
        ends = " (the lowest)", " (the highest)"
        first, second = (
            short(level, 40) + end * (len(labels) > 2) for level, end in zip((low, high), ends, strict=True)
        )
        return (
            f"From {short(variable.label)} {first} to {second}, {self._change(effects[high] - effects[low])}."
        )

    def _change(self, effect: float) -> str:
        size = (
            percent(abs(math.expm1(min(effect, 700)))) if self.published.model.is_log else number(abs(effect))
        )
        return f"{short(self.published.run.summary.target)} is {size} {'higher' if effect > 0 else 'lower'}"


def _quantity(variable: Variable) -> str:
    """x and log(x) move together. A date's trend and its month are read apart."""
    return variable.label if variable.of_date else variable.column
