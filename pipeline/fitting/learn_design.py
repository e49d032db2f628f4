"""The first look at the rows that a model is to be fitted on: their levels and ranges decide the design."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pipeline.dataset.columns import Columns, listed
from pipeline.dataset.rows import Batch, Dataset, RowFilter
from pipeline.errors import InputError
from pipeline.formula.binding import Formula, bind
from pipeline.formula.calendars import country_and_region
from pipeline.formula.quantiles import Quantiles
from pipeline.formula.term_function import CategoryFunction, Evidence
from pipeline.formula.terms import Variable
from pipeline.linalg.arrays import Floats, Mask
from pipeline.model.design import Design
from pipeline.model.encoder import Encoder, Segments
from pipeline.model.inputs import InputReader, Inputs
from pipeline.model.levels import MAX_LEVELS, Levels, Value, add_tallies, levels_within_limit, rule_for, tally
from pipeline.model.ranges import FittedRange
from pipeline.model.spec import ModelSpec

MAX_WIDTH = 1000
# Elimination is cubic in the columns, so a factor with more levels than this is absorbed.
DENSE_LEVELS = 250
# Squares, and the remainders of their exact products, must stay within float64's range.
_MAX_EXPONENT = 120
_MAX_WEIGHT_EXPONENT = 30


class TooFewRows(InputError):
    pass


def learn_encoder(
    rows: Dataset, spec: ModelSpec, segments: Segments, row_filter: RowFilter | None
) -> Encoder:
    """All that is learned before the coefficients, from the rows that `row_filter` lets through."""
    reader = InputReader(bind(spec.formula, rows.columns), spec.weights)
    nearest = spec.unseen == "nearest"
    if spec.holidays:
        # A mistyped calendar is refused even where no term uses it.
        country_and_region(spec.holidays)
    if spec.missing == "mean":
        reader = with_fills(rows, reader, row_filter, of_levels=nearest)
    if reader.formula.learners:
        reader = replace(reader, formula=_learn_functions(rows, reader, spec, row_filter))
    return Encoder(
        reader=reader, design=learn_design(rows, reader, row_filter), segments=segments, nearest=nearest
    )


def training_rows(inputs: Inputs, batch: Batch, row_filter: RowFilter | None) -> Mask:
    return inputs.usable & row_filter(batch) if row_filter else inputs.usable


def with_fills(
    rows: Dataset, reader: InputReader, row_filter: RowFilter | None, of_levels: bool = False
) -> InputReader:
    """For `--missing mean`: each number's mean over the rows that will be fitted.

    With `of_levels`, also that of a number in C(): the level nearest to it stands in for an unseen NULL.
    """
    variables = [v for v in reader.formula.variables if of_levels or not v.categorical]
    names = list(dict.fromkeys(v.column for v in variables if _is_of_number(rows.columns, v)))
    lenient = replace(reader, fills=dict.fromkeys(names, 1.0))

    def sums(batch: Batch) -> Floats:
        chosen = training_rows(lenient.read(batch), batch, row_filter)
        values = (batch.number(name)[chosen] for name in names)
        return np.array([(np.nansum(v), np.isfinite(v).sum()) for v in values])

    totals = zip(names, rows.map_reduce(sums, lambda a, b: a + b), strict=True)
    return replace(reader, fills={name: float(total / count) for name, (total, count) in totals if count})


def _is_of_number(columns: Columns, variable: Variable) -> bool:
    return columns[variable.column].is_numeric and not variable.of_date


def _learn_functions(
    rows: Dataset, reader: InputReader, spec: ModelSpec, row_filter: RowFilter | None
) -> Formula:
    """The formula once its functions have learned what they need, such as a spline's knots."""
    formula = reader.formula
    found = rows.map_reduce(partial(_quantiles, reader, row_filter), _add_quantiles)
    if not all(quantiles.rows for quantiles in found.values()):
        # No row can be fitted, and `learn_design` says why.
        return formula
    learned = {}
    for variable in formula.learners:
        evidence = Evidence(
            quantiles=found[replace(variable, count=None)],
            count=variable.count,
            holidays=spec.holidays,
            every=spec.every,
        )
        learned[variable.text] = variable.definition.learn(evidence)
    return formula.with_learned(learned)


def _quantiles(reader: InputReader, row_filter: RowFilter | None, batch: Batch) -> dict[Variable, Quantiles]:
    """Of each learner's argument, without the means that fill its gaps. One column's splines share them."""
    chosen = training_rows(reader.read(batch), batch, row_filter)
    found = {}
    for variable in dict.fromkeys(replace(learner, count=None) for learner in reader.formula.learners):
        values = variable.argument(batch)
        found[variable] = Quantiles.of(values[chosen & ~np.isnan(values)])
    return found


def _add_quantiles(a: dict[Variable, Quantiles], b: dict[Variable, Quantiles]) -> dict[Variable, Quantiles]:
    return {variable: a[variable] + b[variable] for variable in a}


@dataclass(frozen=True)
class _Range:
    low: float
    high: float
    total: float

    def __add__(self, other: "_Range") -> "_Range":
        return _Range(min(self.low, other.low), max(self.high, other.high), self.total + other.total)

    @property
    def exponent(self) -> float:
        return math.log10(max(abs(self.low), abs(self.high)) or 1)


@dataclass(frozen=True)
class _ValuesSeen:
    rows: int
    causes: Counter[str]
    ranges: dict[Variable, _Range]
    counts: dict[Variable, Counter[Value]]

    def __add__(self, other: "_ValuesSeen") -> "_ValuesSeen":
        return _ValuesSeen(
            rows=self.rows + other.rows,
            causes=self.causes + other.causes,
            ranges={v: found + other.ranges[v] for v, found in self.ranges.items()},
            counts={v: add_tallies(v.label, counts, other.counts[v]) for v, counts in self.counts.items()},
        )


def learn_design(rows: Dataset, reader: InputReader, row_filter: RowFilter | None) -> Design:
    formula = reader.formula
    found = rows.map_reduce(partial(_values_seen, reader, row_filter), _ValuesSeen.__add__)
    if not found.rows:
        causes = listed(f"{cause} in {count:,}" for cause, count in found.causes.most_common())
        raise TooFewRows(f"none of the {rows.height:,} rows of {rows.columns.owner} can be fitted: {causes}.")
    _check_sizes(reader, found.ranges)
    levels = {
        v: levels_within_limit(v.label, [_rule(rows.columns, v)], counts)
        for v, counts in found.counts.items()
    }
    in_products = {v for term in formula.terms if sum(k for _, k in term.powers) > 1 for v, _ in term.powers}
    large = [v for v in levels if len(levels[v]) > DENSE_LEVELS and v not in in_products]
    numbers = [v for v in formula.variables if not v.categorical]
    design = Design(
        formula=formula,
        levels=levels,
        centres={v: _centre(found.ranges[v], found.rows, v in in_products) for v in numbers},
        target_centre=_centre(found.ranges[formula.target], found.rows, False)
        if formula.has_intercept
        else 0.0,
        absorbed=max(large, key=lambda v: len(levels[v]), default=None),
        ranges=_input_ranges(formula, found.ranges, levels),
    )
    if design.width > MAX_WIDTH:
        widest = max(design.spans, key=lambda span: span.size)
        raise InputError(
            f"the model has {design.width:,} columns, of which {widest.term.label} makes {widest.size:,}. "
            f"The limit is {MAX_WIDTH:,}, beside one factor of up to {MAX_LEVELS:,} levels that is in no "
            "interaction. For separate slopes at each level, use --by."
        )
    return design


def _values_seen(reader: InputReader, row_filter: RowFilter | None, batch: Batch) -> _ValuesSeen:
    inputs = reader.read(batch)
    chosen = training_rows(inputs, batch, row_filter)
    every = chosen.all()
    numbers = {**inputs.numbers, reader.formula.target: inputs.response}
    numbers |= {Variable(name): argument for name, argument in inputs.arguments.items()}
    if reader.weights and inputs.weight is not None:
        numbers[Variable(reader.weights)] = inputs.weight
    if not every:
        numbers = {v: x[chosen] for v, x in numbers.items()}
    return _ValuesSeen(
        rows=int(chosen.sum()),
        causes=Counter({cause: int(rows.sum()) for cause, rows in (inputs.unfit | inputs.faults).items()}),
        ranges={
            v: _Range(x.min(initial=np.inf), x.max(initial=-np.inf), x.sum()) for v, x in numbers.items()
        },
        counts={
            v: tally(values if every else values.filter(chosen)) for v, values in inputs.categories.items()
        },
    )


def _input_ranges(
    formula: Formula, ranges: dict[Variable, _Range], levels: dict[Variable, Levels]
) -> dict[str, FittedRange]:
    """Of each numeric column, whether the formula takes it as a quantity or as a category."""
    found = {}
    for variable in (v for v in formula.variables if not v.of_date):
        if not variable.categorical:
            seen = ranges[Variable(variable.column)]
            found[variable.column] = FittedRange(float(seen.low), float(seen.high))
        elif values := levels[variable].numbers.values():
            found.setdefault(variable.column, FittedRange(min(values), max(values)))
    return found


def _rule(columns: Columns, factor: Variable) -> str:
    function = factor.definition
    assert isinstance(function, CategoryFunction)
    return function.level_rule or rule_for(columns[factor.column])


def _centre(values: _Range, rows: int, always: bool) -> float:
    """A short number near the mean. Unless powers need one, only where subtracting it is exact.

    The middle of the range would not do: one outlier drags it so far that powers lose the other rows' digits.
    """
    low, high = values.low, values.high
    if low == high:
        return float(low)
    mean = min(max(values.total / rows, low), high)
    step = 2.0 ** (math.frexp(min(mean - low, high - mean) or high - low)[1] - 5)
    centre = round(mean / step) * step
    exact = abs(centre) / 2 <= min(abs(low), abs(high)) and low * high > 0
    return centre if always or exact else 0.0


def _check_sizes(reader: InputReader, ranges: dict[Variable, _Range]) -> None:
    def check(what: str, exponent: float, limit: int) -> None:
        if abs(exponent) > limit:
            raise InputError(
                f"{what} is about 1e{exponent:.0f}, and it must lie between 1e-{limit} and 1e{limit}. "
                "Rescale it in a --query, or leave such rows out with --where."
            )

    target = reader.formula.target
    check(f"the largest value of {target.label}", ranges[target].exponent, _MAX_EXPONENT)
    for term in reader.formula.terms:
        exponent = sum(k * ranges[v].exponent for v, k in term.numbers.items())
        check(f"the largest value of {term.label}", exponent, _MAX_EXPONENT)
        # That is the size of a coefficient, whose variance must be a float64 too.
        check(f"{target.label} over {term.label}", ranges[target].exponent - exponent, _MAX_EXPONENT)
    if reader.weights:
        check("the largest weight", ranges[Variable(reader.weights)].exponent, _MAX_WEIGHT_EXPONENT)
