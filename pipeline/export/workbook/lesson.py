"""The regression by the normal equations, as it is taught: what the workbook's formulas come to."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from pipeline.dataset.rows import Batch, Dataset, frame_of
from pipeline.errors import InputError
from pipeline.export.published import Published
from pipeline.formula.terms import Term, Variable
from pipeline.linalg.arrays import Floats, Ints, Mask
from pipeline.model.inputs import Inputs
from pipeline.model.model import POOLED

MAX_ROWS = 10_000
MAX_TERMS = 40
# Inverting X'X loses about as many of a spreadsheet's 16 digits as its condition number has.
_MAX_CONDITION = 1e10
# Excel takes 1900 for a leap year, so its days are wrong before this one: 1900-03-01.
_FIRST_DAY = -25_508


def check(published: Published) -> None:
    """Refuse what can be refused before the source is read."""
    run = published.run
    design = published.model.encoder.design
    if run.job.by:
        raise InputError(
            f"a workbook works one regression, and {run.model} has one for each segment of --by. "
            f"Fit one segment with --where, or use --format sql."
        )
    for variable in design.formula.variables:
        # A function that a cell cannot hold says so.
        variable.definition.spreadsheet("A1")
    if run.job.ridge:
        raise InputError(
            f"a workbook works plain least squares, and {run.model} has a --ridge. Use --format sql."
        )
    if (terms := published.figures.coefficients["estimate"].count()) > MAX_TERMS or design.absorbed:
        raise InputError(
            f"a workbook holds up to {MAX_TERMS} coefficients, and {run.model} has {terms:,}. "
            "Use --format sql."
        )
    if (rows := run.rows_fitted or 0) > MAX_ROWS:
        raise InputError(
            f"a workbook holds up to {MAX_ROWS:,} rows, and {run.model} was fitted on {rows:,}. "
            f"Fit fewer with --where, or use --format sql."
        )


@dataclass(frozen=True)
class Regressor:
    """A column of X: a term, at one level of each of its factors. `estimate` is the pipeline's."""

    name: str
    term: Term
    levels: dict[Variable, int]
    estimate: float


@dataclass(frozen=True)
class Lesson:
    """`batch` holds the fitted rows."""

    published: Published
    batch: Batch

    @classmethod
    def of(cls, published: Published, rows: Dataset) -> Self:
        reader = published.model.encoder.reader
        names = [column.name for column in rows.columns]
        fitted = pl.concat(rows.map(lambda batch: batch.frame(names).filter(reader.read(batch).usable)))
        if key := published.run.job.key:
            fitted = fitted.sort(fitted.columns[names.index(name)] for name in key)
        lesson = cls(published, Batch(rows.columns, frame_of(fitted)))
        lesson._check_arithmetic()
        return lesson

    @cached_property
    def inputs(self) -> Inputs:
        return self.published.model.encoder.reader.read(self.batch)

    @cached_property
    def codes(self) -> dict[Variable, Ints]:
        levels = self.published.model.encoder.design.levels
        return {factor: levels[factor].encode(values) for factor, values in self.inputs.categories.items()}

    @cached_property
    def regressors(self) -> list[Regressor]:
        """Without those that repeat others, which would leave X'X no inverse."""
        design = self.published.model.encoder.design
        estimates = self.published.figures.coefficients["estimate"]
        columns = [(span.term, codes) for span in design.spans for codes in span.combinations()]
        return [
            Regressor(
                name=name, term=term, levels=dict(zip(term.factors, codes, strict=True)), estimate=estimate
            )
            for name, (term, codes), estimate in zip(design.names, columns, estimates, strict=True)
            if estimate is not None
        ]

    @cached_property
    def x(self) -> Floats:
        """Shape (rows, regressors), of raw powers."""
        x = np.ones((self.batch.height, len(self.regressors)))
        for column, regressor in zip(x.T, self.regressors, strict=True):
            for variable, power in regressor.term.numbers.items():
                column *= self.inputs.numbers[variable] ** power
            for factor, code in regressor.levels.items():
                column *= self.codes[factor] == code
        return x

    @cached_property
    def weight(self) -> Floats:
        return np.ones(self.batch.height) if self.inputs.weight is None else self.inputs.weight

    @cached_property
    def gram(self) -> Floats:
        return np.asarray(self.x.T @ (self.x * self.weight[:, None]))

    @cached_property
    def inverse(self) -> Floats:
        return np.asarray(np.linalg.inv(self.gram))

    @cached_property
    def moments(self) -> Floats:
        return np.asarray(self.x.T @ (self.inputs.response * self.weight))

    @cached_property
    def coefficients(self) -> Floats:
        return np.asarray(self.inverse @ self.moments)

    @cached_property
    def linear(self) -> Floats:
        return np.asarray(self.x @ self.coefficients)

    @cached_property
    def is_wild(self) -> Mask:
        """For a log target: the rows that the smearing factor leaves out."""
        return self.published.model.figures.is_wild(self.inputs.response - self.linear, self.weight, POOLED)

    @cached_property
    def ratios(self) -> Floats:
        """For a log target: exp of each residual, or 1 for a wild row."""
        return np.where(self.is_wild, 1.0, np.exp(self.inputs.response - self.linear))

    @property
    def smearing_share(self) -> float:
        """Below 1 where rows without a logarithm, which are in no sheet, lower the smearing factor."""
        shares = self.published.model.smearing_share
        return 1.0 if shares is None else float(shares[POOLED])

    @cached_property
    def smearing(self) -> float:
        return float(np.average(self.ratios, weights=self.weight)) * self.smearing_share

    @cached_property
    def predicted(self) -> Floats:
        model = self.published.model
        target = model.encoder.design.formula.target
        values = np.exp(self.linear) * self.smearing - target.offset if target.is_log else self.linear
        return values if model.floor is None else np.maximum(values, model.floor)

    @cached_property
    def errors(self) -> Floats:
        return self.inputs.actual - self.predicted

    @cached_property
    def mse(self) -> float:
        return float(np.average(self.errors**2, weights=self.weight))

    @cached_property
    def stored_predictions(self) -> Floats:
        model = self.published.model
        return model.score(model.encoder.encode(self.batch)).prediction.value

    @cached_property
    def stored_mse(self) -> float:
        """Of the fitted rows. The run's own metrics also count rows whose target has no logarithm."""
        return float(np.average((self.inputs.actual - self.stored_predictions) ** 2, weights=self.weight))

    def _check_arithmetic(self) -> None:
        name = self.published.run.model
        scale = np.sqrt(np.diagonal(self.gram))
        if not self.regressors:
            raise InputError(f"{name} has no term with an estimate, so there is nothing to work out.")
        if not np.linalg.cond(self.gram / scale / scale[:, None]) < _MAX_CONDITION:
            raise InputError(
                f"the terms of {name} are so alike that a spreadsheet's inverse of X'X would lose most of "
                "its digits. Centre large values in a --query or lower the degree, or use --format sql."
            )
        for variable in self.published.model.encoder.design.formula.variables:
            if variable.of_date and self.batch.days(variable.column).min() < _FIRST_DAY:
                raise InputError(
                    f"{variable.column} has dates before March 1900, which a spreadsheet cannot hold. "
                    "Use --format sql."
                )
